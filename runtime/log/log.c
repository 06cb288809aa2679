#include "runtime/log/log.h"

#include "runtime/log/writer.h"
#include "runtime/os/clock.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

enum { MESSAGE_BYTES = 2048, QUEUE_BYTES = 1 << 20 };

static atomic_bool as_json;
static bool to_journal;
/* Started by the first line. If it is NULL after that, each caller writes for itself. */
static struct log_writer *_Atomic writer;

/* The line that a library has begun. */
static struct {
    pthread_mutex_t lock;
    char text[MESSAGE_BYTES];
    size_t size;
} foreign = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The variable is inherited by processes whose standard error leads elsewhere. */
__attribute__((constructor)) static void detect_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat about;
    if (!stream || fstat(STDERR_FILENO, &about) != 0) return;
    char ours[48];
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)about.st_dev, (uintmax_t)about.st_ino);
    to_journal = strcmp(stream, ours) == 0;
}

/* The journal takes the priority off each line, and adds the time. */
static void format_entry(struct buffer *line, const struct log_entry *entry) {
    static const int priorities[] = {
        [LEVEL_INFO] = LOG_INFO, [LEVEL_WARNING] = LOG_WARNING, [LEVEL_ERROR] = LOG_ERR};
    struct timespec now = {0};
    if (to_journal) buffer_printf(line, "<%d>", priorities[entry->level]);
    if (as_json || !to_journal) clock_gettime(CLOCK_REALTIME, &now);
    (as_json ? log_format_json : log_format_text)(line, entry, now);
}

static void describe_gap(uint64_t lines, struct buffer *line) {
    char message[128];
    snprintf(message, sizeof message,
             "saccade: %" PRIu64 " line(s) were dropped, because the log was stalled or full",
             lines);
    format_entry(line, &(struct log_entry){LEVEL_WARNING, message});
}

/* The child of a fork lacks its thread. */
static void forget_writer(void) {
    writer = NULL;
}

static void start_writer(void) {
    writer = log_writer_start(STDERR_FILENO, QUEUE_BYTES, describe_gap);
    pthread_atfork(NULL, NULL, forget_writer);
}

static void send_text(struct slice text, enum log_urgency urgency) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_writer);
    if (writer)
        log_writer_add(writer, text, urgency);
    else
        dprintf(STDERR_FILENO, "%.*s", (int)text.size, text.data);
}

static void send_entry(const struct log_entry *entry, enum log_urgency urgency) {
    struct buffer line = {0};
    format_entry(&line, entry);
    if (!line.failed) send_text((struct slice){line.data, line.size}, urgency);
    buffer_free(&line);
}

static void send_message(enum log_level level, const char *format, va_list arguments) {
    char message[MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, arguments);
    send_entry(&(struct log_entry){level, message}, LOG_URGENT);
}

void log_line(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    send_message(LEVEL_INFO, format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    send_message(LEVEL_WARNING, format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    send_message(LEVEL_ERROR, format, arguments);
    va_end(arguments);
}

void print_line(const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    struct buffer line = {0};
    log_format_text(&line, &(struct log_entry){.message = message}, (struct timespec){0});
    fputs(buffer_text(&line), stdout);
    buffer_free(&line);
}

void log_routine(const struct log_entry *entry) {
    send_entry(entry, LOG_ROUTINE);
}

/* With the lock. */
static void end_foreign_line(void) {
    foreign.text[foreign.size] = '\0';
    if (foreign.size) send_entry(&(struct log_entry){LEVEL_WARNING, foreign.text}, LOG_URGENT);
    foreign.size = 0;
}

void log_foreign(struct slice text) {
    if (!as_json && !to_journal) {
        send_text(text, LOG_URGENT);
        return;
    }
    pthread_mutex_lock(&foreign.lock);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\n' || foreign.size == sizeof foreign.text - 1) end_foreign_line();
        if (text.data[i] != '\n') foreign.text[foreign.size++] = text.data[i];
    }
    pthread_mutex_unlock(&foreign.lock);
}

void log_use_json(void) {
    as_json = true;
}

/* As a destructor, it follows the functions of atexit and C++'s static destructors. */
__attribute__((destructor)) void log_flush(void) {
    pthread_mutex_lock(&foreign.lock);
    end_foreign_line();
    pthread_mutex_unlock(&foreign.lock);
    if (writer) log_writer_flush(writer, NS_PER_S);
}

uint64_t log_dropped_lines(void) {
    return writer ? log_writer_dropped_lines(writer) : 0;
}
