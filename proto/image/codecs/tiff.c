/* The first page of a TIFF. Strips and tiles are read as they are stored, because libtiff's RGBA
 * interface reduces samples to 8 bits and refuses floats. */
#include "proto/image/codecs/tiff_file.h"
#include "proto/image/codecs/tiff_samples.h"
#include "proto/image/decoder.h"

#include <string.h>

/* Tiles may cover 4 times the image, and this many pixels more. */
enum { SPARE_TILE_PIXELS = 4096 * 4096 };

struct layout {
    uint32_t width, height;
    uint32_t block_width, block_height; /* of a tile or a strip */
    uint16_t photometric, samples_per_pixel;
    bool planar, premultiplied;
    int channels; /* the samples of a pixel that are used */
    struct tiff_samples samples;
};

static uint16_t short_field(TIFF *tiff, uint32_t tag, uint16_t otherwise) {
    uint16_t value;
    return TIFFGetField(tiff, tag, &value) ? value : otherwise;
}

static uint32_t smaller(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

static enum status read_geometry(TIFF *tiff, struct layout *layout, uint64_t max_pixels,
                                 struct error *error) {
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &layout->width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &layout->height);
    TRY(image_check_size(layout->width, layout->height, max_pixels, error));
    if (TIFFIsTiled(tiff)) {
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &layout->block_width);
        TIFFGetField(tiff, TIFFTAG_TILELENGTH, &layout->block_height);
    } else {
        TIFFGetFieldDefaulted(tiff, TIFFTAG_ROWSPERSTRIP, &layout->block_height);
        layout->block_height = smaller(layout->block_height, layout->height);
        layout->block_width = layout->width;
    }
    if (!layout->width || !layout->height || !layout->block_width || !layout->block_height)
        return FAIL_DAMAGED(error, "TIFF", "a side is 0");
    uint64_t across = (layout->width - 1) / layout->block_width + 1;
    uint64_t down = (layout->height - 1) / layout->block_height + 1;
    double covered = (double)(across * layout->block_width) * (double)(down * layout->block_height);
    if (covered <= 4.0 * layout->width * layout->height + SPARE_TILE_PIXELS) return ST_OK;
    return FAIL(error, ST_TOO_MANY_PIXELS,
                "the TIFF's tiles of %ux%u cover far more than its %ux%u pixels; save it with "
                "smaller tiles",
                layout->block_width, layout->block_height, layout->width, layout->height);
}

static int color_count(TIFF *tiff, uint16_t photometric) {
    switch (photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_PALETTE: return 1;
    case PHOTOMETRIC_RGB:
    case PHOTOMETRIC_YCBCR: return 3;
    case PHOTOMETRIC_SEPARATED:
        return short_field(tiff, TIFFTAG_INKSET, INKSET_CMYK) == INKSET_CMYK ? 4 : 0;
    default: return 0;
    }
}

static enum status read_colors(TIFF *tiff, struct layout *layout, struct error *error) {
    int count = layout->samples_per_pixel = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
    layout->planar = short_field(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    layout->photometric = short_field(tiff, TIFFTAG_PHOTOMETRIC,
                                      count >= 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISWHITE);
    if (layout->photometric == PHOTOMETRIC_YCBCR && count == 1)
        layout->photometric = PHOTOMETRIC_MINISBLACK;
    if (layout->photometric == PHOTOMETRIC_YCBCR && !layout->planar &&
        short_field(tiff, TIFFTAG_COMPRESSION, 0) == COMPRESSION_JPEG &&
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB))
        layout->photometric = PHOTOMETRIC_RGB;

    int colors = color_count(tiff, layout->photometric);
    /* Past alpha, a gray image's further samples are bands, and no one of them is the picture. */
    if (!colors || count < colors || count > (colors == 1 ? 2 : 6))
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the TIFF has %d samples a pixel with photometric interpretation %u, which is "
                    "not gray, RGB, palette, CMYK or YCbCr; convert it, or send it as a .npy array",
                    count, layout->photometric);
    uint16_t extra_count;
    uint16_t *extras;
    bool is_light =
        layout->photometric == PHOTOMETRIC_RGB || layout->photometric == PHOTOMETRIC_MINISBLACK;
    layout->premultiplied = is_light && count > colors &&
                            TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras) &&
                            extra_count && extras[0] == EXTRASAMPLE_ASSOCALPHA;
    layout->channels = colors + layout->premultiplied;
    return ST_OK;
}

static enum status read_sample_kind(TIFF *tiff, struct layout *layout, struct error *error) {
    uint16_t compression = short_field(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE);
    if (!TIFFIsCODECConfigured(compression))
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the TIFF has compression %u, which the server's libtiff lacks; save it with "
                    "LZW or Deflate",
                    compression);
    uint16_t format = short_field(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    layout->samples =
        (struct tiff_samples){.bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE, 1),
                              .format = format == SAMPLEFORMAT_VOID ? SAMPLEFORMAT_UINT : format,
                              .are_indices = layout->photometric == PHOTOMETRIC_PALETTE,
                              .inverted = layout->photometric == PHOTOMETRIC_MINISWHITE ||
                                          layout->photometric == PHOTOMETRIC_SEPARATED};
    if (tiff_samples_supported(&layout->samples) &&
        (layout->photometric != PHOTOMETRIC_YCBCR || layout->samples.bits == 8))
        return ST_OK;
    return FAIL(error, ST_UNSUPPORTED_FORMAT,
                "the TIFF has %u-bit samples of format %u, which its colour model does not "
                "support; save it as gray or RGB of 8 or 16 bits, or of floats",
                layout->samples.bits, format);
}

/* One tile or strip of one plane, with its top left corner at x and y. */
struct block {
    uint8_t *data;
    size_t row_bytes;
    uint32_t x, y;
    int plane;
};

static void convert_block(const struct layout *layout, const struct block *block,
                          const struct tensor *image) {
    size_t columns = smaller(layout->block_width, layout->width - block->x);
    size_t rows = smaller(layout->block_height, layout->height - block->y);
    size_t channels = layout->channels;
    for (size_t y = 0; y < rows; y++) {
        const uint8_t *row = block->data + y * block->row_bytes;
        size_t first = ((block->y + y) * layout->width + block->x) * channels;
        if (layout->planar)
            tiff_samples_convert(&layout->samples, row, (struct lane){0, 1}, image,
                                 (struct lane){first + block->plane, channels}, columns);
        else if (layout->samples_per_pixel == channels)
            tiff_samples_convert(&layout->samples, row, (struct lane){0, 1}, image,
                                 (struct lane){first, 1}, columns * channels);
        else
            for (size_t c = 0; c < channels; c++)
                tiff_samples_convert(&layout->samples, row,
                                     (struct lane){c, layout->samples_per_pixel}, image,
                                     (struct lane){first + c, channels}, columns);
    }
}

static enum status read_block(const struct tiff_file *file, const struct layout *layout,
                              const struct block *block, struct error *error) {
    TIFF *tiff = file->tiff;
    bool tiled = TIFFIsTiled(tiff);
    uint32_t rows = smaller(layout->block_height, tiled ? UINT32_MAX : layout->height - block->y);
    tmsize_t bytes = (tmsize_t)(rows * block->row_bytes);
    memset(block->data, 0, bytes); /* Whatever a codec leaves alone must not be another's pixels. */
    tmsize_t read =
        tiled
            ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, block->x, block->y, 0, block->plane),
                                  block->data, bytes)
            : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, block->y, block->plane),
                                   block->data, bytes);
    return tiff_file_check(file, read == bytes, error);
}

static enum status read_plane(const struct tiff_file *file, const struct layout *layout,
                              struct block block, const struct tensor *image, struct error *error) {
    for (uint64_t y = 0; y < layout->height; y += layout->block_height)
        for (uint64_t x = 0; x < layout->width; x += layout->block_width) {
            block.x = (uint32_t)x;
            block.y = (uint32_t)y;
            TRY(read_block(file, layout, &block, error));
            convert_block(layout, &block, image);
        }
    return ST_OK;
}

static enum status read_planes(const struct tiff_file *file, const struct layout *layout,
                               struct tensor *image, struct error *error) {
    *image = image_layout(tiff_samples_dtype(&layout->samples), layout->width, layout->height,
                          layout->channels);
    TRY(decoder_allocate(file->request, image, error));
    size_t samples = (size_t)layout->block_width * (layout->planar ? 1 : layout->samples_per_pixel);
    struct block block = {.row_bytes = (samples * layout->samples.bits + 7) / 8};
    struct allocator *allocator = file->request->allocator;
    block.data = allocator->allocate(allocator, block.row_bytes * layout->block_height);
    enum status status = block.data ? ST_OK : FAIL_MEMORY(error);
    for (; status == ST_OK && block.plane < (layout->planar ? layout->channels : 1); block.plane++)
        status = read_plane(file, layout, block, image, error);
    allocator->release(allocator, block.data);
    return status;
}

/* Only the RGBA interface undoes subsampling. Asked for the stored orientation, it flips nothing.
 */
static enum status read_ycbcr(const struct tiff_file *file, const struct layout *layout,
                              struct decoded_image *decoded, struct error *error) {
    struct tensor *image = &decoded->image;
    *image = image_layout(DT_UINT8, layout->width, layout->height, 4);
    TRY(decoder_allocate(file->request, image, error));
    /* libtiff keeps one strip or tile, which may be the whole image. */
    TRY(decoder_reserve(file->request, (uint64_t)3 * layout->block_width * layout->block_height,
                        error));
    memset(image->data, 0, tensor_bytes(image));
    bool read = TIFFReadRGBAImageOriented(file->tiff, layout->width, layout->height, image->data,
                                          decoded->orientation, true);
    TRY(tiff_file_check(file, read, error));
    uint8_t *rgb = image->data;
    for (size_t i = 0; i < (size_t)layout->width * layout->height; i++) {
        uint32_t pixel = ((const uint32_t *)image->data)[i];
        for (size_t c = 0; c < 3; c++) rgb[3 * i + c] = (uint8_t)(pixel >> 8 * c);
    }
    image->shape[2] = 3;
    return ST_OK;
}

static enum status apply_color_map(const struct tiff_file *file, const struct layout *layout,
                                   struct tensor *image, struct error *error) {
    uint16_t *map[3];
    if (!TIFFGetField(file->tiff, TIFFTAG_COLORMAP, &map[0], &map[1], &map[2]))
        return FAIL_DAMAGED(error, "TIFF", "its palette is missing");
    struct palette palette = {0};
    for (int i = 0; i < 1 << layout->samples.bits; i++)
        for (int c = 0; c < 3; c++) palette.colors[i][c] = map[c][i] >> 8;
    return apply_palette(image, &palette, file->request->allocator, error);
}

static enum status read_page(const struct tiff_file *file, struct decoded_image *decoded,
                             struct error *error) {
    struct layout layout = {0};
    TRY(read_geometry(file->tiff, &layout, file->request->max_pixels, error));
    TRY(read_colors(file->tiff, &layout, error));
    TRY(read_sample_kind(file->tiff, &layout, error));
    int orientation = short_field(file->tiff, TIFFTAG_ORIENTATION, 1);
    if (orientation >= 1 && orientation <= 8) decoded->orientation = orientation;
    if (layout.photometric == PHOTOMETRIC_YCBCR) return read_ycbcr(file, &layout, decoded, error);

    TRY(read_planes(file, &layout, &decoded->image, error));
    if (layout.photometric == PHOTOMETRIC_SEPARATED) mix_inks(&decoded->image);
    if (layout.premultiplied) divide_by_alpha(&decoded->image, CLEAR_IS_BLACK);
    return layout.samples.are_indices ? apply_color_map(file, &layout, &decoded->image, error)
                                      : ST_OK;
}

static enum status decode_tiff(const struct decode_request *request, struct decoded_image *decoded,
                               struct error *error) {
    struct tiff_file file;
    TRY(tiff_file_open(&file, request, error));
    enum status status = read_page(&file, decoded, error);
    TIFFClose(file.tiff);
    return status;
}

EXPORT_DECODER(decode_tiff);
