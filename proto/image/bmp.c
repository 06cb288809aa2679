/* BMP. Read here because stb_image, the distribution's choice, lacks run lengths and fills in what
 * a short file leaves out. */
#include "proto/core/byte_order.h"
#include "proto/image/decoder.h"

#include <string.h>

enum { FILE_HEADER_BYTES = 14, CORE_HEADER_BYTES = 12, INFO_HEADER_BYTES = 40, MASKS_AT = 54 };
enum {
    PLAIN = 0,
    RLE8 = 1,
    RLE4 = 2,
    BITFIELDS = 3,
    HOLDS_JPEG = 4,
    HOLDS_PNG = 5,
    ALPHA_BITFIELDS = 6
};
enum { SHORT_OS2_HEADER_BYTES = 16, OS2_HEADER_BYTES = 64 };
enum { END_OF_ROW, END_OF_IMAGE, JUMP };

struct bmp {
    int64_t width, height;
    bool top_down;
    uint32_t bits, compression;
    uint32_t shifts[3], whites[3]; /* of red, green and blue, where there is no palette */
    struct palette palette;
    const uint8_t *pixels, *end;
};

static bool is_run_length(const struct bmp *bmp) {
    return bmp->compression == RLE8 || bmp->compression == RLE4;
}

static bool has_masks(const struct bmp *bmp) {
    return bmp->compression == BITFIELDS || bmp->compression == ALPHA_BITFIELDS;
}

static bool is_known_kind(const struct bmp *bmp) {
    uint32_t bits = bmp->bits;
    if (is_run_length(bmp)) return bits == (bmp->compression == RLE8 ? 8 : 4);
    if (bits == 16 || bits == 24 || bits == 32) return bmp->compression == PLAIN || has_masks(bmp);
    return bmp->compression == PLAIN && (bits == 1 || bits == 2 || bits == 4 || bits == 8);
}

/* OS/2 gives two compressions other meanings. */
static const char *name_kind(const struct bmp *bmp, size_t header_bytes) {
    if (header_bytes == OS2_HEADER_BYTES && bmp->compression == 3)
        return " (OS/2's Huffman coding)";
    if (header_bytes == OS2_HEADER_BYTES && bmp->compression == 4) return " (OS/2's 24-bit runs)";
    if (bmp->compression == HOLDS_JPEG) return " (it holds a JPEG)";
    return bmp->compression == HOLDS_PNG ? " (it holds a PNG)" : "";
}

static enum status read_masks(struct bmp *bmp, const uint8_t *data, struct error *error) {
    if (has_masks(bmp) && bmp->pixels - data < MASKS_AT + 12)
        return FAIL_DAMAGED(error, "BMP", "its colour masks are missing");
    for (size_t c = 0; c < 3; c++) {
        uint32_t mask = has_masks(bmp)    ? little_endian(data + MASKS_AT + 4 * c, 4)
                        : bmp->bits == 16 ? 0x7C00U >> 5 * c
                                          : 0xFF0000U >> 8 * c;
        if (!mask) return FAIL_DAMAGED(error, "BMP", "a colour mask is empty");
        bmp->shifts[c] = __builtin_ctz(mask);
        bmp->whites[c] = mask >> bmp->shifts[c];
    }
    return ST_OK;
}

static enum status read_palette(struct bmp *bmp, const uint8_t *at, size_t count,
                                size_t entry_bytes, struct error *error) {
    if (count == 0 || count > 1U << bmp->bits) count = 1U << bmp->bits;
    if (count * entry_bytes > (size_t)(bmp->end - at)) return FAIL_CUT_SHORT(error, "BMP");
    /* Some writers leave the palette out of the pixels' offset. */
    if (bmp->pixels == at) bmp->pixels += count * entry_bytes;
    for (size_t i = 0; i < count; i++, at += entry_bytes)
        for (int c = 0; c < 3; c++) bmp->palette.colors[i][c] = at[2 - c];
    return ST_OK;
}

static struct bmp read_layout(const uint8_t *data) {
    bool core = little_endian(data + 14, 4) == CORE_HEADER_BYTES;
    int64_t height = (int32_t)(core ? little_endian(data + 20, 2) : little_endian(data + 22, 4));
    return (struct bmp){.width = (int64_t)little_endian(data + 18, core ? 2 : 4),
                        .height = height < 0 ? -height : height,
                        .top_down = height < 0,
                        .bits = little_endian(data + (core ? 24 : 28), 2),
                        .compression = core ? PLAIN : little_endian(data + 30, 4)};
}

static enum status read_header(struct bmp *bmp, const uint8_t *data, size_t size,
                               struct error *error) {
    if (size < FILE_HEADER_BYTES + CORE_HEADER_BYTES) return FAIL_CUT_SHORT(error, "BMP");
    size_t offset = little_endian(data + 10, 4);
    size_t header_bytes = little_endian(data + 14, 4);
    bool core = header_bytes == CORE_HEADER_BYTES;
    if (header_bytes >= SHORT_OS2_HEADER_BYTES && header_bytes < INFO_HEADER_BYTES &&
        header_bytes % 4 == 0)
        return FAIL(
            error, ST_UNSUPPORTED_FORMAT,
            "the BMP has one of OS/2's short headers, which is not supported; save it as a PNG");
    if ((!core && header_bytes < INFO_HEADER_BYTES) || offset < FILE_HEADER_BYTES + header_bytes)
        return FAIL_DAMAGED(error, "BMP", "its header has an impossible size");
    if (offset > size) return FAIL_CUT_SHORT(error, "BMP");

    *bmp = read_layout(data);
    bmp->pixels = data + offset;
    bmp->end = data + size;
    if (!is_known_kind(bmp))
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the BMP has %u bits a pixel with compression %u%s, which is not supported; "
                    "save it as a PNG",
                    bmp->bits, bmp->compression, name_kind(bmp, header_bytes));
    if (bmp->bits > 8) return read_masks(bmp, data, error);
    return read_palette(bmp, data + FILE_HEADER_BYTES + header_bytes,
                        core ? 0 : little_endian(data + 46, 4), core ? 3 : 4, error);
}

/* The index in the image of the first pixel of the file's row. */
static size_t row_start(const struct bmp *bmp, int64_t row) {
    return (bmp->top_down ? row : bmp->height - 1 - row) * bmp->width;
}

static void read_colors(const struct bmp *bmp, const uint8_t *row, const struct tensor *image,
                        size_t first) {
    size_t step = bmp->bits / 8;
    size_t width = bmp->width;
    if (step >= 3 && !has_masks(bmp)) {
        uint8_t *rgb = (uint8_t *)image->data + 3 * first;
        for (size_t x = 0; x < width; x++)
            for (size_t c = 0; c < 3; c++) rgb[3 * x + c] = row[step * x + 2 - c];
        return;
    }
    for (size_t x = 0; x < width; x++) {
        uint32_t pixel = little_endian(row + step * x, step);
        for (size_t c = 0; c < 3; c++)
            store_scaled(image, 3 * (first + x) + c, pixel >> bmp->shifts[c] & bmp->whites[c],
                         bmp->whites[c]);
    }
}

static size_t row_bytes(const struct bmp *bmp) {
    return (bmp->width * bmp->bits + 31) / 32 * 4;
}

static enum status read_rows(const struct decode_request *request, const struct bmp *bmp,
                             const struct tensor *image, struct error *error) {
    for (int64_t y = 0; y < bmp->height; y++) {
        TRY(decoder_progress(request, error));
        const uint8_t *row = bmp->pixels + y * row_bytes(bmp);
        size_t first = row_start(bmp, y);
        if (bmp->bits > 8)
            read_colors(bmp, row, image, first);
        else
            for (int64_t x = 0; x < bmp->width; x++)
                ((uint8_t *)image->data)[first + x] = (uint8_t)packed_sample(row, x, bmp->bits);
    }
    return ST_OK;
}

/* A run repeats the samples of one byte, or lists its own. */
static void paint_run(const struct bmp *bmp, const uint8_t *from, bool repeats, uint8_t *to,
                      int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = (uint8_t)packed_sample(from, repeats ? i % (8 / bmp->bits) : i, bmp->bits);
}

/* The format lets runs skip pixels, and reach into a row's padding. Without indices, it only counts
 * the pixels that they paint. */
static enum status read_runs(const struct decode_request *request, const struct bmp *bmp,
                             uint8_t *indices, uint64_t *painted, struct error *error) {
    const uint8_t *at = bmp->pixels;
    int64_t x = 0;
    int64_t y = 0;
    *painted = 0;
    while (y < bmp->height - 1 || (y < bmp->height && x < bmp->width)) {
        if (bmp->end - at < 2) return FAIL_CUT_SHORT(error, "BMP");
        unsigned repeats = at[0];
        unsigned code = at[1];
        at += 2;
        ptrdiff_t operand_bytes = repeats || code < JUMP ? 0
                                  : code == JUMP         ? 2
                                                         : (code * bmp->bits + 7) / 8;
        if (bmp->end - at < operand_bytes) return FAIL_CUT_SHORT(error, "BMP");
        if (repeats || code > JUMP) {
            int64_t count = repeats ? repeats : code;
            if (count > bmp->width - x) count = x < bmp->width ? bmp->width - x : 0;
            if (indices && count)
                paint_run(bmp, repeats ? at - 1 : at, repeats, indices + row_start(bmp, y) + x,
                          count);
            x += count;
            *painted += count;
        } else if (code == END_OF_IMAGE) {
            return FAIL_DAMAGED(error, "BMP", "its runs end before its last pixel");
        } else {
            TRY(decoder_progress(request, error));
            x = code == END_OF_ROW ? 0 : x + at[0];
            y += code == END_OF_ROW ? 1 : at[1];
        }
        at += operand_bytes;
        if (operand_bytes % 2 && at < bmp->end) at++;
    }
    return ST_OK;
}

static enum status decode_runs(const struct decode_request *request, const struct bmp *bmp,
                               struct tensor *image, struct error *error) {
    uint64_t painted;
    TRY(read_runs(request, bmp, NULL, &painted, error));
    TRY(decoder_check_painted(request, image, painted, error));
    TRY(decoder_allocate(request, image, error));
    memset(image->data, 0, tensor_bytes(image)); /* What is skipped takes the first colour. */
    return read_runs(request, bmp, image->data, &painted, error);
}

static enum status decode_rows(const struct decode_request *request, const struct bmp *bmp,
                               struct tensor *image, struct error *error) {
    /* Some writers leave out the last row's padding. */
    size_t padding = row_bytes(bmp) - (bmp->width * bmp->bits + 7) / 8;
    if (row_bytes(bmp) * bmp->height > (size_t)(bmp->end - bmp->pixels) + padding)
        return FAIL_CUT_SHORT(error, "BMP");
    TRY(decoder_allocate(request, image, error));
    return read_rows(request, bmp, image, error);
}

/* Writers get the file's size wrong, so it counts only where the layout does not give it. */
uint64_t bmp_measure(const uint8_t *data, size_t size) {
    if (size < FILE_HEADER_BYTES + 20) return 0;
    struct bmp bmp = read_layout(data);
    size_t header_bytes = little_endian(data + 14, 4);
    uint64_t offset = little_endian(data + 10, 4);
    if (header_bytes < CORE_HEADER_BYTES || header_bytes > UINT8_MAX ||
        offset < FILE_HEADER_BYTES + header_bytes || !is_known_kind(&bmp) ||
        (uint64_t)bmp.width * bmp.height > INT32_MAX)
        return 0;
    uint64_t stated = little_endian(data + 2, 4);
    uint64_t least = offset + (is_run_length(&bmp) ? 0 : row_bytes(&bmp) * bmp.height);
    /* A colour profile may follow the pixels. */
    bool is_believed = is_run_length(&bmp) || header_bytes > INFO_HEADER_BYTES;
    return is_believed && stated > least ? stated : least;
}

enum status decode_bmp(const struct decode_request *request, struct decoded_image *decoded,
                       struct error *error) {
    struct bmp bmp;
    TRY(read_header(&bmp, request->data, request->size, error));
    TRY(image_check_size(bmp.width, bmp.height, request->max_pixels, error));

    struct tensor *image = &decoded->image;
    bool deep = (bmp.whites[0] | bmp.whites[1] | bmp.whites[2]) > 255;
    *image =
        image_layout(deep ? DT_FLOAT32 : DT_UINT8, bmp.width, bmp.height, bmp.bits > 8 ? 3 : 1);
    TRY((is_run_length(&bmp) ? decode_runs : decode_rows)(request, &bmp, image, error));
    return bmp.bits > 8 ? ST_OK : apply_palette(image, &bmp.palette, request->allocator, error);
}
