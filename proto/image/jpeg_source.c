/* Most files are one piece. Two kinds are given in several:
 * - Arithmetic coding leaves out the last zero bytes before a marker, so libjpeg supplies any
 * number of them without a warning, and a few bytes could keep it busy for minutes. Whole data
 * needs few. It is given those, and must not get through them.
 * - libjpeg-turbo reports a bad Huffman code only near the end of a piece, where it reads with
 * care.
 */
#include "proto/image/jpeg_source.h"

enum {
    MAX_STRAY_BYTES = 16, /* Webcams leave a few. A decoder that has lost its place leaves more. */
    READ_AHEAD_BYTES = 8, /* of the Huffman decoder */
    IMPLIED_ZEROS = 256,
    BLOCKS_A_ZERO = 4096, /* 64 of the cheapest decisions, at 2^-15 bits each */
};

static const JOCTET zeros[8192];

static size_t implied_zeros(const struct jpeg_source *source, j_decompress_ptr jpeg) {
    /* Such a scan has a plain bit for each block, and takes little time. */
    if (source->cursor.refines_averages) return 0;
    size_t count = IMPLIED_ZEROS +
                   (jpeg->restart_interval ? 0 : source->outline->frame_blocks / BLOCKS_A_ZERO);
    return count < sizeof zeros ? count : sizeof zeros;
}

static size_t find_piece_end(struct jpeg_source *source, j_decompress_ptr jpeg) {
    const struct jpeg_outline *outline = source->outline;
    bool is_arithmetic = jpeg_is_arithmetic(outline);
    struct jpeg_segment segment;
    for (enum jpeg_event event = JPEG_SEGMENT;
         (is_arithmetic || outline->has_ones) && event != JPEG_ENDS;) {
        event = jpeg_outline_step(&source->cursor, &source->unwalked, true, &segment);
        size_t at = source->cursor.position;
        if (is_arithmetic && event == JPEG_DATA_ENDS) {
            source->due_zeros = implied_zeros(source, jpeg);
            return at;
        }
        at += 4 * (size_t)READ_AHEAD_BYTES;
        if (!is_arithmetic && event == JPEG_ONES && at < outline->scans_end) return at;
    }
    return outline->scans_end;
}

static boolean give(struct jpeg_source *source, const JOCTET *bytes, size_t count) {
    source->manager.next_input_byte = bytes;
    source->manager.bytes_in_buffer = count;
    return TRUE;
}

static boolean give_piece(j_decompress_ptr jpeg) {
    static const JOCTET end[] = {0xFF, MARKER_END};
    struct jpeg_source *source = (struct jpeg_source *)jpeg->src;
    if (source->due_zeros && !source->is_past_zeros) {
        source->given_zeros = source->due_zeros;
        source->due_zeros = 0;
        return give(source, zeros, source->given_zeros);
    }
    /* If it was only looking for the marker, it reports the zeros next. */
    bool has_run_dry = source->is_past_zeros;
    source->is_past_zeros = source->given_zeros > 0;
    size_t start = source->given_bytes;
    if (has_run_dry || start >= source->outline->scans_end) return give(source, end, sizeof end);
    source->given_bytes = find_piece_end(source, jpeg);
    return give(source, source->data + start, source->given_bytes - start);
}

static void skip(j_decompress_ptr jpeg, long count) {
    struct jpeg_source_mgr *manager = jpeg->src;
    for (; count > (long)manager->bytes_in_buffer; give_piece(jpeg))
        count -= (long)manager->bytes_in_buffer;
    if (count <= 0) return;
    manager->next_input_byte += count;
    manager->bytes_in_buffer -= count;
}

static void do_nothing(j_decompress_ptr jpeg) {
    (void)jpeg;
}

void jpeg_source_start(struct jpeg_source *source, j_decompress_ptr jpeg, struct slice file,
                       const struct jpeg_outline *outline) {
    *source = (struct jpeg_source){.manager = {.init_source = do_nothing,
                                               .fill_input_buffer = give_piece,
                                               .skip_input_data = skip,
                                               .resync_to_restart = jpeg_resync_to_restart,
                                               .term_source = do_nothing},
                                   .outline = outline,
                                   .data = (const uint8_t *)file.data,
                                   .unwalked = file};
    jpeg->src = &source->manager;
}

/* How many times one byte is repeated before the marker that libjpeg has just found. */
static size_t padding_bytes(const struct jpeg_source *source) {
    size_t marker = (uintptr_t)source->manager.next_input_byte - (uintptr_t)source->data;
    if (marker > source->outline->scans_end) marker = source->outline->scans_end;
    size_t start = marker;
    while (start > 0 && source->data[start - 1] == source->data[marker - 1]) start--;
    return marker - start;
}

/* With tables made for it, a blank stretch of the picture is all zero bits. */
static bool may_end_in_zeros(j_decompress_ptr jpeg) {
    if (jpeg->progressive_mode && !jpeg->Se) return true;
    for (int i = 0; !jpeg->arith_code && i < jpeg->comps_in_scan; i++) {
        const JHUFF_TBL *table =
            jpeg->ac_huff_tbl_ptrs[jpeg->cur_comp_info[i]->ac_tbl_no % NUM_HUFF_TBLS];
        if (!table || table->huffval[0] & 15) return false;
    }
    return !jpeg->arith_code;
}

enum stray_bytes jpeg_source_judge(struct jpeg_source *source, j_decompress_ptr jpeg,
                                   size_t count) {
    const struct jpeg_outline *outline = source->outline;
    uint64_t restarts = source->restarts;
    size_t stray = count > source->given_zeros ? count - source->given_zeros : 0;
    source->restarts = source->given_zeros = 0;
    source->is_past_zeros = false;
    if (!jpeg->input_scan_number || !stray) return STRAY_ARE_HARMLESS;

    bool is_last_scan = (uint64_t)jpeg->input_scan_number == outline->scans;
    bool is_trailer = outline->ending != JPEG_CLOSED && is_last_scan &&
                      jpeg->input_iMCU_row >= jpeg->total_iMCU_rows;
    size_t padding = padding_bytes(source);
    /* Padding that was decoded stands for pixels that are missing, as in a file made at its full
     * size and then not filled. */
    size_t slack = jpeg->arith_code ? IMPLIED_ZEROS : READ_AHEAD_BYTES + 4;
    if (padding > stray + slack && (is_trailer || !may_end_in_zeros(jpeg))) return STRAY_FILL_A_CUT;
    source->has_met_trailer |= is_trailer;
    if (is_trailer) return STRAY_ARE_HARMLESS;
    /* No webcam writes several scans. */
    if (!is_last_scan && !jpeg->restart_interval && !jpeg->arith_code && stray > padding + 1)
        return STRAY_SHOW_DAMAGE;

    /* The bytes that libjpeg had read ahead at each restart are added to its next report. They make
     * a long one only if the camera leaves some at most restarts, and then most reports are short.
     */
    if (stray > padding + MAX_STRAY_BYTES + restarts * READ_AHEAD_BYTES) return STRAY_SHOW_DAMAGE;
    source->doubts += stray > padding + MAX_STRAY_BYTES ? 1 : -1;
    source->has_met_strays |= stray > padding || padding == 1;
    return STRAY_ARE_HARMLESS;
}
