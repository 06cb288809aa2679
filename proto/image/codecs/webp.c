/* WebP through libwebp. An animation gives its first frame, on a black canvas. */
#include "proto/image/decoder.h"
#include "proto/image/exif.h"

#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

static int read_orientation(const WebPDemuxer *file) {
    WebPChunkIterator exif;
    if (!WebPDemuxGetChunk(file, "EXIF", 1, &exif)) return 1;
    int orientation = exif_orientation(exif.chunk.bytes, exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
    return orientation;
}

static void clear_around(const WebPIterator *frame, const struct tensor *image) {
    size_t row_bytes = 3 * (size_t)image_width(image);
    size_t left = 3 * (size_t)frame->x_offset;
    size_t right = left + 3 * (size_t)frame->width;
    for (int y = 0; y < image_height(image); y++) {
        uint8_t *row = (uint8_t *)image->data + y * row_bytes;
        bool crosses_frame = y >= frame->y_offset && y < frame->y_offset + frame->height;
        memset(row, 0, crosses_frame ? left : right);
        memset(row + right, 0, row_bytes - right);
    }
}

/* Lossy colours are decoded a few rows at a time, and anything lossless as a whole. */
static uint64_t working_bytes(const WebPIterator *frame) {
    enum { LOSSY = 1 };
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(frame->fragment.bytes, frame->fragment.size, &features) != VP8_STATUS_OK)
        return 0;
    int per_pixel = features.format != LOSSY ? 4 : features.has_alpha ? 2 : 0;
    return (uint64_t)per_pixel * frame->width * frame->height;
}

static enum status paint_frame(const struct decode_request *request, const WebPIterator *frame,
                               struct tensor *image, struct error *error) {
    TRY(decoder_check_painted(request, image, (uint64_t)frame->width * frame->height, error));
    TRY(decoder_allocate(request, image, error));
    TRY(decoder_reserve(request, working_bytes(frame), error));
    /* The demuxer has checked that the frame lies within the canvas. */
    size_t corner = 3 * ((size_t)frame->y_offset * image_width(image) + frame->x_offset);
    if (!WebPDecodeRGBInto(frame->fragment.bytes, frame->fragment.size,
                           (uint8_t *)image->data + corner, tensor_bytes(image) - corner,
                           3 * image_width(image)))
        return FAIL_DAMAGED(error, "WebP", "its pixels cannot be decoded");
    clear_around(frame, image); /* Last, so that a hollow frame touches no memory. */
    return ST_OK;
}

static enum status read_first_frame(const struct decode_request *request, const WebPDemuxer *file,
                                    struct tensor *image, struct error *error) {
    *image = image_layout(DT_UINT8, WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH),
                          WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT), 3);
    WebPIterator frame;
    if (!WebPDemuxGetFrame(file, 1, &frame)) return FAIL_DAMAGED(error, "WebP", "it has no frame");
    enum status status = paint_frame(request, &frame, image, error);
    WebPDemuxReleaseIterator(&frame);
    return status;
}

static enum status decode_webp(const struct decode_request *request, struct decoded_image *decoded,
                               struct error *error) {
    WebPDemuxState state;
    WebPDemuxer *file = WebPDemuxPartial(&(WebPData){request->data, request->size}, &state);
    enum status status;
    if (state == WEBP_DEMUX_PARSING_HEADER || state == WEBP_DEMUX_PARSED_HEADER) {
        status = FAIL_CUT_SHORT(error, "WebP");
    } else if (!file) {
        status = FAIL_DAMAGED(error, "WebP", "its chunks do not fit together");
    } else {
        decoded->orientation = read_orientation(file);
        status = read_first_frame(request, file, &decoded->image, error);
    }
    WebPDemuxDelete(file);
    return status;
}

EXPORT_DECODER(decode_webp);
