#include "proto/image/codecs/video_pixels.h"

#include <libavcodec/version.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>

/* libswscale writes whole vectors, to aligned rows. */
enum { ALIGNMENT = 64, STEP_PIXELS = 64, HEADER_BYTES = ALIGNMENT };

void video_pixels_free(struct video_pixels *pixels) {
    sws_freeContext(pixels->converter);
    *pixels = (struct video_pixels){0};
}

static enum status prepare(struct video_pixels *pixels, const AVFrame *frame, struct error *error) {
    struct video_look look = {frame->width, frame->height, frame->format, frame->colorspace,
                              frame->color_range};
    if (pixels->converter && memcmp(&look, &pixels->look, sizeof look) == 0) return ST_OK;
    video_pixels_free(pixels);
    pixels->look = look;
    pixels->converter =
        sws_getContext(look.width, look.height, look.format, look.width, look.height,
                       AV_PIX_FMT_RGB24, SWS_BICUBIC, NULL, NULL, NULL);
    if (!pixels->converter)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the video's %dx%d frames of %s cannot be turned into RGB; encode it again",
                    look.width, look.height, av_get_pix_fmt_name(look.format));
    int *from, *to, is_full, gives_full, brightness, contrast, saturation;
    sws_getColorspaceDetails(pixels->converter, &from, &is_full, &to, &gives_full, &brightness,
                             &contrast, &saturation);
    if (look.range != AVCOL_RANGE_UNSPECIFIED) is_full = look.range == AVCOL_RANGE_JPEG;
    const int *matrix = sws_getCoefficients(look.matrix); /* BT.601 unless it says otherwise */
    sws_setColorspaceDetails(pixels->converter, matrix, is_full, matrix, gives_full, brightness,
                             contrast, saturation);
    return ST_OK;
}

enum status video_pixels_write_ppm(struct video_pixels *pixels, const AVFrame *frame,
                                   const struct video_host *host, struct buffer *file,
                                   struct error *error) {
    size_t height = (size_t)frame->height, row_bytes = (size_t)3 * frame->width;
    int stride = 3 * FFALIGN(frame->width, STEP_PIXELS);
    TRY(prepare(pixels, frame, error));
    TRY(host->allocate(host->context, file, HEADER_BYTES + height * stride + ALIGNMENT, error));
    snprintf(file->data, HEADER_BYTES + 1, "P6 %*d %10d 255\n", HEADER_BYTES - 19, frame->width,
             frame->height);
    uint8_t *rows = (uint8_t *)file->data + HEADER_BYTES;
    if (sws_scale(pixels->converter, (const uint8_t *const *)frame->data, frame->linesize, 0,
                  frame->height, (uint8_t *[4]){rows}, (int[4]){stride}) != frame->height)
        return FAIL(error, ST_INTERNAL, "libswscale has failed to convert a frame");
    for (size_t y = 1; y < height && row_bytes != (size_t)stride; y++)
        memmove(rows + y * row_bytes, rows + y * stride, row_bytes);
    file->size = HEADER_BYTES + height * row_bytes;
    return ST_OK;
}

static const int32_t *display_matrix(const AVStream *track, const AVFrame *frame) {
    const AVFrameSideData *own = av_frame_get_side_data(frame, AV_FRAME_DATA_DISPLAYMATRIX);
    if (own) return (const int32_t *)own->data;
#if LIBAVCODEC_VERSION_INT < AV_VERSION_INT(60, 30, 100) /* Later ones copy it to each frame. */
    return (const int32_t *)av_stream_get_side_data(track, AV_PKT_DATA_DISPLAYMATRIX, NULL);
#else
    (void)track;
    return NULL;
#endif
}

/* A stored (x, y) is shown at (a x + c y, b x + d y). */
int video_orientation(const AVStream *track, const AVFrame *frame) {
    static const int straight[2][2] = {{1, 4}, {2, 3}}, turned[2][2] = {{5, 6}, {8, 7}};
    const int32_t *matrix = display_matrix(track, frame);
    if (!matrix) return 1;
    int64_t a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
    return FFABS(b) > FFABS(a) ? turned[b < 0][c < 0] : straight[a < 0][d < 0];
}
