/* The first page of a TIFF. Strips and tiles are read as they are stored, because libtiff's RGBA
 * interface reduces samples to 8 bits and refuses floats. */
#include "proto/image/bands.h"
#include "proto/image/codecs/tiff_file.h"
#include "proto/image/codecs/tiff_names.h"
#include "proto/image/codecs/tiff_samples.h"
#include "proto/image/decoder.h"
#include "proto/image/exif.h"
#include "proto/image/other_formats.h"

#include <string.h>

/* Tiles may cover 4 times the image, and this many pixels more. */
enum { SPARE_TILE_PIXELS = 4096 * 4096 };
/* A strip with more is read row by row, which is slower but can be stopped. */
enum { LARGE_STRIP_BYTES = 16 << 20 };

struct layout {
    uint32_t width, height;
    uint32_t block_width, block_height; /* of a tile or a strip */
    uint16_t photometric, samples_per_pixel, compression;
    bool planar, premultiplied, by_rows;
    bool as_stored; /* The model takes its bands. */
    int channels;   /* the samples of a pixel that are used */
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

static enum status read_colors(const struct tiff_file *file, struct layout *layout,
                               struct error *error) {
    TIFF *tiff = file->tiff;
    layout->compression = short_field(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE);
    int count = layout->samples_per_pixel = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
    layout->planar = short_field(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    layout->photometric = short_field(tiff, TIFFTAG_PHOTOMETRIC,
                                      count >= 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISWHITE);
    if (layout->photometric == PHOTOMETRIC_YCBCR && count == 1)
        layout->photometric = PHOTOMETRIC_MINISBLACK;
    if (layout->photometric == PHOTOMETRIC_YCBCR && !layout->planar &&
        layout->compression == COMPRESSION_JPEG &&
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB))
        layout->photometric = PHOTOMETRIC_RGB;

    int colors = color_count(tiff, layout->photometric);
    if (!colors)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the TIFF has photometric interpretation %u (%s), which is not gray, RGB, "
                    "palette, CMYK or YCbCr; convert it, or send it as a .npy array",
                    layout->photometric, tiff_photometric_name(layout->photometric));
    if (count < colors) return FAIL_DAMAGED(error, "TIFF", "it has fewer samples than colours");
    uint16_t extra_count = 0;
    uint16_t *extras;
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    int extra = count > colors && extra_count ? extras[0] : EXTRASAMPLE_UNSPECIFIED;
    bool is_coded =
        layout->photometric == PHOTOMETRIC_PALETTE || layout->photometric == PHOTOMETRIC_YCBCR;
    /* But for alpha, a gray image's further samples are bands, and no one of them is the picture.
     */
    bool is_picture = colors > 1 || count == 1 || (count == 2 && extra != EXTRASAMPLE_UNSPECIFIED);
    if (!is_coded)
        TRY(bands_choose(file->request, "TIFF", count, is_picture, &layout->as_stored, error));
    bool is_light =
        layout->photometric == PHOTOMETRIC_RGB || layout->photometric == PHOTOMETRIC_MINISBLACK;
    layout->premultiplied = is_light && !layout->as_stored && extra == EXTRASAMPLE_ASSOCALPHA;
    layout->channels = layout->as_stored ? count : colors + layout->premultiplied;
    return ST_OK;
}

static enum status read_sample_kind(TIFF *tiff, struct layout *layout, struct error *error) {
    if (!TIFFIsCODECConfigured(layout->compression))
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the TIFF has compression %u (%s), which the server's libtiff lacks; save it "
                    "with LZW or Deflate",
                    layout->compression, tiff_compression_name(layout->compression));
    uint16_t format = short_field(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    layout->samples = (struct tiff_samples){
        .bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE, 1),
        .format = format == SAMPLEFORMAT_VOID ? SAMPLEFORMAT_UINT : format,
        .are_indices = layout->photometric == PHOTOMETRIC_PALETTE,
        .inverted = !layout->as_stored && (layout->photometric == PHOTOMETRIC_MINISWHITE ||
                                           layout->photometric == PHOTOMETRIC_SEPARATED)};
    bool needs_bytes =
        layout->photometric == PHOTOMETRIC_YCBCR || layout->compression == COMPRESSION_JPEG;
    if (tiff_samples_supported(&layout->samples) && (!needs_bytes || layout->samples.bits == 8))
        return ST_OK;
    return FAIL(
        error, ST_UNSUPPORTED_FORMAT,
        "the TIFF has %u-bit %s samples, which are not read with its colours and "
        "compression; save it as gray or RGB of 8 or 16 bits, or of floats, with LZW or Deflate",
        layout->samples.bits, tiff_sample_format_name(layout->samples.format));
}

static size_t row_bytes(const struct layout *layout) {
    size_t samples = (size_t)layout->block_width * (layout->planar ? 1 : layout->samples_per_pixel);
    return (samples * layout->samples.bits + 7) / 8;
}

/* Before any is decoded. The samples that are dropped are decoded too. */
static enum status check_blocks(const struct tiff_file *file, struct layout *layout,
                                struct error *error) {
    enum { MAX_DROPPED_SAMPLES = 16 };
    if (layout->samples_per_pixel > layout->channels + MAX_DROPPED_SAMPLES)
        return FAIL(
            error, ST_UNSUPPORTED_FORMAT,
            "the TIFF has %u samples a pixel; send just the bands that the model should see",
            layout->samples_per_pixel);
    uint64_t block_bytes = row_bytes(layout) * layout->block_height;
    TRY(tiff_file_check_blocks(file, block_bytes, error));
    switch (layout->compression) {
    case COMPRESSION_LERC:
    case COMPRESSION_WEBP:
    case COMPRESSION_PIXARLOG:
    case COMPRESSION_OJPEG:
    case COMPRESSION_JBIG: /* These decode the whole block into memory of their own, */
        return decoder_reserve(file->request, 3 * block_bytes, error);
    case COMPRESSION_LZMA:
    case COMPRESSION_ZSTD: /* and these may keep it all as their dictionary. */
        TRY(decoder_reserve(file->request, block_bytes, error));
        break;
    default: break;
    }
    layout->by_rows = !TIFFIsTiled(file->tiff) && block_bytes > LARGE_STRIP_BYTES &&
                      layout->photometric != PHOTOMETRIC_YCBCR;
    if (layout->by_rows) layout->block_height = 1;
    return ST_OK;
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
    if (layout->by_rows)
        return tiff_file_check(file,
                               TIFFScanlineSize(tiff) == bytes &&
                                   TIFFReadScanline(tiff, block->data, block->y, block->plane) == 1,
                               error);
    uint32_t index = tiled ? TIFFComputeTile(tiff, block->x, block->y, 0, block->plane)
                           : TIFFComputeStrip(tiff, block->y, block->plane);
    if (tiled && !TIFFGetStrileOffset(tiff, index) && !TIFFGetStrileByteCount(tiff, index))
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the TIFF is sparse, as some of its tiles are not in the file; save it whole");
    tmsize_t read = tiled ? TIFFReadEncodedTile(tiff, index, block->data, bytes)
                          : TIFFReadEncodedStrip(tiff, index, block->data, bytes);
    return tiff_file_check(file, read == bytes, error);
}

static enum status read_plane(const struct tiff_file *file, const struct layout *layout,
                              struct block block, const struct tensor *image, struct error *error) {
    for (uint64_t y = 0; y < layout->height; y += layout->block_height)
        for (uint64_t x = 0; x < layout->width; x += layout->block_width) {
            block.x = (uint32_t)x;
            block.y = (uint32_t)y;
            TRY(decoder_progress(file->request, error));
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
    struct block block = {.row_bytes = row_bytes(layout)};
    struct allocator *allocator = file->request->allocator;
    block.data = allocator->allocate(allocator, block.row_bytes * layout->block_height);
    enum status status = block.data ? ST_OK : FAIL_MEMORY(error);
    for (; status == ST_OK && block.plane < (layout->planar ? layout->channels : 1); block.plane++)
        status = read_plane(file, layout, block, image, error);
    allocator->release(allocator, block.data);
    return status;
}

/* In bands of whole strips or tiles. */
static enum status read_rgba(const struct tiff_file *file, const struct layout *layout,
                             TIFFRGBAImage *reader, uint32_t *pixels, struct error *error) {
    for (uint64_t y = 0; y < layout->height; y += layout->block_height) {
        TRY(decoder_progress(file->request, error));
        uint32_t rows = smaller(layout->block_height, layout->height - y);
        uint32_t *band = pixels + y * layout->width;
        memset(band, 0, sizeof *band * rows * layout->width);
        reader->row_offset = (int)y;
        TRY(tiff_file_check(file, TIFFRGBAImageGet(reader, band, layout->width, rows), error));
    }
    return ST_OK;
}

/* Only the RGBA interface undoes subsampling. */
static enum status read_ycbcr(const struct tiff_file *file, const struct layout *layout,
                              struct tensor *image, struct error *error) {
    *image = image_layout(DT_UINT8, layout->width, layout->height, 4);
    TRY(decoder_allocate(file->request, image, error));
    /* libtiff keeps one strip or tile, which may be the whole image. */
    TRY(decoder_reserve(file->request, (uint64_t)3 * layout->block_width * layout->block_height,
                        error));
    TIFFRGBAImage reader;
    char cause[1024];
    if (!TIFFRGBAImageBegin(&reader, file->tiff, true, cause))
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the TIFF has a kind of YCbCr that is not read (%.200s); save it as RGB",
                    cause);
    reader.req_orientation = reader.orientation; /* so that it flips nothing */
    enum status status = read_rgba(file, layout, &reader, image->data, error);
    TIFFRGBAImageEnd(&reader);
    TRY(status);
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

/* As in Pillow, XMP counts only where there is no tag. */
static int read_orientation(TIFF *tiff) {
    uint16_t orientation;
    if (TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation))
        return orientation >= 1 && orientation <= 8 ? orientation : 1;
    uint32_t size;
    const uint8_t *xmp;
    return TIFFGetField(tiff, TIFFTAG_XMLPACKET, &size, &xmp) ? xmp_orientation(xmp, size) : 1;
}

static enum status read_page(const struct tiff_file *file, struct decoded_image *decoded,
                             struct error *error) {
    struct layout layout = {0};
    TRY(read_geometry(file->tiff, &layout, file->request->max_pixels, error));
    TRY(read_colors(file, &layout, error));
    TRY(read_sample_kind(file->tiff, &layout, error));
    TRY(check_blocks(file, &layout, error));
    decoded->orientation = read_orientation(file->tiff);
    if (layout.photometric == PHOTOMETRIC_YCBCR)
        return read_ycbcr(file, &layout, &decoded->image, error);

    TRY(read_planes(file, &layout, &decoded->image, error));
    if (layout.photometric == PHOTOMETRIC_SEPARATED && !layout.as_stored) mix_inks(&decoded->image);
    if (layout.premultiplied) divide_by_alpha(&decoded->image, CLEAR_IS_BLACK);
    return layout.samples.are_indices ? apply_color_map(file, &layout, &decoded->image, error)
                                      : ST_OK;
}

static enum status decode_tiff(const struct decode_request *request, struct decoded_image *decoded,
                               struct error *error) {
    struct tiff_file file;
    struct tiff_pages pages = request->page.offset ? (struct tiff_pages){false, 1, request->page}
                                                   : tiff_find_pages(request->data, request->size);
    if (pages.is_raw) return other_format_refuse(raw_tiff_format, error);
    decoded->frames = pages.count;
    TRY(tiff_file_open(&file, request, pages.first, error));
    enum status status = read_page(&file, decoded, error);
    TIFFClose(file.tiff);
    return status;
}

EXPORT_DECODER(decode_tiff);
