#include "proto/core/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define STATUS_ROW(name, code, http, cause) {code, http},
static const struct {
    const char *code;
    int http;
} rows[] = {STATUS_LIST(STATUS_ROW)};

const char *status_code(enum status status) {
    return rows[status].code;
}

int status_http(enum status status) {
    return rows[status].http;
}

void error_set(struct error *error, enum status status, const char *format, ...) {
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error->status = status;
    memcpy(error->message, message, strlen(message) + 1);
}

void error_prefix(struct error *error, const char *format, ...) {
    struct error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    size_t used = strlen(error->message);
    size_t kept = strnlen(cause.message, sizeof error->message - 1 - used);
    memcpy(error->message + used, cause.message, kept);
    error->message[used + kept] = '\0';
}
