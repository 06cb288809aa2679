/* Recognises a file by its bytes, since curl labels everything a form. */
#include "proto/archive/tar.h"
#include "proto/image/decoder.h"
#include "proto/image/heif_boxes.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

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
static struct codec tiff = {"TIFF", "libsaccade_tiff.so", "libtiff"};
static struct codec webp = {"WebP", "libsaccade_webp.so", "libwebp"};

/* dlopen tells its cause only in words. */
static enum status explain_absence(const struct codec *codec, const struct error *cause,
                                   struct error *error) {
    char words[128];
    if (strstr(cause->message, strerror_r(EMFILE, words, sizeof words)))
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

#define SIGNATURE(offset, bytes) offset, bytes, sizeof(bytes) - 1
#define COMPRESSED(tool) .name = tool " data", .remedy = "decompress it first, with " tool " -d"

static const struct format {
    size_t offset;
    const char *signature;
    size_t length;
    decode_fn *decode;
    struct codec *codec;
    const char *name;   /* of one that is listed only to be named in the refusal */
    const char *remedy; /* where the list of formats would not help */
} formats[] = {
    {SIGNATURE(0, "\xff\xd8\xff"), .decode = decode_jpeg},
    {SIGNATURE(0, "\x89PNG"), .decode = decode_png},
    {SIGNATURE(0, "GIF8"), .codec = &gif},
    {SIGNATURE(0, "II*\0"), .codec = &tiff},
    {SIGNATURE(0, "MM\0*"), .codec = &tiff},
    {SIGNATURE(0, "II+\0"), .codec = &tiff},
    {SIGNATURE(0, "MM\0+"), .codec = &tiff},
    {SIGNATURE(8, "WEBP"), .codec = &webp},
    {SIGNATURE(0, "\xff\x0a"), .name = "a JPEG XL"},
    {SIGNATURE(4, "JXL "), .name = "a JPEG XL"},
    {SIGNATURE(0, "\xff\x4f\xff\x51"), .name = "a JPEG 2000"},
    {SIGNATURE(4, "jP  "), .name = "a JPEG 2000"},
    {SIGNATURE(0, "v/1\1"), .name = "an OpenEXR"},
    {SIGNATURE(128, "DICM"), .name = "a DICOM file"},
    {SIGNATURE(0, "%PDF"), .name = "a PDF"},
    {SIGNATURE(0, "<svg"), .name = "an SVG"},
    {SIGNATURE(0, "PK\3\4"), .name = "a zip archive"},
    {SIGNATURE(0, "\x1f\x8b"), COMPRESSED("gzip")},
    {SIGNATURE(0, "\3757zXZ\0"), COMPRESSED("xz")},
    {SIGNATURE(4, "1AY&SY"), COMPRESSED("bzip2")},
    {SIGNATURE(0, "\x28\xb5\x2f\xfd"), COMPRESSED("zstd")},
    {SIGNATURE(0, "P*M\x18"), COMPRESSED("zstd")}, /* as pzstd writes it */
    {SIGNATURE(0, "--"), .name = "a multipart form"},
    {SIGNATURE(0, "/9j/"), .name = "base64 text"},
    {SIGNATURE(0, "iVBORw0K"), .name = "base64 text"},
    {SIGNATURE(0, "data:image/"), .name = "base64 text"},
};

static bool looks_like_text(const uint8_t *data, size_t size) {
    for (size_t i = 0; i < size && i < 256; i++)
        if (data[i] < '\t' || (data[i] > '\r' && data[i] < ' ')) return false;
    return true;
}

static bool has_signature(const struct decode_request *request, size_t offset,
                          const char *signature, size_t length) {
    return request->size >= offset + length &&
           memcmp(request->data + offset, signature, length) == 0;
}

static struct format recognise(const struct decode_request *request) {
    /* First, since a tar begins with a file's name, which may look like any signature. */
    if (tar_recognise((struct slice){(const char *)request->data, request->size}) == RECOGNISED_YES)
        return (struct format){
            .name = "a tar",
            .remedy = "send it as the whole body of a request, not inside another tar or a form"};
    for (int i = 0; i < LENGTH(formats); i++)
        if (has_signature(request, formats[i].offset, formats[i].signature, formats[i].length))
            return formats[i];
    if (has_signature(request, SIGNATURE(4, "ftyp"))) {
        enum heif_kind kind = heif_kind_of(request->data, request->size);
        if (kind == HEIF_NOT_AN_IMAGE)
            return (struct format){.name = "a video or a camera's raw file"};
        return (struct format){.codec = kind == HEIF_AVIF ? &avif : &heic};
    }
    if (pnm_recognise(request->data, request->size)) return (struct format){.decode = decode_pnm};
    if (looks_like_text(request->data, request->size)) return (struct format){.name = "text"};
    if (has_signature(request, SIGNATURE(0, "BM"))) return (struct format){.decode = decode_bmp};
    return (struct format){.name = "an unknown format"};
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
    struct format format = recognise(request);
    if (format.decode || format.codec) return decode_as(&format, *request, decoded, error);
    return FAIL(
        error, ST_UNSUPPORTED_FORMAT, "the file looks like %s; %s", format.name,
        format.remedy
            ? format.remedy
            : "send the bytes of an image (JPEG, PNG, WebP, TIFF, BMP, "
              "GIF, PNM, HEIC or AVIF) or of an array (.npy, .npz or safetensors), as in curl "
              "--data-binary @photo.jpg, or many such files as a tar or a multipart form");
}
