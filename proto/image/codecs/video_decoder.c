#include "proto/image/codecs/video_decoder.h"

#include "proto/image/codecs/video_log.h"
#include "proto/image/image.h"

#include <libavutil/imgutils.h>

enum {
    MAX_SIDE = 8192,     /* in a square: H.264 and HEVC allow about half of these pixels */
    SPARE_PICTURES = 2,  /* for the tables that go with a size */
    AV1_PICTURES = 10,   /* dav1d allocates its own: 8 references, the next, and one with grain */
    PADDING_PIXELS = 64, /* at the end of a row, which libavcodec's own limit counts */
};

/* FFmpeg has hundreds more, most of them for old games, and far less tried. */
static bool is_allowed(enum AVCodecID id) {
    static const enum AVCodecID allowed[] = {
        AV_CODEC_ID_H264,  AV_CODEC_ID_HEVC,       AV_CODEC_ID_AV1,        AV_CODEC_ID_VP8,
        AV_CODEC_ID_VP9,   AV_CODEC_ID_MPEG1VIDEO, AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_MPEG4,
        AV_CODEC_ID_H263,  AV_CODEC_ID_MSMPEG4V3,  AV_CODEC_ID_MJPEG,      AV_CODEC_ID_PRORES,
        AV_CODEC_ID_DNXHD, AV_CODEC_ID_DVVIDEO,    AV_CODEC_ID_FFV1,       AV_CODEC_ID_HUFFYUV,
        AV_CODEC_ID_PNG,   AV_CODEC_ID_GIF,        AV_CODEC_ID_RAWVIDEO};
    for (int i = 0; i < LENGTH(allowed); i++)
        if (id == allowed[i]) return true;
    return false;
}

static enum status check_size(const struct video_decoder *decoder, int width, int height,
                              struct error *error) {
    if (width <= 0 || height <= 0) return ST_OK; /* not known yet */
    TRY(image_check_size(width, height, decoder->request->max_pixels, error));
    if ((int64_t)width * height <= (int64_t)MAX_SIDE * MAX_SIDE) return ST_OK;
    return FAIL(error, ST_TOO_MANY_PIXELS,
                "the video is %dx%d, which is more pixels than %dx%d; scale it down", width, height,
                MAX_SIDE, MAX_SIDE);
}

/* The library keeps the pictures that it has had, so the reservation only grows. Half as much again
 * is for their padding and motion vectors. */
static enum status reserve(struct video_decoder *decoder, const AVFrame *frame, int pictures,
                           struct error *error) {
    const struct video_host *host = &decoder->request->host;
    int picture_bytes = av_image_get_buffer_size(frame->format, frame->width, frame->height, 64);
    size_t bytes = (size_t)FFMAX(picture_bytes, 0) * (pictures + SPARE_PICTURES) * 3 / 2;
    if (bytes <= decoder->reserved_bytes) return ST_OK;
    TRY(host->reserve(host->context, bytes - decoder->reserved_bytes, error));
    decoder->reserved_bytes = bytes;
    return ST_OK;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the library's signature */
static void on_picture_freed(void *context, uint8_t *data) {
    (void)data;
    ((struct video_decoder *)context)->pictures--;
}

/* A further, empty buffer goes with each picture, to tell when the library lets go of it. */
static int allocate_picture(AVCodecContext *codec, AVFrame *frame, int flags) {
    struct video_decoder *decoder = codec->opaque;
    if (check_size(decoder, codec->width, codec->height, &decoder->refusal) != ST_OK ||
        reserve(decoder, frame, decoder->pictures + 1, &decoder->refusal) != ST_OK)
        return AVERROR(ENOMEM);
    int code = avcodec_default_get_buffer2(codec, frame, flags), planes = 0;
    if (code < 0) return code;
    while (frame->buf[planes]) planes++;
    frame->buf[planes] = av_buffer_create(NULL, 0, on_picture_freed, decoder, 0);
    decoder->pictures += frame->buf[planes] != NULL;
    return 0;
}

/* This comes before the tables for a new size are allocated. */
static enum AVPixelFormat choose_format(AVCodecContext *codec, const enum AVPixelFormat *formats) {
    struct video_decoder *decoder = codec->opaque;
    return check_size(decoder, codec->width, codec->height, &decoder->refusal) == ST_OK
               ? avcodec_default_get_format(codec, formats)
               : AV_PIX_FMT_NONE;
}

static enum status judge(struct video_decoder *decoder, int code, struct error *error) {
    struct video_log log = video_log_take();
    if (decoder->refusal.status != ST_OK) {
        *error = decoder->refusal;
        return error->status;
    }
    if (code == AVERROR(EAGAIN) || code == AVERROR_EOF) code = 0;
    if (code >= 0 && !log.is_damaged) return ST_OK;
    if (code == AVERROR(ERANGE) || strstr(log.complaint, "max pixel count"))
        return FAIL(error, ST_TOO_MANY_PIXELS,
                    "a frame of the video is over --max-pixels, or %dx%d; scale it down", MAX_SIDE,
                    MAX_SIDE);
    return video_log_explain(&log, code, error);
}

enum status video_decoder_open(struct video_decoder *decoder, const AVStream *track,
                               struct error *error) {
    const AVCodecParameters *parameters = track->codecpar;
    enum AVCodecID id = parameters->codec_id;
    const AVCodec *kind = is_allowed(id) ? avcodec_find_decoder(id) : NULL;
    if (!kind)
        return FAIL(
            error, ST_UNSUPPORTED_FORMAT,
            "the video's codec is %s, which is not read; encode it as H.264, HEVC, VP9 or AV1",
            avcodec_get_name(id));
    TRY(check_size(decoder, parameters->width, parameters->height, error));
    AVCodecContext *codec = decoder->codec = avcodec_alloc_context3(kind);
    if (!codec || avcodec_parameters_to_context(codec, parameters) < 0) return FAIL_MEMORY(error);
    codec->opaque = decoder;
    codec->get_buffer2 = allocate_picture;
    codec->get_format = choose_format;
    codec->pkt_timebase = track->time_base;
    codec->thread_count = 1;
    /* The exact limit is ours to apply. */
    int64_t most = FFMIN((int64_t)decoder->request->max_pixels, (int64_t)MAX_SIDE * MAX_SIDE);
    codec->max_pixels = most + (int64_t)PADDING_PIXELS * FFMIN(most, MAX_SIDE);
    /* H.264's tells when it conceals damage, and would give up on cameras' faulty side messages. */
    codec->err_recognition = AV_EF_CRCCHECK | (id == AV_CODEC_ID_H264 ? 0 : AV_EF_EXPLODE);
    return judge(decoder, avcodec_open2(codec, kind, NULL), error);
}

void video_decoder_close(struct video_decoder *decoder) {
    avcodec_free_context(&decoder->codec);
}

enum status video_decoder_send(struct video_decoder *decoder, const AVPacket *packet,
                               struct error *error) {
    return judge(decoder, avcodec_send_packet(decoder->codec, packet), error);
}

enum status video_decoder_receive(struct video_decoder *decoder, AVFrame *frame,
                                  struct error *error) {
    int code = avcodec_receive_frame(decoder->codec, frame);
    if (code >= 0 && (frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT))
        code = AVERROR_INVALIDDATA;
    TRY(judge(decoder, code, error));
    if (code < 0) return ST_OK;
    TRY(check_size(decoder, frame->width, frame->height, error));
    return reserve(decoder, frame, decoder->codec->codec_id == AV_CODEC_ID_AV1 ? AV1_PICTURES : 0,
                   error);
}
