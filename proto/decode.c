/* Recognises a file by its bytes, since curl labels everything a form. */
#include "proto/decode.h"

#include <string.h>

#define SIGNATURE(offset, bytes) offset, bytes, sizeof(bytes) - 1

static const struct format {
    size_t offset;
    const char *signature;
    size_t length;
    const char *name;
    decode_fn *decode; /* NULL if it is listed only to be named in the refusal */
} formats[] = {
    {SIGNATURE(0, "\xff\xd8\xff"), "a JPEG", decode_jpeg},
    {SIGNATURE(0, "\x89PNG"), "a PNG", decode_png},
    {SIGNATURE(0, "GIF8"), "a GIF", NULL},
    {SIGNATURE(0, "BM"), "a BMP", NULL},
    {SIGNATURE(0, "II*\0"), "a TIFF", NULL},
    {SIGNATURE(0, "MM\0*"), "a TIFF", NULL},
    {SIGNATURE(8, "WEBP"), "a WebP", NULL},
    {SIGNATURE(4, "ftyp"), "a HEIC, AVIF or video file", NULL},
    {SIGNATURE(0, "PK\3\4"), "a zip or .npz archive", NULL},
    {SIGNATURE(0, "\x1f\x8b"), "gzip data", NULL},
    {SIGNATURE(0, "--"), "a multipart form", NULL},
    {SIGNATURE(0, "/9j/"), "base64 text", NULL},
    {SIGNATURE(0, "iVBORw0K"), "base64 text", NULL},
};

static bool looks_like_text(const uint8_t *data, size_t size) {
    for (size_t i = 0; i < size && i < 256; i++)
        if (data[i] < '\t' || (data[i] > '\r' && data[i] < ' ')) return false;
    return true;
}

enum status decode_image(const struct decode_request *request, struct decoded_image *decoded,
                         struct error *error) {
    *decoded = (struct decoded_image){.orientation = 1};
    const char *name = looks_like_text(request->data, request->size) ? "text" : "an unknown format";
    for (int i = 0; i < LENGTH(formats); i++) {
        const struct format *format = &formats[i];
        if (request->size < format->offset + format->length ||
            memcmp(request->data + format->offset, format->signature, format->length) != 0)
            continue;
        if (format->decode) return format->decode(request, decoded, error);
        name = format->name;
    }
    return FAIL(error, ST_UNSUPPORTED_FORMAT,
                "the body looks like %s; send the bytes of one JPEG, PNG or .npy file, as in "
                "curl --data-binary @photo.jpg",
                name);
}
