/* PBM, PGM and PPM, plain and binary, and PFM. Read here because libnetpbm handles errors through
 * one global jump buffer, which threads cannot share. */
#include "proto/image/decoder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct pnm {
    const uint8_t *at, *end;
    bool plain, bitmap;
    uint32_t white;
};

static bool is_space(uint8_t byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static void skip_comment(struct pnm *pnm) {
    if (pnm->at == pnm->end || *pnm->at != '#') return;
    while (pnm->at < pnm->end && *pnm->at != '\n' && *pnm->at != '\r') pnm->at++;
}

static enum status skip_blanks(struct pnm *pnm, struct error *error) {
    for (skip_comment(pnm); pnm->at < pnm->end; skip_comment(pnm)) {
        if (!is_space(*pnm->at)) return ST_OK;
        pnm->at++;
    }
    return FAIL_CUT_SHORT(error, "PNM");
}

/* Takes the one blank that follows, where there is one. */
static enum status read_number(struct pnm *pnm, uint32_t *number, struct error *error) {
    TRY(skip_blanks(pnm, error));
    uint64_t value = 0;
    for (; pnm->at < pnm->end && *pnm->at >= '0' && *pnm->at <= '9'; pnm->at++) {
        value = value * 10 + (*pnm->at - '0');
        if (value > UINT32_MAX) return FAIL_DAMAGED(error, "PNM", "a number is too large");
    }
    skip_comment(pnm);
    if (pnm->at < pnm->end && !is_space(*pnm->at++))
        return FAIL_DAMAGED(error, "PNM", "it has other text in place of a number");
    *number = (uint32_t)value;
    return ST_OK;
}

static enum status read_sample(struct pnm *pnm, uint32_t *sample, struct error *error) {
    if (!pnm->plain) {
        *sample = *pnm->at++;
        if (pnm->white > 255) *sample = *sample << 8 | *pnm->at++;
    } else if (pnm->bitmap) { /* Its digits need no blanks between them. */
        TRY(skip_blanks(pnm, error));
        *sample = (uint32_t)('1' - *pnm->at++);
    } else {
        TRY(read_number(pnm, sample, error));
    }
    if (*sample <= pnm->white) return ST_OK;
    return FAIL_DAMAGED(error, "PNM", "a sample is above the header's maximum");
}

static void read_packed_bits(const struct pnm *pnm, const struct tensor *image) {
    size_t width = image_width(image);
    uint8_t *to = image->data;
    for (int y = 0; y < image_height(image); y++)
        for (size_t x = 0; x < width; x++)
            *to++ = packed_sample(pnm->at + y * ((width + 7) / 8), x, 1) ? 0 : 255;
}

static enum status read_samples(struct pnm *pnm, const struct tensor *image, struct error *error) {
    size_t count = tensor_count(image);
    if (!pnm->plain && pnm->bitmap) {
        read_packed_bits(pnm, image);
    } else if (!pnm->plain && pnm->white == 255) {
        memcpy(image->data, pnm->at, count);
    } else {
        for (size_t i = 0; i < count; i++) {
            uint32_t sample;
            TRY(read_sample(pnm, &sample, error));
            store_scaled(image, i, sample, pnm->white);
        }
    }
    return ST_OK;
}

/* Exact for the binary kinds. */
static size_t least_row_bytes(const struct pnm *pnm, size_t samples) {
    if (pnm->plain) return samples;
    return pnm->bitmap ? (samples + 7) / 8 : samples * (pnm->white > 255 ? 2 : 1);
}

/* Its sign gives the byte order. Its size is a unit, which is ignored, as in Pillow. */
static enum status read_scale(struct pnm *pnm, double *scale, struct error *error) {
    TRY(skip_blanks(pnm, error));
    char text[64] = "";
    size_t length = 0;
    while (pnm->at < pnm->end && !is_space(*pnm->at) && length < sizeof text - 1)
        text[length++] = (char)*pnm->at++;
    if (pnm->at == pnm->end) return FAIL_CUT_SHORT(error, "PFM");
    char *rest;
    *scale = strtod(text, &rest);
    if (is_space(*pnm->at++) && rest == text + length && isfinite(*scale) && *scale != 0)
        return ST_OK;
    return FAIL_DAMAGED(error, "PFM", "its scale is 0 or is not a number");
}

/* The bottom row comes first. */
static void read_floats(const uint8_t *at, bool big_endian, const struct tensor *image) {
    size_t row_samples = (size_t)image_width(image) * image_channels(image);
    for (size_t y = image_height(image); y--;)
        for (size_t i = 0; i < row_samples; i++, at += sizeof(float)) {
            uint32_t bits;
            memcpy(&bits, at, sizeof bits);
            if (big_endian) bits = __builtin_bswap32(bits);
            memcpy((float *)image->data + y * row_samples + i, &bits, sizeof bits);
        }
}

static enum status decode_pfm(const struct decode_request *request, struct tensor *image,
                              struct error *error) {
    struct pnm pnm = {request->data + 2, request->data + request->size};
    uint32_t width;
    uint32_t height;
    double scale;
    TRY(read_number(&pnm, &width, error));
    TRY(read_number(&pnm, &height, error));
    TRY(read_scale(&pnm, &scale, error));
    TRY(image_check_size(width, height, request->max_pixels, error));
    *image = image_layout(DT_FLOAT32, width, height, request->data[1] == 'F' ? 3 : 1);
    if (tensor_bytes(image) > (size_t)(pnm.end - pnm.at)) return FAIL_CUT_SHORT(error, "PFM");
    TRY(decoder_allocate(request, image, error));
    read_floats(pnm.at, scale > 0, image);
    return ST_OK;
}

static bool is_float_kind(uint8_t kind) {
    return kind == 'f' || kind == 'F';
}

bool pnm_recognise(const uint8_t *data, size_t size) {
    return size > 2 && data[0] == 'P' &&
           ((data[1] >= '1' && data[1] <= '6') || is_float_kind(data[1])) &&
           (is_space(data[2]) || data[2] == '#');
}

enum status decode_pnm(const struct decode_request *request, struct decoded_image *decoded,
                       struct error *error) {
    if (is_float_kind(request->data[1])) return decode_pfm(request, &decoded->image, error);
    int kind = request->data[1] - '1';
    struct pnm pnm = {request->data + 2, request->data + request->size, .plain = kind < 3,
                      .bitmap = kind % 3 == 0, .white = 1};
    int channels = kind % 3 == 2 ? 3 : 1;
    uint32_t width;
    uint32_t height;
    TRY(read_number(&pnm, &width, error));
    TRY(read_number(&pnm, &height, error));
    if (!pnm.bitmap) TRY(read_number(&pnm, &pnm.white, error));
    if (pnm.white == 0 || pnm.white > UINT16_MAX)
        return FAIL_DAMAGED(error, "PNM", "its maximum is not from 1 to 65535");
    TRY(image_check_size(width, height, request->max_pixels, error));
    if (least_row_bytes(&pnm, (size_t)width * channels) * height > (size_t)(pnm.end - pnm.at))
        return FAIL_CUT_SHORT(error, "PNM");
    decoded->image = image_layout(pnm.white > 255 ? DT_FLOAT32 : DT_UINT8, width, height, channels);
    TRY(decoder_allocate(request, &decoded->image, error));
    return read_samples(&pnm, &decoded->image, error);
}
