/* One line of the log, as text or as JSON. Any thread; no I/O. */
#ifndef SACCADE_RUNTIME_LOG_FORMAT_H
#define SACCADE_RUNTIME_LOG_FORMAT_H

#include "proto/core/buffer.h"

#include <time.h>

enum log_level { LEVEL_INFO, LEVEL_WARNING, LEVEL_ERROR };

/* One with no value, or an empty one, is left out. */
struct log_field {
    const char *name, *value;
    bool is_number;
};

struct log_entry {
    enum log_level level;
    const char *message;
    const struct log_field *fields;
    int field_count;
};

/* Each appends exactly one line of valid UTF-8. As text, only an entry with fields shows its time,
 * unless that is zero, and control characters and bad UTF-8 become \xNN. */
void log_format_text(struct buffer *out, const struct log_entry *entry, struct timespec time);
void log_format_json(struct buffer *out, const struct log_entry *entry, struct timespec time);

#endif
