/* PNG through libpng's classic interface, which leaves gamma and alpha alone as Pillow does. */
#include "proto/decoder.h"
#include "proto/exif.h"

#include <png.h>
#include <string.h>

struct reader {
    const struct decode_request *request;
    size_t position;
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

static void on_error(png_structp png, png_const_charp cause) {
    (void)FAIL_DAMAGED(png_get_error_ptr(png), "PNG", cause);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp warning) {
    (void)png;
    (void)warning;
}

static enum status read_image(png_structp png, png_infop info, const struct reader *reader,
                              struct decoded_image *decoded) {
    /* Text and colour profiles are compressed, can be huge, and are not used. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(png, info);
    png_uint_32 width = png_get_image_width(png, info);
    png_uint_32 height = png_get_image_height(png, info);
    TRY(image_check_size(width, height, reader->request->max_pixels, reader->error));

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
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++)
            png_read_row(png, (png_bytep)image->data + y * row_bytes, NULL);
    png_read_end(png, info); /* The EXIF chunk may follow the pixels. */

    png_bytep exif;
    png_uint_32 exif_size;
    if (png_get_eXIf_1(png, info, &exif_size, &exif))
        decoded->orientation = exif_orientation(exif, exif_size);
    return deep ? image_from_uint16(image, reader->request->allocator, reader->error) : ST_OK;
}

static enum status read_or_jump(png_structp png, png_infop info, const struct reader *reader,
                                struct decoded_image *decoded) {
    if (setjmp(png_jmpbuf(png))) return ST_BAD_IMAGE;
    return read_image(png, info, reader, decoded);
}

enum status decode_png(const struct decode_request *request, struct decoded_image *decoded,
                       struct error *error) {
    struct reader reader = {.request = request, .error = error};
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, error, on_error, ignore_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    if (info) png_set_read_fn(png, &reader, read_bytes);
    enum status status = info ? read_or_jump(png, info, &reader, decoded) : FAIL_MEMORY(error);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
