/* avformat_find_stream_info is never called. It would hold back a live feed's first seconds, and
 * decode them with no limit on their size. */
#include "proto/image/codecs/video_packets.h"

#include "proto/image/codecs/video_log.h"

#include <libavutil/intreadwrite.h>

enum { READ_BYTES = 64 << 10, MAX_TRACKS = 64, MAX_PROBED_PACKETS = 8 };

static const char *const demuxers[] = {[CONTAINER_MP4] = "mov",
                                       [CONTAINER_MATROSKA] = "matroska",
                                       [CONTAINER_AVI] = "avi",
                                       [CONTAINER_TS] = "mpegts",
                                       [CONTAINER_GIF] = "gif"};

static int read_input(void *context, uint8_t *to, int size) {
    struct video_packets *packets = context;
    const struct video_host *host = &packets->request->host;
    struct buffer into = {.data = (char *)to, .capacity = (size_t)size};
    if (packets->read_error.status == ST_OK)
        host->read(host->context, packets->position, &into, &packets->read_error);
    packets->position += into.size;
    packets->has_ended |= !into.size;
    if (into.size && packets->position == packets->request->file_bytes)
        packets->last_byte = to[into.size - 1];
    return into.size ? (int)into.size : AVERROR_EOF;
}

static int64_t seek_input(void *context, int64_t offset, int whence) {
    struct video_packets *packets = context;
    if (whence == AVSEEK_SIZE) return (int64_t)packets->request->file_bytes;
    if (whence != SEEK_SET || offset < 0) return AVERROR(EINVAL);
    packets->position = (uint64_t)offset;
    return offset;
}

static int open_nothing(AVFormatContext *format, AVIOContext **input, const char *url, int flags,
                        AVDictionary **options) {
    (void)format, (void)input, (void)url, (void)flags, (void)options;
    return AVERROR(EPERM);
}

static enum status explain(const struct video_packets *packets, const struct video_log *log,
                           int code, struct error *error) {
    if (packets->read_error.status == ST_OK) return video_log_explain(log, code, error);
    *error = packets->read_error;
    return error->status;
}

enum status video_packets_open(struct video_packets *packets, struct error *error) {
    const struct container *container = &packets->request->container;
    const AVInputFormat *demuxer = av_find_input_format(demuxers[container->kind]);
    if (!demuxer)
        return FAIL(error, ST_UNSUPPORTED_FORMAT, "the server's FFmpeg was built without %s",
                    demuxers[container->kind]);
    uint8_t *room = av_malloc(READ_BYTES);
    if (room)
        packets->input = avio_alloc_context(room, READ_BYTES, 0, packets, read_input, NULL,
                                            container->needs_seeking ? seek_input : NULL);
    if (!packets->input) av_free(room);
    for (int i = 0; i < LOOKAHEAD_PACKETS; i++)
        if (!(packets->ahead[i] = av_packet_alloc())) return FAIL_MEMORY(error);
    AVFormatContext *format = packets->format = avformat_alloc_context();
    if (!packets->input || !format || !(format->protocol_whitelist = av_strdup("none")))
        return FAIL_MEMORY(error);
    format->pb = packets->input;
    format->io_open = open_nothing;
    format->max_streams = MAX_TRACKS;
    format->max_probe_packets = MAX_PROBED_PACKETS;
    int code = avformat_open_input(&packets->format, "", demuxer, NULL);
    struct video_log log = video_log_take();
    if (code >= 0) return ST_OK;
    log.is_cut |= packets->has_ended;
    return explain(packets, &log, code, error);
}

void video_packets_close(struct video_packets *packets) {
    for (int i = 0; i < LOOKAHEAD_PACKETS; i++) av_packet_free(&packets->ahead[i]);
    avformat_close_input(&packets->format);
    if (packets->input) av_free(packets->input->buffer);
    avio_context_free(&packets->input);
}

static bool has_pictures(const AVStream *track) {
    return track->codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
           !(track->disposition & AV_DISPOSITION_ATTACHED_PIC);
}

/* MPEG-TS may announce its tracks at any time. */
static void choose_track(struct video_packets *packets) {
    for (unsigned i = 0; i < packets->format->nb_streams && !packets->track; i++)
        if (has_pictures(packets->format->streams[i])) packets->track = packets->format->streams[i];
}

static int read_track(struct video_packets *packets, AVPacket *packet) {
    for (int code; (code = av_read_frame(packets->format, packet)) != AVERROR_EOF;) {
        if (code < 0) return code;
        choose_track(packets);
        AVStream *track = packets->format->streams[packet->stream_index];
        if (track == packets->track && packet->size) return 0;
        packets->count += track == packets->track;
        if (track != packets->track) track->discard = AVDISCARD_ALL;
        av_packet_unref(packet);
    }
    return AVERROR_EOF;
}

static bool ends_inside_packet(const struct video_packets *packets) {
    unsigned packet_bytes = packets->request->container.packet_bytes;
    return packet_bytes && packets->has_ended && packets->position % packet_bytes;
}

/* What follows the last frame is read too, so that the client finishes sending. */
static enum status check_end(struct video_packets *packets, const struct video_log *log,
                             struct error *error) {
    const struct container *container = &packets->request->container;
    uint8_t rest[4096];
    while (!container->needs_seeking && read_input(packets, rest, sizeof rest) > 0) continue;
    packets->has_ended = true;
    choose_track(packets);
    bool lacks_packets = container->kind == CONTAINER_MP4 && packets->track &&
                         packets->count < avformat_index_get_entries_count(packets->track);
    bool ends_inside_gif = container->kind == CONTAINER_GIF && packets->last_byte != ';' &&
                           (uint64_t)packets->packets_end < packets->request->file_bytes;
    if (packets->read_error.status != ST_OK || log->is_cut || lacks_packets || ends_inside_gif ||
        ends_inside_packet(packets) || packets->position < container->claimed_bytes)
        return explain(packets, log, AVERROR_EOF, error);
    if (log->is_damaged) return explain(packets, log, 0, error);
    if (packets->track) return ST_OK;
    return FAIL(error, ST_UNSUPPORTED_FORMAT, "the file has no video track; send one that has");
}

/* That many packets on, or NULL. */
static const AVPacket *peek(struct video_packets *packets, int distance) {
    while (packets->ahead_count < distance && !packets->ahead_code) {
        packets->ahead_code = read_track(packets, packets->ahead[packets->ahead_count]);
        packets->ahead_count += !packets->ahead_code;
    }
    return packets->ahead_count < distance ? NULL : packets->ahead[distance - 1];
}

static int take_next(struct video_packets *packets, AVPacket *packet) {
    if (!peek(packets, 1)) return packets->ahead_code;
    av_packet_move_ref(packet, packets->ahead[0]);
    FFSWAP(AVPacket *, packets->ahead[0], packets->ahead[1]);
    packets->ahead_count--;
    return 0;
}

/* Where two transport streams are joined, the counter jumps as if packets were lost. The mark for
 * that falls two frames before the second stream's key frame. */
static bool is_corrupt(struct video_packets *packets, const AVPacket *packet) {
    if (!(packet->flags & AV_PKT_FLAG_CORRUPT)) return false;
    const AVPacket *later =
        packets->request->container.kind == CONTAINER_TS ? peek(packets, 2) : NULL;
    return !later || !(later->flags & AV_PKT_FLAG_KEY);
}

/* A download that failed leaves zeros, which decode as if nothing were wrong. A slice of H.264 or
 * HEVC never has three in a row, but for padding at its end. */
static bool has_hole(const AVCodecParameters *codec, const AVPacket *packet) {
    bool is_h264 = codec->codec_id == AV_CODEC_ID_H264;
    int length_at = is_h264 ? 4 : 21;
    if ((!is_h264 && codec->codec_id != AV_CODEC_ID_HEVC) || codec->extradata_size <= length_at ||
        codec->extradata[0] != 1 || (codec->extradata[length_at] & 3) != 3)
        return false; /* Its units do not each follow a length of 4 bytes. */
    for (struct slice rest = {(const char *)packet->data, (size_t)packet->size}; rest.size > 4;) {
        uint32_t bytes = AV_RB32(slice_take(&rest, 4).data);
        struct slice unit = slice_take(&rest, bytes);
        while (unit.size && !unit.data[unit.size - 1]) unit.size--;
        bool is_slice = unit.size && (is_h264 ? (*unit.data & 31) <= 5 : !(*unit.data & 64));
        if (is_slice && memmem(unit.data, unit.size, "\0\0\0\0", 4)) return true;
    }
    return false;
}

/* MPEG-TS does not give a frame's size, so the one that was cut looks whole. In newer FFmpegs, so
 * does a GIF's, but for the empty block or the trailer that it should end with. */
static bool may_be_cut(const struct video_packets *packets, const AVPacket *packet) {
    uint8_t last = packet->data[packet->size - 1];
    return ends_inside_packet(packets) ||
           (packets->request->container.kind == CONTAINER_GIF && last && last != ';');
}

enum status video_packets_next(struct video_packets *packets, AVPacket *packet,
                               struct error *error) {
    av_packet_unref(packet);
    int code = take_next(packets, packet);
    if (!code && may_be_cut(packets, packet) && !peek(packets, 1)) code = packets->ahead_code;
    bool is_whole =
        !code && !is_corrupt(packets, packet) && !has_hole(packets->track->codecpar, packet);
    struct video_log log = video_log_take();
    if (is_whole && !log.is_damaged) {
        packets->count++;
        packets->packets_end = packet->pos + packet->size;
        return ST_OK;
    }
    if (code) av_packet_unref(packet);
    if (code == AVERROR_EOF) return check_end(packets, &log, error);
    log.is_cut |= packets->has_ended && !packets->request->container.needs_seeking;
    packets->has_ended |= code < 0;
    return explain(packets, &log, code, error);
}
