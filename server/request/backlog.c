#include "server/request/backlog.h"

#include "proto/core/text.h"

static bool is_outsize(const struct backlog *backlog, const struct backlog_share *share,
                       size_t bytes) {
    return bytes > backlog->max_bytes / 2 && (!backlog->outsize || backlog->outsize == share);
}

enum status backlog_check(const struct backlog *backlog, const struct backlog_share *share,
                          size_t bytes, bool model_is_idle, struct error *error) {
    char limit[24];
    if (bytes <= share->bytes || is_outsize(backlog, share, bytes)) return ST_OK;
    size_t others =
        backlog->bytes - share->bytes - (backlog->outsize ? backlog->outsize->bytes : 0);
    size_t most = backlog->max_bytes + (model_is_idle ? backlog->max_bytes / 4 : 0);
    if (bytes <= most && others <= most - bytes) return ST_OK;
    backlog_press(backlog);
    return FAIL(error, ST_OUT_OF_MEMORY,
                "waiting bodies and unread replies fill their part of --max-memory (%s); retry "
                "shortly",
                text_from_bytes(backlog->max_bytes, limit));
}

void backlog_set(struct backlog *backlog, struct backlog_share *share, size_t bytes) {
    if (is_outsize(backlog, share, bytes))
        backlog->outsize = share;
    else if (backlog->outsize == share)
        backlog->outsize = NULL;
    if (bytes > share->bytes) backlog->added_bytes += bytes - share->bytes;
    backlog->bytes += bytes - share->bytes;
    share->bytes = bytes;
}

void backlog_set_stream(struct backlog *backlog, size_t *counted_bytes, size_t bytes) {
    if (bytes > *counted_bytes) backlog->added_bytes += bytes - *counted_bytes;
    backlog->stream_bytes += bytes - *counted_bytes;
    *counted_bytes = bytes;
}
