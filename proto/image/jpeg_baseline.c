#include "proto/image/jpeg_baseline.h"

#include "proto/image/jpeg_outline.h"
#include "proto/image/jpeg_scan.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

/* The largest that the hardware takes. Below the least, libjpeg is done before it has begun. */
enum { MIN_SIDE = 32, MAX_SIDE = 16384 };
enum { REDUCTION = 8, MAX_DC_BITS = 11, MAX_AC_BITS = 10 };

struct strict_reader {
    struct jpeg_decompress_struct jpeg; /* first, since callbacks get only this */
    struct jpeg_error_mgr errors;
    jmp_buf failure;
};

static void give_up(j_common_ptr jpeg) {
    longjmp(((struct strict_reader *)jpeg)->failure, 1);
}

static void give_up_at_warning(j_common_ptr jpeg, int level) {
    if (level < 0) give_up(jpeg);
}

typedef bool judge_fn(struct jpeg_decompress_struct *jpeg);

static bool judge_or_jump(struct strict_reader *reader, struct slice file, judge_fn *judge) {
    if (setjmp(reader->failure)) return false;
    jpeg_create_decompress(&reader->jpeg);
    jpeg_mem_src(&reader->jpeg, (const unsigned char *)file.data, file.size);
    jpeg_read_header(&reader->jpeg, TRUE);
    return judge(&reader->jpeg);
}

/* Gives `judge` the file with its headers read. Any warning makes the answer false. */
static bool judge_strictly(struct slice file, judge_fn *judge) {
    struct strict_reader reader = {0};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = give_up;
    reader.errors.emit_message = give_up_at_warning;
    bool verdict = judge_or_jump(&reader, file, judge);
    jpeg_destroy_decompress(&reader.jpeg);
    return verdict;
}

/* libjpeg gives a meaning to symbols that the standard does not have. */
static bool has_standard_symbols(const JHUFF_TBL *table, bool is_dc) {
    int count = 0;
    for (int length = 1; table && length <= 16; length++) count += table->bits[length];
    for (int i = 0; i < count; i++) {
        int symbol = table->huffval[i];
        int bits = symbol & 15;
        if (is_dc ? symbol > MAX_DC_BITS
                  : bits > MAX_AC_BITS || (!bits && symbol && symbol != 0xF0))
            return false;
    }
    return count > 0;
}

static bool has_byte_steps(const JQUANT_TBL *table) {
    for (int i = 0; table && i < DCTSIZE2; i++)
        if (table->quantval[i] < 1 || table->quantval[i] > 255) return false;
    return table;
}

static bool is_plain_component(const struct jpeg_decompress_struct *jpeg, int index) {
    const jpeg_component_info *component = &jpeg->comp_info[index];
    int most_samples = index == 0 && jpeg->num_components == 3 ? 2 : 1;
    return jpeg->cur_comp_info[index] == component &&
           component->component_id == jpeg->comp_info[0].component_id + index &&
           component->h_samp_factor <= most_samples &&
           component->v_samp_factor <= component->h_samp_factor && component->dc_tbl_no < 2 &&
           component->ac_tbl_no < 2 && component->quant_tbl_no < NUM_QUANT_TBLS &&
           has_standard_symbols(jpeg->dc_huff_tbl_ptrs[component->dc_tbl_no], true) &&
           has_standard_symbols(jpeg->ac_huff_tbl_ptrs[component->ac_tbl_no], false) &&
           has_byte_steps(jpeg->quant_tbl_ptrs[component->quant_tbl_no]);
}

/* The hardware takes a file that is stored as RGB for YCbCr. */
static bool is_plain(struct jpeg_decompress_struct *jpeg) {
    bool plain = (jpeg->jpeg_color_space == JCS_YCbCr || jpeg->jpeg_color_space == JCS_GRAYSCALE) &&
                 jpeg->comps_in_scan == jpeg->num_components && jpeg->Ss == 0 &&
                 jpeg->Se == DCTSIZE2 - 1 && jpeg->Ah == 0 && jpeg->Al == 0;
    for (int i = 0; plain && i < jpeg->num_components; i++) plain = is_plain_component(jpeg, i);
    return plain;
}

/* Tables, the restart interval, comments and applications' data, one right after another. Parsers
 * may step over anything else in different ways, and so find different tables. */
static bool has_plain_segments(const uint8_t *at, const uint8_t *end) {
    for (ptrdiff_t length; end - at >= 4 && at[0] == 0xFF; at += 2 + length) {
        int marker = at[1];
        length = at[2] << 8 | at[3];
        bool is_known = marker == MARKER_BASELINE || marker == MARKER_HUFFMAN ||
                        marker == MARKER_QUANTISATION || marker == MARKER_RESTART_INTERVAL ||
                        marker == MARKER_COMMENT || (marker & 0xF0) == MARKER_APP0;
        if (!is_known || length < 2 || length > end - at - 2) return marker == MARKER_SCAN;
    }
    return false;
}

static bool is_side(int length) {
    return length >= MIN_SIDE && length <= MAX_SIDE;
}

bool jpeg_read_baseline(struct slice file, struct baseline_jpeg *jpeg) {
    const uint8_t *start = (const uint8_t *)file.data;
    if (file.size < 2 || start[0] != 0xFF || start[1] != MARKER_START ||
        !has_plain_segments(start + 2, start + file.size))
        return false;
    struct jpeg_outline outline = jpeg_read_outline(start, file.size);
    if (outline.process != MARKER_BASELINE || outline.precision != 8 ||
        outline.ending != JPEG_CLOSED || outline.position != outline.scans_end + 2 ||
        !is_side(outline.width) || !is_side(outline.height))
        return false;
    *jpeg = (struct baseline_jpeg){
        {file.data, outline.position}, outline.width, outline.height, outline.orientation};
    return judge_strictly(jpeg->file, is_plain);
}

static struct huffman_table table_of(const JHUFF_TBL *table) {
    return (struct huffman_table){table->bits, table->huffval};
}

/* For a file of one scan, which libjpeg is about to read. A lone channel's units are single blocks.
 */
static struct jpeg_scan scan_of(const struct jpeg_decompress_struct *jpeg, size_t bytes) {
    bool is_lone = jpeg->comps_in_scan == 1;
    int unit_width = DCTSIZE * (is_lone ? 1 : jpeg->max_h_samp_factor);
    int unit_height = DCTSIZE * (is_lone ? 1 : jpeg->max_v_samp_factor);
    struct jpeg_scan scan = {.data = jpeg->src->next_input_byte,
                             .bytes = bytes,
                             .units = (jpeg->image_width + unit_width - 1) / unit_width *
                                      ((jpeg->image_height + unit_height - 1) / unit_height),
                             .restart_units = jpeg->restart_interval,
                             .component_count = jpeg->comps_in_scan};
    for (int i = 0; i < jpeg->comps_in_scan; i++) {
        const jpeg_component_info *component = jpeg->cur_comp_info[i];
        scan.components[i] = (struct scan_component){
            is_lone ? 1 : component->h_samp_factor * component->v_samp_factor,
            table_of(jpeg->dc_huff_tbl_ptrs[component->dc_tbl_no]),
            table_of(jpeg->ac_huff_tbl_ptrs[component->ac_tbl_no])};
    }
    return scan;
}

static bool has_exact_scan(struct jpeg_decompress_struct *jpeg) {
    if (!is_plain(jpeg)) return false;
    struct jpeg_scan scan = scan_of(jpeg, jpeg->src->bytes_in_buffer);
    return jpeg_scan_is_exact(&scan);
}

bool jpeg_scan_precedes_trailer(const struct jpeg_decompress_struct *jpeg, const uint8_t *end) {
    if (!jpeg->src->bytes_in_buffer) return false;
    struct jpeg_scan scan = scan_of(jpeg, end - jpeg->src->next_input_byte);
    scan.has_trailer = true;
    return jpeg_scan_is_exact(&scan);
}

/* Starting gives a webcam's frame the standard tables, which it leaves out. */
static bool is_out_of_step(struct jpeg_decompress_struct *jpeg) {
    if (jpeg->arith_code || jpeg_has_multiple_scans(jpeg)) return false;
    jpeg_start_decompress(jpeg);
    struct jpeg_scan scan = scan_of(jpeg, jpeg->src->bytes_in_buffer);
    return jpeg_scan_is_out_of_step(&scan);
}

bool jpeg_is_out_of_step(struct slice file) {
    return judge_strictly(file, is_out_of_step);
}

/* Gray at an eighth of the size is little more than Huffman decoding. */
static bool reads_whole(struct jpeg_decompress_struct *jpeg) {
    JSAMPLE pixels[MAX_SIDE / REDUCTION];
    JSAMPROW row = pixels;
    if (jpeg->image_width > MAX_SIDE) return false;
    jpeg->scale_denom = REDUCTION;
    jpeg->out_color_space = JCS_GRAYSCALE;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) jpeg_read_scanlines(jpeg, &row, 1);
    jpeg_finish_decompress(jpeg);
    return true;
}

bool jpeg_passes_bit_count(struct slice file) {
    return judge_strictly(file, has_exact_scan);
}

bool jpeg_passes_libjpeg(struct slice file) {
    return judge_strictly(file, reads_whole);
}
