/* The Server-Timing header of a job that has succeeded. */
#ifndef SACCADE_SERVER_REQUEST_TIMING_H
#define SACCADE_SERVER_REQUEST_TIMING_H

#include "model/job.h"

static inline void timing_write_header(const struct job *job, struct buffer *headers) {
    buffer_append_text(headers, "Server-Timing: ");
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
        uint64_t microseconds = (job->stage_ns[stage] + 500) / 1000;
        buffer_append_text(headers, stage_name(stage));
        buffer_append_text(headers, ";dur=");
        buffer_append_number(headers, microseconds / 1000, 1);
        buffer_append_text(headers, ".");
        buffer_append_number(headers, microseconds % 1000, 3);
        buffer_append_text(headers, ", ");
    }
    buffer_append_text(headers, "batch;desc=");
    buffer_append_number(headers, job->batch_size, 1);
    buffer_append_text(headers, "\r\n");
}

#endif
