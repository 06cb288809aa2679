/* WebP through libwebp. An animation gives its first frame, on a black canvas. */
#include "proto/core/byte_order.h"
#include "proto/image/bands.h"
#include "proto/image/decoder.h"
#include "proto/image/exif.h"

#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

static WebPData find_chunk(const WebPDemuxer *file, const char *type) {
    WebPChunkIterator found;
    if (!WebPDemuxGetChunk(file, type, 1, &found)) return (WebPData){0};
    WebPData chunk = found.chunk;
    WebPDemuxReleaseChunkIterator(&found);
    return chunk;
}

static int read_orientation(const WebPDemuxer *file) {
    WebPData exif = find_chunk(file, "EXIF");
    WebPData xmp = find_chunk(file, "XMP ");
    return exif_or_xmp_orientation(exif.bytes, exif.size, xmp.bytes, xmp.size);
}

static void clear_around(const WebPIterator *frame, const struct tensor *image) {
    size_t channels = image_channels(image);
    size_t row_bytes = channels * image_width(image);
    size_t left = channels * frame->x_offset;
    size_t right = left + channels * frame->width;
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

/* libwebp has no progress callback, so a large frame is given to it in pieces. */
static enum status read_pixels(const struct decode_request *request, const WebPIterator *frame,
                               WebPDecBuffer *buffer, struct error *error) {
    enum { PIECE_PIXELS = 1 << 22 };
    size_t size = frame->fragment.size;
    size_t pieces = (size_t)frame->width * frame->height / PIECE_PIXELS + 1;
    WebPIDecoder *decoder = WebPINewDecoder(buffer);
    if (!decoder) return FAIL_MEMORY(error);
    VP8StatusCode code = VP8_STATUS_SUSPENDED;
    enum status status = ST_OK;
    for (size_t i = 1; i <= pieces && code == VP8_STATUS_SUSPENDED && status == ST_OK; i++) {
        code = WebPIUpdate(decoder, frame->fragment.bytes, size * i / pieces);
        status = decoder_progress(request, error);
    }
    WebPIDelete(decoder);
    if (status != ST_OK || code == VP8_STATUS_OK) return status;
    return FAIL_DAMAGED(error, "WebP", "its pixels cannot be decoded");
}

static enum status paint_frame(const struct decode_request *request, const WebPIterator *frame,
                               struct tensor *image, struct error *error) {
    TRY(decoder_check_painted(request, image, (uint64_t)frame->width * frame->height, error));
    TRY(decoder_allocate(request, image, error));
    TRY(decoder_reserve(request, working_bytes(frame), error));
    /* The demuxer has checked that the frame lies within the canvas. */
    int channels = image_channels(image);
    size_t corner = channels * ((size_t)frame->y_offset * image_width(image) + frame->x_offset);
    WebPDecBuffer buffer = {channels == 4 ? MODE_RGBA : MODE_RGB, .is_external_memory = true,
                            .u.RGBA = {(uint8_t *)image->data + corner,
                                       channels * image_width(image),
                                       tensor_bytes(image) - corner}};
    TRY(read_pixels(request, frame, &buffer, error));
    clear_around(frame, image); /* Last, so that a hollow frame touches no memory. */
    return ST_OK;
}

static enum status read_first_frame(const struct decode_request *request, const WebPDemuxer *file,
                                    struct tensor *image, struct error *error) {
    WebPIterator frame;
    if (!WebPDemuxGetFrame(file, 1, &frame)) return FAIL_DAMAGED(error, "WebP", "it has no frame");
    bool has_alpha = frame.has_alpha || WebPDemuxGetI(file, WEBP_FF_FORMAT_FLAGS) & ALPHA_FLAG;
    *image = image_layout(DT_UINT8, WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH),
                          WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT),
                          3 + (has_alpha && bands_are_wanted(request, 4)));
    enum status status = paint_frame(request, &frame, image, error);
    WebPDemuxReleaseIterator(&frame);
    return status;
}

/* The demuxer keeps a record of each chunk, and a frame's chunks follow its 16 bytes of header. */
static uint64_t index_bytes(const uint8_t *data, size_t size) {
    enum { BYTES_A_CHUNK = 96 };
    uint64_t bytes = 0;
    for (uint64_t at = 12; at + 8 <= size; bytes += BYTES_A_CHUNK) {
        uint64_t length = little_endian(data + at + 4, 4);
        at += 8 + (memcmp(data + at, "ANMF", 4) == 0 ? 16 : length + length % 2);
    }
    return bytes;
}

static enum status decode_webp(const struct decode_request *request, struct decoded_image *decoded,
                               struct error *error) {
    TRY(decoder_reserve(request, index_bytes(request->data, request->size), error));
    WebPDemuxState state;
    WebPDemuxer *file = WebPDemuxPartial(&(WebPData){request->data, request->size}, &state);
    enum status status;
    if (state == WEBP_DEMUX_PARSING_HEADER || state == WEBP_DEMUX_PARSED_HEADER) {
        status = FAIL_CUT_SHORT(error, "WebP");
    } else if (!file) {
        status = FAIL_DAMAGED(error, "WebP", "its chunks do not fit together");
    } else {
        decoded->orientation = read_orientation(file);
        decoded->frames = (int)WebPDemuxGetI(file, WEBP_FF_FRAME_COUNT);
        status = read_first_frame(request, file, &decoded->image, error);
    }
    WebPDemuxDelete(file);
    return status;
}

EXPORT_DECODER(decode_webp);
