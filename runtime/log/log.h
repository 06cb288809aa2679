/* Lines for the operator, on standard error. Any thread.
 * Whatever becomes of the reader, no call waits long: see runtime/log/writer.h. */
#ifndef SACCADE_RUNTIME_LOG_LOG_H
#define SACCADE_RUNTIME_LOG_LOG_H

#include "proto/core/slice.h"
#include "runtime/log/format.h"

/* Always exactly one line, whatever a file is called. Unless the reader has stalled, it and all
 * before it are written when the call returns.
 * The three differ in the level that a JSON log or the journal gives them: info, warning and error.
 */
void log_line(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);

/* The same on standard output, for a command's report. */
void print_line(const char *format, ...) PRINTF_LIKE(1);

/* For what may happen on every request. It never waits. */
void log_routine(const struct log_entry *entry);

/* What a library has printed to stderr, in pieces of any size. */
void log_foreign(struct slice text);

/* Makes each line a JSON object from now on. Call it before any thread starts. */
void log_use_json(void);

/* Waits, for a second at most, until every line is written. Call it before _exit; exit does. */
void log_flush(void);

/* Since the start, because the reader was too slow or writing failed. */
uint64_t log_dropped_lines(void);

#endif
