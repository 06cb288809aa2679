/* JPEG through TurboJPEG's 2.1 interface. */
#include "proto/decode.h"
#include "proto/exif.h"

#include <string.h>
#include <turbojpeg.h>

enum { EOI = 0xD9, SOS = 0xDA, APP1 = 0xE1 };

struct outline {
    int width, height, components, precision;
    int orientation; /* 0 until an EXIF block is seen */
    bool scanned, ended;
};

static bool is_frame_header(int marker) {
    return marker >= 0xC0 && marker <= 0xCF && marker != 0xC4 && marker != 0xC8 && marker != 0xCC;
}

static void read_segment(struct outline *outline, int marker, const uint8_t *data, size_t size) {
    if (is_frame_header(marker) && size >= 6 && !outline->components) {
        outline->precision = data[0];
        outline->height = data[1] << 8 | data[2];
        outline->width = data[3] << 8 | data[4];
        outline->components = data[5];
    }
    if (marker == APP1 && !outline->orientation && size >= 6 && memcmp(data, "Exif\0\0", 6) == 0)
        outline->orientation = exif_orientation(data + 6, size - 6);
    if (marker == SOS) outline->scanned = true;
}

/* TurboJPEG's header call gives no EXIF, and fails on unusual subsampling that it can decode. */
static struct outline read_outline(const uint8_t *at, size_t size) {
    struct outline outline = {0};
    const uint8_t *end = at + size;
    while ((at = memchr(at, 0xFF, end - at)) && ++at < end) {
        int marker = *at;
        if (marker == EOI) {
            outline.ended = true;
            break;
        }
        /* Stuffed bytes, padding, restarts and the start of the image carry no length. */
        if (marker <= 1 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD8)) continue;
        if (end - at < 3) break;
        ptrdiff_t length = at[1] << 8 | at[2];
        if (length < 2) continue;
        if (length > end - at - 1) break;
        read_segment(&outline, marker, at + 3, length - 2);
        at += 1 + length;
    }
    return outline;
}

static enum status check_outline(const struct outline *outline, uint64_t max_pixels,
                                 struct error *error) {
    TRY(image_check_size(outline->width, outline->height, max_pixels, error));
    if (!outline->ended)
        return FAIL(
            error, ST_BAD_IMAGE,
            "the JPEG is cut short; send the whole file (with curl, --data-binary, not -d)");
    if (!outline->width || !outline->height || !outline->scanned)
        return FAIL(error, ST_BAD_IMAGE, "the JPEG holds no image; check the file");
    if (outline->precision != 8)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the JPEG has %d-bit samples; send an 8-bit JPEG or a 16-bit PNG",
                    outline->precision);
    return ST_OK;
}

/* Cameras and phones write files that draw these warnings, and no pixel is lost. */
static bool is_harmless(const char *warning) {
    return strstr(warning, "extraneous bytes before marker") ||
           strstr(warning, "unknown JFIF revision") || strstr(warning, "Invalid SOS parameters") ||
           strstr(warning, "Unknown Adobe color transform");
}

static enum status decompress(const struct decode_request *request, struct tensor *image,
                              bool stop_on_warning, struct error *error) {
    tjhandle decoder = tjInitDecompress();
    if (!decoder) return FAIL_MEMORY(error);
    int channels = image_channels(image);
    int format = channels == 1 ? TJPF_GRAY : channels == 4 ? TJPF_CMYK : TJPF_RGB;
    int flags =
        TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS | (stop_on_warning ? TJFLAG_STOPONWARNING : 0);
    enum status status = ST_OK;
    if (tjDecompress2(decoder, request->data, request->size, image->data, image_width(image), 0,
                      image_height(image), format, flags) != 0) {
        const char *cause = tjGetErrorStr2(decoder);
        bool finished =
            !stop_on_warning && tjGetErrorCode(decoder) == TJERR_WARNING && is_harmless(cause);
        if (!finished)
            status = FAIL(error, ST_BAD_IMAGE, "the JPEG is damaged (%s); check the file", cause);
    }
    tjDestroy(decoder);
    return status;
}

/* In place. The inks arrive inverted, as Adobe writes them and as Pillow assumes. */
static void cmyk_to_rgb(struct tensor *image) {
    uint8_t *samples = image->data;
    size_t pixels = (size_t)image_width(image) * image_height(image);
    for (size_t i = 0; i < pixels; i++) {
        unsigned white = samples[4 * i + 3];
        for (size_t c = 0; c < 3; c++)
            samples[3 * i + c] = (uint8_t)((samples[4 * i + c] * white + 127) / 255);
    }
    image->shape[2] = 3;
}

enum status decode_jpeg(const struct decode_request *request, struct decoded_image *decoded,
                        struct error *error) {
    struct outline outline = read_outline(request->data, request->size);
    TRY(check_outline(&outline, request->max_pixels, error));
    if (outline.orientation) decoded->orientation = outline.orientation;
    int channels = outline.components == 1 || outline.components == 4 ? outline.components : 3;
    decoded->image = image_layout(DT_UINT8, outline.width, outline.height, channels);
    TRY(tensor_allocate(&decoded->image, request->allocator, error));

    /* After most warnings libjpeg goes on by inventing pixels, so stop unless it is harmless. */
    struct error first;
    enum status status = decompress(request, &decoded->image, true, &first);
    if (status == ST_BAD_IMAGE && is_harmless(first.message))
        status = decompress(request, &decoded->image, false, error);
    else if (status != ST_OK)
        *error = first;
    if (status == ST_OK && channels == 4) cmyk_to_rgb(&decoded->image);
    return status;
}
