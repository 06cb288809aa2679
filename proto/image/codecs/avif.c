/* AVIF through libavif, as in Pillow. libheif repeats chroma samples where this interpolates them,
 * which is over 50 levels away at a coloured edge. */
#include "proto/image/bands.h"
#include "proto/image/decoder.h"
#include "proto/image/exif.h"
#include "proto/image/heif_boxes.h"

#include <avif/avif.h>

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

/* libavif has no progress callback. But told that the rest of a file is yet to come, it decodes the
 * tiles that it has and returns. */
struct feed {
    avifIO io;
    const struct decode_request *request;
    uint64_t reads_left;
};

static avifResult read_bytes(avifIO *io, uint32_t flags, uint64_t offset, size_t size,
                             avifROData *out) {
    struct feed *feed = (struct feed *)io;
    size_t available = feed->request->size;
    if (flags || offset > available) return AVIF_RESULT_IO_ERROR;
    if (!feed->reads_left) return AVIF_RESULT_WAITING_ON_IO;
    feed->reads_left--;
    available -= offset;
    *out = (avifROData){feed->request->data + offset, size < available ? size : available};
    return AVIF_RESULT_OK;
}

static enum status decode_planes(const struct heif_survey *survey, avifDecoder *decoder,
                                 struct error *error) {
    struct feed *feed = (struct feed *)decoder->io;
    /* The codec is held to this, whatever a frame's own header says. */
    if (survey->cost.coded_pixels && survey->cost.coded_pixels < decoder->imageSizeLimit)
        decoder->imageSizeLimit = (uint32_t)survey->cost.coded_pixels;
    avifResult result = AVIF_RESULT_WAITING_ON_IO;
    for (uint64_t i = 0; result == AVIF_RESULT_WAITING_ON_IO; i++) {
        TRY(decoder_progress(feed->request, error));
        feed->reads_left = i < survey->cost.pictures ? survey->most_extents : UINT64_MAX;
        result = avifDecoderNextImage(decoder);
    }
    TRY(decoder_progress(feed->request, error));
    return check(result, decoder, error);
}

/* Each tile's codec and planes are kept to the end. One at a time filters a picture. */
static uint64_t working_bytes(const struct heif_cost *cost) {
    enum { BYTES_A_CODEC = 512 << 10 };
    return cost->all_bytes + cost->coded_bytes + cost->pictures * BYTES_A_CODEC;
}

static enum status read_first_image(const struct decode_request *request,
                                    const struct heif_survey *survey, avifDecoder *decoder,
                                    struct tensor *image, struct error *error) {
    const avifImage *source = decoder->image;
    bool deep = source->depth > 8;
    bool keeps_alpha = decoder->alphaPresent && bands_are_wanted(request, 4);
    /* libavif divides by alpha only when it is asked for alpha. */
    bool with_alpha = keeps_alpha || source->alphaPremultiplied;
    *image =
        image_layout(deep ? DT_UINT16 : DT_UINT8, source->width, source->height, 3 + with_alpha);
    TRY(decoder_allocate(request, image, error));
    TRY(decoder_reserve(request, working_bytes(&survey->cost), error));
    TRY(decode_planes(survey, decoder, error));
    if (source->width != image->shape[1] || source->height != image->shape[0])
        return FAIL_DAMAGED(error, "AVIF", "its picture is not as its boxes declare");

    avifRGBImage rgb;
    avifRGBImageSetDefaults(&rgb, source);
    rgb.format = with_alpha ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.depth = deep ? 16 : 8;
    rgb.pixels = image->data;
    rgb.rowBytes = (uint32_t)(tensor_bytes(image) / source->height);
    /* Given alpha with nowhere to put it, libavif would blend the colours with black. */
    avifImage opaque = *source;
    if (!with_alpha) opaque.alphaPlane = NULL;
    TRY(check(avifImageYUVToRGB(&opaque, &rgb), decoder, error));
    if (with_alpha && !keeps_alpha) image_drop_alpha(image);
    return deep ? image_from_uint16(image, request->allocator, error) : ST_OK;
}

/* As in Pillow, XMP counts only where neither the boxes nor EXIF say anything. */
static int read_orientation(const struct heif_view *view, const avifImage *source) {
    if (view->orientation != 1) return view->orientation;
    const avifRWData *exif = &source->exif;
    if (exif_orientation(exif->data, exif->size) != 1) return 1;
    return exif_or_xmp_orientation(exif->data, exif->size, source->xmp.data, source->xmp.size);
}

static enum status decode_avif(const struct decode_request *request, struct decoded_image *decoded,
                               struct error *error) {
    struct heif_survey survey;
    TRY(heif_survey(request, &survey, error));
    TRY(decoder_reserve(request, survey.index_bytes, error));
    avifDecoder *decoder = avifDecoderCreate();
    if (!decoder) return FAIL_MEMORY(error);
    struct feed feed = {
        {.read = read_bytes, .sizeHint = request->size, .persistent = true}, request, UINT64_MAX};
    avifDecoderSetIO(decoder, &feed.io);
    decoder->allowIncremental = survey.cost.pictures > 2;
    decoder->imageDimensionLimit = 0;
    decoder->imageCountLimit = survey.most_samples + 1;
    decoder->strictFlags = AVIF_STRICT_DISABLED; /* They concern boxes that common writers omit. */
    avifResult result = avifDecoderParse(decoder);
    if (result == AVIF_RESULT_INVALID_EXIF_PAYLOAD || result == AVIF_RESULT_BMFF_PARSE_FAILED) {
        /* Damage to the metadata alone is no reason to refuse the picture. */
        decoder->ignoreExif = decoder->ignoreXMP = AVIF_TRUE;
        result = avifDecoderParse(decoder);
    }
    enum status status = check(result, decoder, error);
    if (status == ST_OK) {
        decoded->orientation = read_orientation(&survey.view, decoder->image);
        decoded->frames = survey.frames;
        status = read_first_image(request, &survey, decoder, &decoded->image, error);
    }
    avifDecoderDestroy(decoder);
    return status;
}

EXPORT_DECODER(decode_avif);
