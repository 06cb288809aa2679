/* Lets the caller end a long decode, of an image or of a compressed array. */
#ifndef SACCADE_PROTO_CORE_PROGRESS_H
#define SACCADE_PROTO_CORE_PROGRESS_H

#include "proto/core/status.h"

/* Zeroed if nothing can end it. */
struct decode_progress {
    /* Called on the decoding thread between pieces of work. Any failure ends the decode. */
    enum status (*report)(void *context, struct error *error);
    void *context;
};

static inline enum status progress_report(struct decode_progress progress, struct error *error) {
    return progress.report ? progress.report(progress.context, error) : ST_OK;
}

#endif
