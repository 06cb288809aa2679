/* PNG through libpng's classic interface, which leaves gamma and alpha alone as Pillow does. */
#include "proto/image/bands.h"
#include "proto/image/decoder.h"
#include "proto/image/png_chunks.h"

#include <png.h>
#include <string.h>

enum { MAX_DEFLATE_RATIO = 1032, PROGRESS_BYTES = 256 << 10 };
enum { MAX_SURPLUS_BYTES = 128 << 10 }; /* after the last row, which libpng inflates to its end */

struct reader {
    const struct decode_request *request;
    png_structp png;
    size_t position;
    size_t stop;      /* where the data must have ended, once the last row has begun */
    size_t rows_left; /* in all passes */
    int passes;
    bool out_of_memory;
    struct error *error;
};

static void read_bytes(png_structp png, png_bytep to, size_t count) {
    struct reader *reader = png_get_io_ptr(png);
    if (count > reader->request->size - reader->position) {
        (void)FAIL_CUT_SHORT(reader->error, "PNG");
        png_longjmp(png, 1);
    }
    if (reader->stop && reader->position > reader->stop)
        png_error(png, "it has far more data than pixels");
    if (decoder_progress(reader->request, reader->error) != ST_OK) png_longjmp(png, 1);
    memcpy(to, reader->request->data + reader->position, count);
    reader->position += count;
}

/* libpng keeps two rows, and a row may be the whole image, so its memory counts as the request's.
 */
static png_voidp allocate(png_structp png, png_alloc_size_t bytes) {
    struct reader *reader = png_get_mem_ptr(png);
    void *memory = reader->request->allocator->allocate(reader->request->allocator, bytes);
    reader->out_of_memory |= !memory;
    return memory;
}

static void release(png_structp png, png_voidp memory) {
    const struct reader *reader = png_get_mem_ptr(png);
    reader->request->allocator->release(reader->request->allocator, memory);
}

static void on_error(png_structp png, png_const_charp cause) {
    const struct reader *reader = png_get_error_ptr(png);
    if (reader->out_of_memory)
        (void)FAIL_MEMORY(reader->error);
    else
        (void)FAIL_DAMAGED(reader->error, "PNG", cause);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp warning) {
    (void)png;
    (void)warning;
}

/* The last row brings the check of the pixels' checksums. */
static enum status read_rows(struct reader *reader, const struct tensor *rows) {
    size_t row_bytes = tensor_bytes(rows) / image_height(rows);
    size_t rows_a_report = PROGRESS_BYTES / row_bytes + 1;
    for (int pass = 0; pass < reader->passes; pass++)
        for (int y = 0; y < image_height(rows); y++) {
            if (!--reader->rows_left) /* Alpha may double a row, and so may a poor coder. */
                reader->stop = reader->position + 4 * row_bytes + MAX_SURPLUS_BYTES;
            if (y % rows_a_report == 0) TRY(decoder_progress(reader->request, reader->error));
            png_read_row(reader->png, (png_bytep)rows->data + y * row_bytes, NULL);
        }
    return ST_OK;
}

static enum status read_rows_or_jump(void *context, const struct tensor *rows) {
    struct reader *reader = context;
    if (setjmp(png_jmpbuf(reader->png))) return reader->error->status;
    return read_rows(reader, rows);
}

static enum status read_header(struct reader *reader, png_infop info,
                               struct decoded_image *decoded) {
    png_structp png = reader->png;
    /* Text and colour profiles are compressed and can be huge. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    png_uint_32 width = png_get_image_width(png, info);
    png_uint_32 height = png_get_image_height(png, info);
    TRY(image_check_size(width, height, reader->request->max_pixels, reader->error));
    TRY(png_chunks_read(reader->request, decoded, reader->error));
    if (png_get_rowbytes(png, info) * height / MAX_DEFLATE_RATIO > reader->request->size)
        return FAIL_DAMAGED(reader->error, "PNG", "it is too short to hold its pixels");
    TRY(decoder_check_size(reader->request, width, height, reader->error));

    bool deep = png_get_bit_depth(png, info) == 16;
    png_set_expand(png);
    bool is_color = png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR;
    if (!bands_are_wanted(reader->request, is_color ? 4 : 2)) png_set_strip_alpha(png);
    png_set_swap(png);
    reader->passes = png_set_interlace_handling(png);
    reader->rows_left = (size_t)reader->passes * height;
    png_read_update_info(png, info);
    decoded->image =
        image_layout(deep ? DT_UINT16 : DT_UINT8, width, height, png_get_channels(png, info));
    return ST_OK;
}

static enum status read_header_or_jump(struct reader *reader, png_infop info,
                                       struct decoded_image *decoded) {
    if (setjmp(png_jmpbuf(reader->png))) return reader->error->status;
    return read_header(reader, info, decoded);
}

static enum status read_image(struct reader *reader, png_infop info,
                              struct decoded_image *decoded) {
    png_set_read_fn(reader->png, reader, read_bytes);
    TRY(read_header_or_jump(reader, info, decoded));
    struct decode_request request = *reader->request;
    if (reader->passes > 1) request.use = NULL; /* Each pass needs all the rows. */
    TRY(decoder_read_rows(&request, (struct row_source){read_rows_or_jump, reader}, decoded,
                          reader->error));
    if (decoded->image.dtype != DT_UINT16) return ST_OK;
    return image_from_uint16(&decoded->image, request.allocator, reader->error);
}

enum status decode_png(const struct decode_request *request, struct decoded_image *decoded,
                       struct error *error) {
    if (request->size >= 16 && memcmp(request->data + 12, "CgBI", 4) == 0)
        return FAIL(
            error, ST_UNSUPPORTED_FORMAT,
            "the file is Apple's CgBI kind of PNG, as in an iOS app, which is not supported; "
            "send the original, or save it again as a standard PNG");
    struct reader reader = {.request = request, .error = error};
    reader.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, on_error, ignore_warning,
                                          &reader, allocate, release);
    png_infop info = reader.png ? png_create_info_struct(reader.png) : NULL;
    enum status status = info ? read_image(&reader, info, decoded) : FAIL_MEMORY(error);
    png_destroy_read_struct(&reader.png, &info, NULL);
    return status;
}
