/* Writes lines on a thread of its own, so that a reader who has stalled or gone, or a full disk,
 * holds nobody up and raises no signal. Any thread. */
#ifndef SACCADE_RUNTIME_LOG_WRITER_H
#define SACCADE_RUNTIME_LOG_WRITER_H

#include "proto/core/buffer.h"
#include "proto/core/slice.h"

struct log_writer;

enum log_urgency {
    /* The caller goes on at once. These leave a quarter of the queue to the others. */
    LOG_ROUTINE,
    /* The caller waits until it is written, so that it outlasts a crash and precedes whatever the
     * caller does next. After one wait in vain, nobody waits until the reader has caught up. */
    LOG_URGENT,
};

/* Makes the line that stands for those that were dropped. Called on the writer's thread. */
typedef void log_gap_fn(uint64_t lines, struct buffer *line);

/* Up to queue_bytes wait while as many are being written. It lasts as long as the process. NULL if
 * it cannot start. */
struct log_writer *log_writer_start(int descriptor, size_t queue_bytes, log_gap_fn *describe_gap);

/* Copies the text, or drops all of it. */
void log_writer_add(struct log_writer *writer, struct slice text, enum log_urgency urgency);

/* Waits until all is written, or for that long. */
void log_writer_flush(struct log_writer *writer, uint64_t patience_ns);

uint64_t log_writer_dropped_lines(struct log_writer *writer);

#endif
