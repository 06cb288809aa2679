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
    uint32_t width, height;
    int channels;
    double scale; /* a PFM's, and otherwise 0 */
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

static enum status read_row(struct pnm *pnm, const struct tensor *image, size_t first, size_t count,
                            struct error *error) {
    if (!pnm->plain && pnm->bitmap) {
        for (size_t x = 0; x < count; x++)
            ((uint8_t *)image->data)[first + x] = packed_sample(pnm->at, x, 1) ? 0 : 255;
        pnm->at += (count + 7) / 8;
        return ST_OK;
    }
    for (size_t i = first; i < first + count; i++) {
        uint32_t sample;
        TRY(read_sample(pnm, &sample, error));
        store_scaled(image, i, sample, pnm->white);
    }
    return ST_OK;
}

static enum status read_samples(const struct decode_request *request, struct pnm *pnm,
                                const struct tensor *image, struct error *error) {
    size_t count = tensor_count(image);
    size_t row_samples = count / image_height(image);
    if (!pnm->plain && pnm->white == 255) {
        memcpy(image->data, pnm->at, count);
        return ST_OK;
    }
    for (size_t first = 0; first < count; first += row_samples) {
        TRY(decoder_progress(request, error));
        TRY(read_row(pnm, image, first, row_samples, error));
    }
    return ST_OK;
}

/* Exact for the binary kinds. */
static size_t least_row_bytes(const struct pnm *pnm) {
    size_t samples = (size_t)pnm->width * pnm->channels;
    if (pnm->scale != 0) return samples * sizeof(float);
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

static bool is_float_kind(uint8_t kind) {
    return kind == 'f' || kind == 'F';
}

bool pnm_recognise(const uint8_t *data, size_t size) {
    if (size <= 2 || data[0] != 'P') return false;
    if (data[1] == '7') return data[2] == '\n'; /* PAM, which is known only to be named */
    return ((data[1] >= '1' && data[1] <= '6') || is_float_kind(data[1])) &&
           (is_space(data[2]) || data[2] == '#');
}

static enum status read_header(struct pnm *pnm, const uint8_t *data, size_t size,
                               struct error *error) {
    int kind = data[1] - '1';
    bool is_float = is_float_kind(data[1]);
    *pnm = (struct pnm){data + 2,          data + size,
                        .plain = kind < 3, .bitmap = data[1] == '1' || data[1] == '4',
                        .white = 1,        .channels = strchr("36F", data[1]) ? 3 : 1};
    if (data[1] == '7')
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the file is a PAM, which is not supported; send a PPM, a PGM or a PNG");
    TRY(read_number(pnm, &pnm->width, error));
    TRY(read_number(pnm, &pnm->height, error));
    if (is_float) return read_scale(pnm, &pnm->scale, error);
    if (!pnm->bitmap) TRY(read_number(pnm, &pnm->white, error));
    if (pnm->white > 0 && pnm->white <= UINT16_MAX) return ST_OK;
    return FAIL_DAMAGED(error, "PNM", "its maximum is not from 1 to 65535");
}

uint64_t pnm_measure(const uint8_t *data, size_t size) {
    struct pnm pnm;
    struct error error;
    if (read_header(&pnm, data, size, &error) != ST_OK || pnm.plain || pnm.at == pnm.end ||
        (uint64_t)pnm.width * pnm.height > INT32_MAX)
        return 0;
    return pnm.at - data + least_row_bytes(&pnm) * pnm.height;
}

enum status decode_pnm(const struct decode_request *request, struct decoded_image *decoded,
                       struct error *error) {
    struct pnm pnm;
    struct tensor *image = &decoded->image;
    TRY(read_header(&pnm, request->data, request->size, error));
    TRY(image_check_size(pnm.width, pnm.height, request->max_pixels, error));
    bool is_float = pnm.scale != 0;
    if (least_row_bytes(&pnm) * pnm.height > (size_t)(pnm.end - pnm.at))
        return is_float ? FAIL_CUT_SHORT(error, "PFM") : FAIL_CUT_SHORT(error, "PNM");
    *image = image_layout(is_float || pnm.white > 255 ? DT_FLOAT32 : DT_UINT8, pnm.width,
                          pnm.height, pnm.channels);
    TRY(decoder_allocate(request, image, error));
    if (is_float) {
        read_floats(pnm.at, pnm.scale > 0, image);
        return ST_OK;
    }
    TRY(read_samples(request, &pnm, image, error));
    if (!pnm.plain || skip_blanks(&pnm, &(struct error){0}) != ST_OK ||
        !pnm_recognise(pnm.at, pnm.end - pnm.at))
        return ST_OK;
    return FAIL(error, ST_BAD_IMAGE,
                "another image follows this plain PNM, whose format allows only one; send binary "
                "ones, or a tar of them");
}
