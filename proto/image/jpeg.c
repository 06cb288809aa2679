/* JPEG through libjpeg-turbo's own interface. TurboJPEG's tells of only the first warning, so a
 * harmless one would hide the damage after it. */
#include "proto/image/decoder.h"
#include "proto/image/jpeg_baseline.h"
#include "proto/image/jpeg_source.h"

#include <inttypes.h>
#include <setjmp.h>

#include <jerror.h> /* after jpeglib.h, whose options number its codes */

/* Each scan costs a pass over the image, however few bytes it takes. Encoders make up to about ten
 * over each channel. */
enum { MAX_SCANS = 500, MAX_PASSES = 20, FREE_BLOCKS = 1 << 24, BLOCKS_A_BYTE = 16 };

/* NULL for the kinds that libjpeg reads. */
static const char *unread_kind(const struct jpeg_outline *outline) {
    int process = outline->process;
    if (process == MARKER_JPEG_LS) return "a JPEG-LS";
    if (process == MARKER_HIERARCHY || process & 4) return "a hierarchical JPEG";
    if ((process & 3) == 3) return "a lossless JPEG";
    if (!outline->height && outline->has_line_count)
        return "a JPEG that gives its height after its pixels, in a DNL marker";
    return NULL;
}

static enum status check_kind(const struct jpeg_outline *outline, struct error *error) {
    if (unread_kind(outline))
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the file is %s, which is not supported; send an ordinary JPEG or a PNG",
                    unread_kind(outline));
    if (outline->width > JPEG_MAX_DIMENSION || outline->height > JPEG_MAX_DIMENSION)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the JPEG is %dx%d, and libjpeg reads at most %ld pixels a side; send a PNG",
                    outline->width, outline->height, JPEG_MAX_DIMENSION);
    if (outline->precision != 8)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the JPEG has %d-bit samples; send an 8-bit JPEG or a 16-bit PNG",
                    outline->precision);
    if (outline->components == 2 || outline->components > JPEG_MAX_COMPONENTS)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the JPEG has %d channels; send a gray, colour or CMYK one, or an array",
                    outline->components);
    return ST_OK;
}

static enum status check_work(const struct jpeg_outline *outline, struct error *error) {
    if (outline->scans > MAX_SCANS)
        return FAIL(error, ST_BAD_IMAGE, "the JPEG has more than %d scans; save it again",
                    MAX_SCANS);
    if (outline->repeats_a_scan) return FAIL_DAMAGED(error, "JPEG", "it repeats a scan");
    if (outline->scanned_blocks >
        MAX_PASSES * outline->frame_blocks + BLOCKS_A_BYTE * outline->coded_bytes + FREE_BLOCKS)
        return FAIL(error, ST_BAD_IMAGE,
                    "the JPEG has %" PRIu64 " scans, with too little in them for a picture of "
                    "%dx%d; save it again",
                    outline->scans, outline->width, outline->height);
    /* Huffman coding spends at least a bit on each block. */
    if (jpeg_is_arithmetic(outline) || outline->frame_blocks / 8 <= outline->coded_bytes)
        return ST_OK;
    if (outline->ending == JPEG_RAN_OUT) return FAIL_CUT_SHORT(error, "JPEG");
    return FAIL_DAMAGED(error, "JPEG", "it is too short to hold its pixels");
}

static enum status check_outline(const struct jpeg_outline *outline,
                                 const struct decode_request *request, struct error *error) {
    TRY(image_check_size(outline->width, outline->height, request->max_pixels, error));
    if (outline->process) TRY(check_kind(outline, error));
    if (outline->ending == JPEG_RAN_OUT && !outline->has_every_scan)
        return FAIL_CUT_SHORT(error, "JPEG");
    if (outline->ending == JPEG_INTERRUPTED && !outline->has_every_scan)
        return FAIL_DAMAGED(error, "JPEG", "a marker that cannot be its own interrupts it");
    if (!outline->width || !outline->height || !outline->scans)
        return FAIL(error, ST_BAD_IMAGE, "the JPEG holds no image; check the file");
    TRY(check_work(outline, error));
    return decoder_check_size(request, outline->width, outline->height, error);
}

struct reader {
    struct jpeg_decompress_struct jpeg; /* first, since callbacks get only this */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    struct jpeg_source source;
    const struct decode_request *request;
    const struct jpeg_outline *outline;
    bool needs_trailer; /* to show that it is whole, since it has no end marker */
    jmp_buf failure;
    struct error *error;
};

static _Noreturn void stop_as_cut_short(struct reader *reader) {
    (void)FAIL_CUT_SHORT(reader->error, "JPEG");
    longjmp(reader->failure, 1);
}

static void on_error(j_common_ptr jpeg) {
    struct reader *reader = (struct reader *)jpeg;
    int code = jpeg->err->msg_code;
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    if (code == JERR_OUT_OF_MEMORY)
        (void)FAIL_MEMORY(reader->error);
    else if (code == JERR_FRACT_SAMPLE_NOTIMPL)
        error_set(reader->error, ST_UNSUPPORTED_FORMAT,
                  "the JPEG's channels are sampled at ratios that are not whole, which is not "
                  "supported; send an ordinary JPEG or a PNG");
    else if (jpeg_source_is_exhausted(&reader->source) ||
             (reader->outline->ending == JPEG_RAN_OUT && reader->jpeg.unread_marker == MARKER_END))
        stop_as_cut_short(reader);
    else
        (void)FAIL_DAMAGED(reader->error, "JPEG", cause);
    longjmp(reader->failure, 1);
}

/* After most warnings libjpeg goes on by inventing pixels. Cameras and phones write files that draw
 * these, and no pixel is lost. */
static void on_message(j_common_ptr jpeg, int level) {
    struct reader *reader = (struct reader *)jpeg;
    int code = jpeg->err->msg_code;
    if (code == JTRC_RST) jpeg_source_count_restart(&reader->source);
    if (level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL ||
        code == JWRN_ADOBE_XFORM)
        return;
    enum stray_bytes stray = STRAY_SHOW_DAMAGE;
    if (code == JWRN_EXTRANEOUS_DATA)
        stray =
            jpeg_source_judge(&reader->source, &reader->jpeg, (unsigned)jpeg->err->msg_parm.i[0]);
    if (stray == STRAY_FILL_A_CUT) stop_as_cut_short(reader);
    if (stray == STRAY_SHOW_DAMAGE) on_error(jpeg);
}

/* For each row of blocks in each scan, and each row of pixels. */
static void on_progress(j_common_ptr jpeg) {
    struct reader *reader = (struct reader *)jpeg;
    if (jpeg_source_is_exhausted(&reader->source)) stop_as_cut_short(reader);
    if (decoder_progress(reader->request, reader->error) != ST_OK) longjmp(reader->failure, 1);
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

/* Returns the number of channels. A smaller inverse DCT is what reduces the image. */
static int choose_output(struct jpeg_decompress_struct *jpeg, const struct reduction *reduction,
                         struct decoded_image *decoded) {
    int width = (int)jpeg->image_width;
    int height = (int)jpeg->image_height;
    int channels = jpeg->num_components;
    int divisor =
        reduction ? reduction->divisor(reduction->context, width, height, decoded->orientation) : 1;
    if (divisor > 1) {
        decoded->full = (struct reduced_from){width, height, divisor};
        jpeg->scale_denom = divisor;
        if (reduction->gray && channels == 3) channels = 1;
    }
    jpeg->out_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 4 ? JCS_CMYK : JCS_RGB;
    jpeg_calc_output_dimensions(jpeg);
    return channels;
}

/* If there are several scans, this reads them all. */
static enum status start_rows(struct reader *reader) {
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    jpeg_start_decompress(jpeg);
    for (int i = 0; i < jpeg->num_components; i++)
        if (!has_scans_of(jpeg, i)) return FAIL_CUT_SHORT(reader->error, "JPEG");
    if (reader->outline->ending == JPEG_CLOSED || jpeg->arith_code || jpeg_has_multiple_scans(jpeg))
        return ST_OK;
    /* libjpeg would take a trailer for the rest of a scan that was cut. */
    reader->needs_trailer = false;
    const uint8_t *end = reader->request->data + reader->request->size;
    if (reader->outline->ending == JPEG_RAN_OUT)
        end = reader->request->data + reader->outline->scans_end;
    return jpeg_scan_precedes_trailer(jpeg, end) ? ST_OK : FAIL_CUT_SHORT(reader->error, "JPEG");
}

static enum status finish_rows(struct reader *reader) {
    const struct jpeg_source *source = &reader->source;
    jpeg_finish_decompress(&reader->jpeg);
    if (jpeg_source_is_exhausted(source) ||
        (reader->needs_trailer && !jpeg_source_met_trailer(source)))
        return FAIL_CUT_SHORT(reader->error, "JPEG");
    struct slice file = {(const char *)reader->request->data, reader->request->size};
    if (!jpeg_source_has_doubts(source) &&
        !(jpeg_source_met_strays(source) && jpeg_is_out_of_step(file)))
        return ST_OK;
    return FAIL_DAMAGED(reader->error, "JPEG", "extraneous bytes within its scan");
}

static enum status read_rows(struct reader *reader, const struct tensor *rows) {
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    if (!jpeg->output_scanline) TRY(start_rows(reader));
    size_t row_bytes = (size_t)image_width(rows) * image_channels(rows);
    for (int y = 0; y < image_height(rows); y++) {
        JSAMPROW row = (JSAMPROW)rows->data + y * row_bytes;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    return jpeg->output_scanline < jpeg->output_height ? ST_OK : finish_rows(reader);
}

static enum status read_rows_or_jump(void *context, const struct tensor *rows) {
    struct reader *reader = context;
    if (setjmp(reader->failure)) return reader->error->status;
    return read_rows(reader, rows);
}

static enum status read_header(struct reader *reader, struct decoded_image *decoded) {
    const struct decode_request *request = reader->request;
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_source_start(&reader->source, jpeg,
                      (struct slice){(const char *)request->data, request->size}, reader->outline);
    jpeg_read_header(jpeg, TRUE);
    if ((int)jpeg->image_width != reader->outline->width ||
        (int)jpeg->image_height != reader->outline->height)
        return FAIL_DAMAGED(reader->error, "JPEG", "it gives two sizes");
    int channels = choose_output(jpeg, request->reduction, decoded);
    decoded->image = image_layout(DT_UINT8, jpeg->output_width, jpeg->output_height, channels);
    /* With several scans, libjpeg keeps the coefficients of the whole image. */
    uint64_t kept_blocks = jpeg_has_multiple_scans(jpeg) ? reader->outline->frame_blocks : 0;
    return decoder_reserve(request, kept_blocks * sizeof(JBLOCK), reader->error);
}

static enum status read_header_or_jump(struct reader *reader, struct decoded_image *decoded) {
    if (setjmp(reader->failure)) return reader->error->status;
    return read_header(reader, decoded);
}

static enum status read_image(struct reader *reader, struct decoded_image *decoded) {
    TRY(read_header_or_jump(reader, decoded));
    TRY(decoder_read_rows(reader->request, (struct row_source){read_rows_or_jump, reader}, decoded,
                          reader->error));
    /* The inks arrive inverted, as Adobe writes them and as Pillow assumes. */
    if (image_channels(&decoded->image) == 4) mix_inks(&decoded->image);
    return ST_OK;
}

enum status decode_jpeg(const struct decode_request *request, struct decoded_image *decoded,
                        struct error *error) {
    struct jpeg_outline outline = jpeg_read_outline(request->data, request->size);
    decoded->orientation = outline.orientation;
    decoded->fills_file = outline.position == request->size;
    TRY(check_outline(&outline, request, error));
    struct reader reader = {.progress.progress_monitor = on_progress,
                            .request = request,
                            .outline = &outline,
                            .needs_trailer = outline.ending == JPEG_RAN_OUT,
                            .error = error};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    enum status status = read_image(&reader, decoded);
    jpeg_destroy_decompress(&reader.jpeg);
    return status;
}
