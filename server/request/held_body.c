#include "server/request/held_body.h"

enum status held_body_add(struct held_body *held, struct backlog *backlog, struct slice data,
                          struct error *error) {
    buffer_append(&held->bytes, data.data, data.size);
    enum status status = held->bytes.failed ? FAIL_MEMORY(error)
                                            : backlog_check(backlog, &held->share,
                                                            held->bytes.capacity, false, error);
    if (status == ST_OK)
        backlog_set(backlog, &held->share, held->bytes.capacity);
    else
        held_body_drop(held, backlog);
    return status;
}

struct buffer held_body_take(struct held_body *held, struct backlog *backlog) {
    backlog_set(backlog, &held->share, 0);
    return buffer_take(&held->bytes);
}

void held_body_drop(struct held_body *held, struct backlog *backlog) {
    backlog_set(backlog, &held->share, 0);
    buffer_free(&held->bytes);
}
