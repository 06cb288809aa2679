/* Lines for the operator, on standard error. Any thread. */
#ifndef SACCADE_RUNTIME_LOG_H
#define SACCADE_RUNTIME_LOG_H

#include "proto/status.h"

/* Always exactly one line: control characters and bad UTF-8, as in a file's name, become \xNN. */
void log_line(const char *format, ...) PRINTF_LIKE(1);

/* The same on standard output, for a command's report. */
void print_line(const char *format, ...) PRINTF_LIKE(1);

#endif
