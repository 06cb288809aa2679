/* WebP through libwebp. An animation gives its first frame, on a black canvas. */
#include "proto/decoder.h"
#include "proto/exif.h"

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

static enum status read_first_frame(const struct decode_request *request, const WebPDemuxer *file,
                                    struct tensor *image, struct error *error) {
    *image = image_layout(DT_UINT8, WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH),
                          WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT), 3);
    TRY(decoder_allocate(request, image, error));
    WebPIterator frame;
    if (!WebPDemuxGetFrame(file, 1, &frame)) return FAIL_DAMAGED(error, "WebP", "it has no frame");
    if (frame.width != image_width(image) || frame.height != image_height(image))
        memset(image->data, 0, tensor_bytes(image));
    /* The demuxer has checked that the frame lies within the canvas. */
    size_t corner = 3 * ((size_t)frame.y_offset * image_width(image) + frame.x_offset);
    bool decoded = WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size,
                                     (uint8_t *)image->data + corner, tensor_bytes(image) - corner,
                                     3 * image_width(image));
    WebPDemuxReleaseIterator(&frame);
    return decoded ? ST_OK : FAIL_DAMAGED(error, "WebP", "its pixels cannot be decoded");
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
