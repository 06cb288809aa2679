/* A video's frames in the order in which they are shown, through FFmpeg's libraries. No frame is
 * given that damage is known to have touched. */
#include "proto/image/codecs/video_decoder.h"
#include "proto/image/codecs/video_log.h"
#include "proto/image/codecs/video_packets.h"
#include "proto/image/codecs/video_pixels.h"

enum {
    MAX_BLOCK_BYTES = 512 << 20, /* of one allocation, such as an index or a packet */
    MAX_GAP_S = 10, /* As in ffmpeg, a longer one in MPEG-TS is a jump of the sender's clock. */
};

/* In the track's own units. */
struct timeline {
    int64_t stamp, step; /* of the last frame, and from the one before it */
    double elapsed;
    int64_t decoded_stamp; /* Every frame that is shown by then has been sent to the decoder. */
};

struct video {
    const struct video_request *request;
    struct video_packets packets;
    struct video_decoder decoder;
    struct video_pixels pixels;
    AVPacket *packet;
    AVFrame *frame;
    struct timeline timeline;
    int64_t count;
    bool has_key; /* so that packets can be decoded */
    bool has_frame_since_key;
};

/* AVI has no stamps for frames that are reordered, and MPEG-TS's wrap around. */
static int64_t step_to(const struct video *video, int64_t stamp) {
    const struct timeline *timeline = &video->timeline;
    const AVStream *track = video->packets.track;
    if (stamp == AV_NOPTS_VALUE || timeline->stamp == AV_NOPTS_VALUE) return timeline->step;
    int64_t step = av_sat_sub64(stamp, timeline->stamp);
    if (video->request->container.kind != CONTAINER_TS) return step < 0 ? timeline->step : step;
    step = av_compare_mod(stamp, timeline->stamp, UINT64_C(1) << 33);
    return step < 0 || (double)step * av_q2d(track->time_base) > MAX_GAP_S ? timeline->step : step;
}

static double advance_time(struct video *video, int64_t stamp) {
    struct timeline *timeline = &video->timeline;
    if (video->count) timeline->step = step_to(video, stamp);
    timeline->elapsed += (double)timeline->step;
    timeline->stamp = stamp;
    return timeline->elapsed * av_q2d(video->packets.track->time_base);
}

static enum status give_frame(struct video *video, struct error *error) {
    const struct video_host *host = &video->request->host;
    const AVFrame *frame = video->frame;
    struct unpacked_file file = {.frame = {true, advance_time(video, frame->best_effort_timestamp),
                                           video_orientation(video->packets.track, frame)}};
    int64_t index = video->count++;
    video->has_frame_since_key = true;
    if (index % video->request->every) return host->take(host->context, index, NULL, error);
    if (video_pixels_write_ppm(&video->pixels, frame, host, &file.bytes, error) == ST_OK)
        return host->take(host->context, index, &file, error);
    buffer_free(&file.bytes);
    return error->status;
}

/* After damage, the decoder may hold frames that are shown later than some that were lost. */
static bool follows_on(const struct video *video) {
    const struct timeline *timeline = &video->timeline;
    int64_t stamp = video->frame->pts;
    if (stamp == AV_NOPTS_VALUE) return false;
    return stamp <= timeline->decoded_stamp ||
           (video->count && stamp > timeline->stamp &&
            (double)stamp - (double)timeline->stamp < 1.5 * (double)timeline->step);
}

/* Until one is not before `damaged_stamp`, unless that is NULL. */
static enum status give_frames(struct video *video, const int64_t *damaged_stamp,
                               struct error *error) {
    for (;;) {
        TRY(video_decoder_receive(&video->decoder, video->frame, error));
        if (!video->frame->width) return ST_OK;
        if (damaged_stamp && (video->frame->pts >= *damaged_stamp || !follows_on(video)))
            return ST_OK;
        TRY(give_frame(video, error));
    }
}

/* A feed may be joined anywhere. */
static enum status decode_packet(struct video *video, struct error *error) {
    const AVPacket *packet = video->packet;
    video->has_key |= packet->flags & AV_PKT_FLAG_KEY;
    if (!video->has_key) return ST_OK;
    if (!video->decoder.codec)
        TRY(video_decoder_open(&video->decoder, video->packets.track, error));
    TRY(video_decoder_send(&video->decoder, packet, error));
    video->timeline.decoded_stamp = packet->dts;
    return give_frames(video, NULL, error);
}

static enum status decode_packets(struct video *video, struct error *error) {
    for (;;) {
        TRY(video_packets_next(&video->packets, video->packet, error));
        if (!video->packet->data) break;
        TRY(decode_packet(video, error));
    }
    if (video->decoder.codec) {
        TRY(video_decoder_send(&video->decoder, NULL, error));
        TRY(give_frames(video, NULL, error));
    }
    if (video->count) return ST_OK;
    return FAIL(error, ST_BAD_STREAM, "the video has no frame that can be decoded; check the file");
}

/* Gives the whole frames that the decoder holds back, and leaves it waiting for a key frame. */
static void salvage(struct video *video) {
    const AVPacket *damaged = video->packet;
    int64_t stamp = damaged->data ? damaged->pts : INT64_MAX;
    struct error ignored;
    video->has_key = false;
    if (!video->decoder.codec || !avcodec_is_open(video->decoder.codec)) return;
    /* One that is ready would keep the decoder from taking the end. */
    if (give_frames(video, &stamp, &ignored) == ST_OK && !video->frame->width &&
        video_decoder_send(&video->decoder, NULL, &ignored) == ST_OK)
        give_frames(video, &stamp, &ignored);
    avcodec_flush_buffers(video->decoder.codec);
}

static bool can_go_on(const struct video *video, const struct error *error) {
    return video->request->is_live && error->status == ST_BAD_STREAM && !video->packets.has_ended &&
           (!video->decoder.codec || avcodec_is_open(video->decoder.codec));
}

static enum status decode_all(struct video *video, struct error *error) {
    const struct video_host *host = &video->request->host;
    if (!video->packet || !video->frame) return FAIL_MEMORY(error);
    TRY(video_packets_open(&video->packets, error));
    while (decode_packets(video, error) != ST_OK) {
        salvage(video);
        if (!can_go_on(video, error)) return error->status;
        if (!video->has_frame_since_key) continue; /* One line is enough for one gap. */
        video->has_frame_since_key = false;
        struct unpacked_file lost = {.error = *error};
        TRY(host->take(host->context, video->count++, &lost, error));
    }
    return ST_OK;
}

static enum status decode_video(const struct video_request *request, struct error *error) {
    struct video video = {request,
                          .packets = {request},
                          .decoder = {request},
                          .packet = av_packet_alloc(),
                          .frame = av_frame_alloc(),
                          .timeline = {AV_NOPTS_VALUE, .decoded_stamp = AV_NOPTS_VALUE}};
    av_max_alloc(MAX_BLOCK_BYTES);
    enum status status = decode_all(&video, error);
    av_packet_free(&video.packet);
    av_frame_free(&video.frame);
    video_pixels_free(&video.pixels);
    video_decoder_close(&video.decoder);
    video_packets_close(&video.packets);
    return error->status = status;
}

__attribute__((visibility("default"))) const struct video_module saccade_video = {decode_video};
