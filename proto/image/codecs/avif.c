/* AVIF through libavif, as in Pillow. libheif repeats chroma samples where this interpolates them,
 * which is over 50 levels away at a coloured edge. */
#include "proto/image/decoder.h"
#include "proto/image/heif_boxes.h"

#include <avif/avif.h>
#include <string.h>

static enum status check(avifResult result, const avifDecoder *decoder, struct error *error) {
    if (result == AVIF_RESULT_OK) return ST_OK;
    if (result == AVIF_RESULT_OUT_OF_MEMORY) return FAIL_MEMORY(error);
    if (result == AVIF_RESULT_TRUNCATED_DATA) return FAIL_CUT_SHORT(error, "AVIF");
    const char *cause = decoder->diag.error[0] ? decoder->diag.error : avifResultToString(result);
    if (result == AVIF_RESULT_NO_CODEC_AVAILABLE || result == AVIF_RESULT_NOT_IMPLEMENTED ||
        result == AVIF_RESULT_REFORMAT_FAILED)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the server's libavif cannot read this kind of AVIF (%s); send a JPEG or a PNG",
                    cause);
    return FAIL_DAMAGED(error, "AVIF", cause);
}

static void drop_alpha(struct tensor *image) {
    size_t pixels = (size_t)image_width(image) * image_height(image);
    size_t sample_bytes = dtype_size(image->dtype);
    char *samples = image->data;
    for (size_t i = 0; i < pixels; i++)
        memmove(samples + 3 * i * sample_bytes, samples + 4 * i * sample_bytes, 3 * sample_bytes);
    image->shape[2] = 3;
}

/* The planes, and the codec's own state. */
static uint64_t working_bytes(const avifDecoder *decoder) {
    const avifImage *source = decoder->image;
    int samples =
        (source->yuvFormat == AVIF_PIXEL_FORMAT_YUV420 ? 3 : 4) + 2 * decoder->alphaPresent;
    return (uint64_t)samples * (source->depth > 8 ? 2 : 1) * source->width * source->height;
}

static enum status read_first_image(const struct decode_request *request, avifDecoder *decoder,
                                    struct tensor *image, struct error *error) {
    TRY(check(avifDecoderSetIOMemory(decoder, request->data, request->size), decoder, error));
    TRY(check(avifDecoderParse(decoder), decoder, error));
    const avifImage *source = decoder->image;
    bool deep = source->depth > 8;
    /* libavif divides by alpha only when it is asked for alpha. */
    bool premultiplied = source->alphaPremultiplied;
    *image =
        image_layout(deep ? DT_UINT16 : DT_UINT8, source->width, source->height, 3 + premultiplied);
    TRY(decoder_allocate(request, image, error));
    TRY(decoder_reserve(request, working_bytes(decoder), error));
    TRY(check(avifDecoderNextImage(decoder), decoder, error));
    if (source->width != image->shape[1] || source->height != image->shape[0])
        return FAIL_DAMAGED(error, "AVIF", "its picture is not as its boxes declare");

    avifRGBImage rgb;
    avifRGBImageSetDefaults(&rgb, source);
    rgb.format = premultiplied ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.depth = deep ? 16 : 8;
    rgb.pixels = image->data;
    rgb.rowBytes = (uint32_t)(tensor_bytes(image) / source->height);
    /* Given alpha with nowhere to put it, libavif would blend the colours with black. */
    avifImage opaque = *source;
    if (!premultiplied) opaque.alphaPlane = NULL;
    TRY(check(avifImageYUVToRGB(&opaque, &rgb), decoder, error));
    if (premultiplied) drop_alpha(image);
    return deep ? image_from_uint16(image, request->allocator, error) : ST_OK;
}

/* The codec is held to this, whatever sizes the boxes declare. */
static uint32_t coded_pixel_limit(uint64_t max_pixels) {
    return max_pixels < AVIF_DEFAULT_IMAGE_SIZE_LIMIT ? (uint32_t)max_pixels
                                                      : AVIF_DEFAULT_IMAGE_SIZE_LIMIT;
}

static enum status decode_avif(const struct decode_request *request, struct decoded_image *decoded,
                               struct error *error) {
    struct heif_view view;
    TRY(heif_read_view(request, &view, error));
    decoded->orientation = view.orientation;
    avifDecoder *decoder = avifDecoderCreate();
    if (!decoder) return FAIL_MEMORY(error);
    decoder->imageSizeLimit = coded_pixel_limit(request->max_pixels);
    decoder->imageDimensionLimit = 0;
    decoder->ignoreExif = decoder->ignoreXMP = AVIF_TRUE;
    decoder->strictFlags = AVIF_STRICT_DISABLED; /* They concern boxes that common writers omit. */
    enum status status = read_first_image(request, decoder, &decoded->image, error);
    avifDecoderDestroy(decoder);
    return status;
}

EXPORT_DECODER(decode_avif);
