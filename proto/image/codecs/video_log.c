#include "proto/image/codecs/video_log.h"

#include <libavformat/avformat.h>

static _Thread_local struct video_log heard;

static void on_message(void *source, int level, const char *format, va_list arguments) {
    if (level > AV_LOG_INFO) return;
    bool is_demuxer = source && *(const AVClass **)source == avformat_get_class();
    bool is_concealed = strstr(format, "concealing");
    /* Matroska's demuxer skips to the next cluster. The others mark their packets. */
    if (is_demuxer && level <= AV_LOG_ERROR) {
        const AVInputFormat *demuxer = ((const AVFormatContext *)source)->iformat;
        heard.is_damaged |= demuxer && strstr(demuxer->name, "matroska");
    }
    heard.is_damaged |= is_concealed;
    heard.is_cut |= strstr(format, "ended prematurely") || strstr(format, "partial file") ||
                    strstr(format, "moov atom not found");
    if (*heard.complaint || (level > AV_LOG_ERROR && !is_concealed)) return;
    vsnprintf(heard.complaint, sizeof heard.complaint, format, arguments);
    heard.complaint[strcspn(heard.complaint, "\n")] = '\0';
}

__attribute__((constructor)) static void listen_to_ffmpeg(void) {
    av_log_set_callback(on_message);
}

struct video_log video_log_take(void) {
    struct video_log log = heard;
    heard = (struct video_log){0};
    return log;
}

enum status video_log_explain(const struct video_log *log, int code, struct error *error) {
    if (log->is_cut || code == AVERROR_EOF) return FAIL_VIDEO_CUT(error);
    return FAIL(error, ST_BAD_STREAM, "the video is damaged (%s); check the file",
                *log->complaint ? log->complaint
                : code < 0      ? av_err2str(code)
                                : "a part of it is missing");
}
