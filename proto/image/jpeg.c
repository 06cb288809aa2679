/* JPEG through libjpeg-turbo's own interface. TurboJPEG's tells of only the first warning, so a
 * harmless one would hide the damage after it. */
#include "proto/image/decoder.h"
#include "proto/image/jpeg_outline.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h> /* after jpeglib.h, whose options number its codes */

enum { MAX_SCANS = 500 }; /* Each costs a pass over the image, however few bytes it takes. */

static enum status check_outline(const struct jpeg_outline *outline, uint64_t max_pixels,
                                 struct error *error) {
    TRY(image_check_size(outline->width, outline->height, max_pixels, error));
    if (!outline->end) return FAIL_CUT_SHORT(error, "JPEG");
    if (!outline->width || !outline->height || !outline->scanned)
        return FAIL(error, ST_BAD_IMAGE, "the JPEG holds no image; check the file");
    if (outline->width > JPEG_MAX_DIMENSION || outline->height > JPEG_MAX_DIMENSION)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the JPEG is %dx%d, and libjpeg reads at most %ld pixels a side; send a PNG",
                    outline->width, outline->height, JPEG_MAX_DIMENSION);
    if (outline->precision != 8)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the JPEG has %d-bit samples; send an 8-bit JPEG or a 16-bit PNG",
                    outline->precision);
    return ST_OK;
}

struct reader {
    struct jpeg_decompress_struct jpeg; /* first, since callbacks get only this */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    const struct jpeg_outline *outline;
    bool gave_zeros;
    jmp_buf failure;
    struct error *error;
};

static void on_error(j_common_ptr jpeg) {
    struct reader *reader = (struct reader *)jpeg;
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        (void)FAIL_MEMORY(reader->error);
    else
        (void)FAIL_DAMAGED(reader->error, "JPEG", cause);
    longjmp(reader->failure, 1);
}

/* After most warnings libjpeg goes on by inventing pixels. Cameras and phones write files that draw
 * these four, and no pixel is lost. */
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_NOT_SEQUENTIAL && code != JWRN_ADOBE_XFORM)
        on_error(jpeg);
}

static void limit_scans(j_common_ptr jpeg) {
    struct reader *reader = (struct reader *)jpeg;
    if (reader->jpeg.input_scan_number <= MAX_SCANS) return;
    error_set(reader->error, ST_BAD_IMAGE, "the JPEG has more than %d scans; save it again",
              MAX_SCANS);
    longjmp(reader->failure, 1);
}

/* Arithmetic coding leaves out a scan's last zero bytes, so libjpeg supplies any number of them
 * without a warning. A sequential scan that is whole needs few, since blank blocks cost it almost
 * nothing. A progressive one may need a bit for each block, and cannot be judged. */
static boolean give_zeros_then_end(j_decompress_ptr jpeg) {
    static const JOCTET zeros[256];
    static const JOCTET end[] = {0xFF, MARKER_END};
    struct reader *reader = (struct reader *)jpeg;
    if (reader->gave_zeros && jpeg->input_iMCU_row < jpeg->total_iMCU_rows) {
        (void)FAIL_CUT_SHORT(reader->error, "JPEG");
        longjmp(reader->failure, 1);
    }
    jpeg->src->next_input_byte = reader->gave_zeros ? end : zeros;
    jpeg->src->bytes_in_buffer = reader->gave_zeros ? sizeof end : sizeof zeros;
    reader->gave_zeros = true;
    return TRUE;
}

static void limit_implied_zeros(struct jpeg_decompress_struct *jpeg,
                                const struct jpeg_outline *outline) {
    struct jpeg_source_mgr *source = jpeg->src;
    if (!jpeg->arith_code || jpeg->progressive_mode || !outline->ends_with_scan ||
        source->next_input_byte > outline->end)
        return;
    source->bytes_in_buffer = outline->end - source->next_input_byte;
    source->fill_input_buffer = give_zeros_then_end;
}

/* A file that is cut between two scans and then closed draws no warning. One that only lacks the
 * finer scans cannot be told from a valid one, which need not have them. */
static bool has_scans_of(const struct jpeg_decompress_struct *jpeg, int component) {
    if (!jpeg->progressive_mode) return jpeg->comp_info[component].quant_table != NULL;
    const int *missing_bits = jpeg->coef_bits[component]; /* -1 for a coefficient never sent */
    bool has_detail = false;
    for (int i = 1; i < DCTSIZE2; i++) has_detail |= missing_bits[i] >= 0;
    return missing_bits[0] >= 0 && has_detail;
}

/* With several scans, libjpeg keeps the coefficients of the whole image. */
static uint64_t coefficient_bytes(struct jpeg_decompress_struct *jpeg) {
    uint64_t blocks = 0;
    for (int i = 0; jpeg_has_multiple_scans(jpeg) && i < jpeg->num_components; i++)
        blocks +=
            (uint64_t)jpeg->comp_info[i].width_in_blocks * jpeg->comp_info[i].height_in_blocks;
    return blocks * sizeof(JBLOCK);
}

/* Returns the number of channels. A smaller inverse DCT is what reduces the image. */
static int choose_output(struct jpeg_decompress_struct *jpeg, const struct reduction *reduction,
                         struct decoded_image *decoded) {
    int width = (int)jpeg->image_width;
    int height = (int)jpeg->image_height;
    int components = jpeg->num_components;
    int channels = components == 1 || components == 4 ? components : 3;
    int divisor =
        reduction ? reduction->divisor(reduction->context, width, height, decoded->orientation) : 1;
    if (divisor > 1) {
        decoded->full = (struct reduced_from){width, height, divisor};
        jpeg->scale_denom = divisor;
        if (reduction->gray && components == 3) channels = 1;
    }
    jpeg->out_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 4 ? JCS_CMYK : JCS_RGB;
    jpeg_calc_output_dimensions(jpeg);
    return channels;
}

static enum status read_image(struct reader *reader, const struct decode_request *request,
                              struct decoded_image *decoded) {
    struct tensor *image = &decoded->image;
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, request->data, request->size);
    jpeg_read_header(jpeg, TRUE);
    limit_implied_zeros(jpeg, reader->outline);
    TRY(image_check_size(jpeg->image_width, jpeg->image_height, request->max_pixels,
                         reader->error));
    int channels = choose_output(jpeg, request->reduction, decoded);
    *image = image_layout(DT_UINT8, jpeg->output_width, jpeg->output_height, channels);
    TRY(decoder_allocate(request, image, reader->error));
    TRY(decoder_reserve(request, coefficient_bytes(jpeg), reader->error));
    jpeg_start_decompress(jpeg); /* If there are several scans, this reads them all. */
    for (int i = 0; i < jpeg->num_components; i++)
        if (!has_scans_of(jpeg, i)) return FAIL_CUT_SHORT(reader->error, "JPEG");
    size_t row_bytes = (size_t)jpeg->output_width * channels;
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = (JSAMPROW)image->data + jpeg->output_scanline * row_bytes;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_decompress(jpeg);
    /* The inks arrive inverted, as Adobe writes them and as Pillow assumes. */
    if (channels == 4) mix_inks(image);
    return ST_OK;
}

static enum status read_or_jump(struct reader *reader, const struct decode_request *request,
                                struct decoded_image *decoded) {
    if (setjmp(reader->failure)) return reader->error->status;
    return read_image(reader, request, decoded);
}

enum status decode_jpeg(const struct decode_request *request, struct decoded_image *decoded,
                        struct error *error) {
    struct jpeg_outline outline = jpeg_read_outline(request->data, request->size);
    TRY(check_outline(&outline, request->max_pixels, error));
    if (outline.orientation) decoded->orientation = outline.orientation;
    struct reader reader = {
        .progress.progress_monitor = limit_scans, .outline = &outline, .error = error};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    enum status status = read_or_jump(&reader, request, decoded);
    jpeg_destroy_decompress(&reader.jpeg);
    return status;
}
