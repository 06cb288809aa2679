/* Recognises a file by its bytes, since curl labels everything a form. */
#include "proto/image/decoder.h"
#include "proto/image/heif_boxes.h"
#include "proto/image/other_formats.h"

#include <stdatomic.h>

static decode_opener *open_module;
static _Thread_local bool in_module;

bool decode_is_in_module(void) {
    return in_module;
}

void decode_set_opener(decode_opener *opener) {
    open_module = opener;
}

struct codec {
    const char *format, *file, *library;
    _Atomic(const struct decoder_module *) module; /* NULL until it is opened */
};

static struct codec avif = {"AVIF", "libsaccade_avif.so", "libavif"};
static struct codec gif = {"GIF", "libsaccade_gif.so", "giflib"};
static struct codec heic = {"HEIC", "libsaccade_heic.so", "libheif"};
static struct codec jpeg2000 = {"JPEG 2000", "libsaccade_jpeg2000.so", "OpenJPEG"};
static struct codec jxl = {"JPEG XL", "libsaccade_jxl.so", "libjxl"};
static struct codec tiff = {"TIFF", "libsaccade_tiff.so", "libtiff"};
static struct codec webp = {"WebP", "libsaccade_webp.so", "libwebp"};

static enum status explain_absence(const struct codec *codec, const struct error *cause,
                                   struct error *error) {
    if (cause->status == ST_TOO_MANY_CONNECTIONS)
        return FAIL(error, ST_TOO_MANY_CONNECTIONS,
                    "the server has no file descriptor left to load its %s decoder; retry shortly",
                    codec->format);
    return FAIL(error, ST_UNSUPPORTED_FORMAT,
                "this server has no %s decoder; send a JPEG or a PNG, or build the server with %s: "
                "%s",
                codec->format, codec->library, cause->message);
}

static enum status decode_with(struct codec *codec, const struct decode_request *request,
                               struct decoded_image *decoded, struct error *error) {
    const void *module = atomic_load(&codec->module);
    if (!module) {
        struct error cause = {.message = "it opens no modules"};
        if (!open_module || open_module(codec->file, "saccade_decoder", &module, &cause) != ST_OK)
            return explain_absence(codec, &cause, error);
        atomic_store(&codec->module, module);
    }
    in_module = true;
    enum status status = ((const struct decoder_module *)module)->decode(request, decoded, error);
    in_module = false;
    return status;
}

struct format {
    struct signature_bytes signature;
    decode_fn *decode;
    struct codec *codec;
    struct other_format other; /* if it has no decoder */
};

static const struct format at_start[] = {
    {SIGNATURE(0, "\xff\xd8\xff"), .decode = decode_jpeg},
    {SIGNATURE(0, "\x89PNG"), .decode = decode_png},
    {SIGNATURE(0, "GIF8"), .codec = &gif},
    {SIGNATURE(0, "II*\0"), .codec = &tiff},
    {SIGNATURE(0, "MM\0*"), .codec = &tiff},
    {SIGNATURE(0, "II+\0"), .codec = &tiff},
    {SIGNATURE(0, "MM\0+"), .codec = &tiff},
    {SIGNATURE(0, "\xff\x0a"), .codec = &jxl},
    {SIGNATURE(0, "\xff\x4f\xff\x51"), .codec = &jpeg2000},
};

/* The formats above may have a comment or pixels at these offsets, so they are tried first. */
static const struct format further_in[] = {
    {SIGNATURE(8, "WEBP"), .codec = &webp},
    {SIGNATURE(4, "JXL "), .codec = &jxl},
    {SIGNATURE(4, "jP  "), .codec = &jpeg2000},
};

static bool is_read(struct format format) {
    return format.decode || format.codec;
}

static struct format find(const struct format *formats, int count, const uint8_t *data,
                          size_t size) {
    for (int i = 0; i < count; i++)
        if (has_signature(data, size, formats[i].signature)) return formats[i];
    return (struct format){0};
}

static struct format by_first_bytes(const uint8_t *data, size_t size) {
    if (pnm_recognise(data, size)) return (struct format){.decode = decode_pnm};
    /* Text may begin with these two letters, but has no 0 in the size of a header. */
    if (has_signature(data, size, (struct signature_bytes)SIGNATURE(0, "BM")) &&
        memchr(data, 0, size < 18 ? size : 18))
        return (struct format){.decode = decode_bmp};
    return find(at_start, LENGTH(at_start), data, size);
}

bool decode_knows_first_bytes(const uint8_t *data, size_t size) {
    return is_read(by_first_bytes(data, size));
}

static struct format recognise(const uint8_t *data, size_t size) {
    struct format refused = {.other = lookalike_format(data, size)};
    if (refused.other.name) return refused;
    struct format format = by_first_bytes(data, size);
    if (!is_read(format)) format = find(further_in, LENGTH(further_in), data, size);
    if (is_read(format)) return format;
    if (has_signature(data, size, (struct signature_bytes)SIGNATURE(4, "ftyp"))) {
        enum heif_kind kind = heif_kind_of(data, size);
        if (kind != HEIF_NOT_AN_IMAGE)
            return (struct format){.codec = kind == HEIF_AVIF ? &avif : &heic};
    }
    return (struct format){.other = other_format(data, size)};
}

static enum status decode_as(const struct format *format, struct decode_request request,
                             struct decoded_image *decoded, struct error *error) {
    size_t reserved_bytes = 0;
    request.reserved_bytes = &reserved_bytes;
    enum status status = format->decode ? format->decode(&request, decoded, error)
                                        : decode_with(format->codec, &request, decoded, error);
    if (reserved_bytes) request.allocator->unreserve(request.allocator, reserved_bytes);
    return status;
}

enum status decode_image(const struct decode_request *request, struct decoded_image *decoded,
                         struct error *error) {
    *decoded = (struct decoded_image){.orientation = 1, .frames = 1};
    struct format format = recognise(request->data, request->size);
    if (is_read(format)) return decode_as(&format, *request, decoded, error);
    return other_format_refuse(format.other, error);
}
