#include "proto/image/png_write.h"

#include <png.h>
#include <zlib.h>

static void write_bytes(png_structp png, png_bytep data, size_t count) {
    struct buffer *out = png_get_io_ptr(png);
    buffer_append(out, data, count);
    if (out->failed) png_longjmp(png, 1);
}

static void flush_nothing(png_structp png) {
    (void)png;
}

static void jump_silently(png_structp png, png_const_charp cause) {
    (void)cause;
    png_longjmp(png, 1);
}

static void write_image(png_structp png, png_infop info, const struct tensor *image) {
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_IHDR(png, info, image_width(image), image_height(image), 8,
                 image_channels(image) == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    /* A photograph has few repeats, so searching for them would be time lost. */
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_UP);
    png_set_compression_level(png, Z_BEST_SPEED);
    png_set_compression_strategy(png, Z_RLE);
    png_write_info(png, info);
    for (int y = 0; y < image_height(image); y++) png_write_row(png, tensor_row(image, y).data);
    png_write_end(png, NULL);
}

static bool write_or_jump(png_structp png, png_infop info, const struct tensor *image) {
    if (setjmp(png_jmpbuf(png))) return false;
    write_image(png, info, image);
    return true;
}

/* With a valid image, libpng can fail only for want of memory. */
enum status encode_png(struct buffer *out, const struct tensor *image, struct error *error) {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, jump_silently, NULL);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    if (info) png_set_write_fn(png, out, write_bytes, flush_nothing);
    bool written = info && write_or_jump(png, info, image);
    png_destroy_write_struct(&png, &info);
    return written ? ST_OK : FAIL_MEMORY(error);
}
