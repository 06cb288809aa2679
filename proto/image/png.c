/* PNG through libpng's classic interface, which leaves gamma and alpha alone as Pillow does. */
#include "proto/image/decoder.h"
#include "proto/image/png_chunks.h"

#include <png.h>
#include <string.h>

enum { MAX_DEFLATE_RATIO = 1032 };

struct reader {
    const struct decode_request *request;
    size_t position;
    bool out_of_memory;
    struct error *error;
};

static void read_bytes(png_structp png, png_bytep to, size_t count) {
    struct reader *reader = png_get_io_ptr(png);
    if (count > reader->request->size - reader->position) {
        (void)FAIL_CUT_SHORT(reader->error, "PNG");
        png_longjmp(png, 1);
    }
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

static enum status read_image(png_structp png, png_infop info, const struct reader *reader,
                              struct decoded_image *decoded) {
    /* Text and colour profiles are compressed and can be huge. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    png_uint_32 width = png_get_image_width(png, info);
    png_uint_32 height = png_get_image_height(png, info);
    TRY(image_check_size(width, height, reader->request->max_pixels, reader->error));
    TRY(png_chunks_orientation(reader->request, &decoded->orientation, reader->error));
    if (png_get_rowbytes(png, info) * height / MAX_DEFLATE_RATIO > reader->request->size)
        return FAIL_DAMAGED(reader->error, "PNG", "it is too short to hold its pixels");

    bool deep = png_get_bit_depth(png, info) == 16;
    png_set_expand(png);
    png_set_strip_alpha(png);
    png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    struct tensor *image = &decoded->image;
    *image = image_layout(deep ? DT_UINT16 : DT_UINT8, width, height, png_get_channels(png, info));
    TRY(tensor_allocate(image, reader->request->allocator, reader->error));
    size_t row_bytes = tensor_bytes(image) / height;
    /* The last row brings the check of the pixels' checksums. */
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++)
            png_read_row(png, (png_bytep)image->data + y * row_bytes, NULL);
    return deep ? image_from_uint16(image, reader->request->allocator, reader->error) : ST_OK;
}

static enum status read_or_jump(png_structp png, png_infop info, const struct reader *reader,
                                struct decoded_image *decoded) {
    if (setjmp(png_jmpbuf(png))) return reader->error->status;
    return read_image(png, info, reader, decoded);
}

enum status decode_png(const struct decode_request *request, struct decoded_image *decoded,
                       struct error *error) {
    struct reader reader = {.request = request, .error = error};
    png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, on_error,
                                               ignore_warning, &reader, allocate, release);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    if (info) png_set_read_fn(png, &reader, read_bytes);
    enum status status = info ? read_or_jump(png, info, &reader, decoded) : FAIL_MEMORY(error);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
