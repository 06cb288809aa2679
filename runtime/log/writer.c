#include "runtime/log/writer.h"

#include "runtime/os/clock.h"
#include "runtime/os/thread.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { URGENT_WAIT_MS = 200 };

struct log_writer {
    int descriptor;
    log_gap_fn *describe_gap;
    size_t queue_bytes;
    atomic_uint_fast64_t dropped;

    /* The thread's own. */
    char *taken;
    uint64_t unreported;
    bool in_line, line_is_torn; /* what was written last has no newline; and never will have */

    pthread_mutex_t lock; /* over what follows */
    pthread_cond_t has_work, has_written;
    char *queue;
    size_t queued_bytes;
    uint64_t overflow;    /* lines that were dropped behind those in the queue */
    uint64_t added, done; /* calls to log_writer_add */
    bool stalled;

    char space[];
};

static uint64_t count_lines(struct slice text) {
    uint64_t count = 0;
    for (size_t i = 0; i < text.size; i++) count += text.data[i] == '\n';
    return count;
}

/* A pipe keeps this much together when other processes write to it too. */
static size_t piece_size(struct slice text) {
    if (text.size <= PIPE_BUF) return text.size;
    const char *newline = memrchr(text.data, '\n', PIPE_BUF);
    return newline ? (size_t)(newline + 1 - text.data) : PIPE_BUF;
}

/* Returns the part that could not be written. */
static struct slice write_text(struct log_writer *writer, struct slice text) {
    while (text.size) {
        struct slice piece = writer->line_is_torn ? (struct slice){"\n", 1}
                                                  : (struct slice){text.data, piece_size(text)};
        ssize_t written = write(writer->descriptor, piece.data, piece.size);
        if (written > 0) {
            writer->in_line = piece.data[written - 1] != '\n';
            if (!writer->line_is_torn) slice_take(&text, written);
            writer->line_is_torn = false;
        } else if (written < 0 && (errno == EAGAIN || errno == EINTR)) {
            poll(&(struct pollfd){.fd = writer->descriptor, .events = POLLOUT}, 1, -1);
        } else {
            writer->line_is_torn = writer->in_line;
            break;
        }
    }
    return text;
}

static void report_gap(struct log_writer *writer) {
    if (!writer->unreported) return;
    struct buffer line = {0};
    writer->describe_gap(writer->unreported, &line);
    writer->line_is_torn = writer->in_line;
    if (!line.failed && !write_text(writer, (struct slice){line.data, line.size}).size)
        writer->unreported = 0;
    buffer_free(&line);
}

/* What fails is not tried again: that would take a timer, and an idle daemon must not wake. */
static void write_taken(struct log_writer *writer, size_t size, uint64_t overflow) {
    report_gap(writer);
    uint64_t unwritten = count_lines(write_text(writer, (struct slice){writer->taken, size}));
    atomic_fetch_add(&writer->dropped, unwritten);
    writer->unreported += unwritten + overflow;
    if (!unwritten) report_gap(writer);
}

static void *run(void *argument) {
    struct log_writer *writer = argument;
    pthread_setname_np(pthread_self(), "saccade-log");
    pthread_mutex_lock(&writer->lock);
    for (;;) {
        if (writer->done == writer->added) writer->stalled = false;
        while (writer->done == writer->added) pthread_cond_wait(&writer->has_work, &writer->lock);
        char *full = writer->queue;
        size_t size = writer->queued_bytes;
        uint64_t overflow = writer->overflow, added = writer->added;
        writer->queue = writer->taken;
        writer->taken = full;
        writer->queued_bytes = writer->overflow = 0;
        pthread_mutex_unlock(&writer->lock);
        write_taken(writer, size, overflow);
        pthread_mutex_lock(&writer->lock);
        writer->done = added;
        pthread_cond_broadcast(&writer->has_written);
    }
    return NULL;
}

struct log_writer *log_writer_start(int descriptor, size_t queue_bytes, log_gap_fn *describe_gap) {
    struct log_writer *writer = malloc(sizeof *writer + 2 * queue_bytes);
    if (!writer) return NULL;
    *writer = (struct log_writer){.descriptor = descriptor,
                                  .describe_gap = describe_gap,
                                  .queue_bytes = queue_bytes,
                                  .queue = writer->space,
                                  .taken = writer->space + queue_bytes};
    condition_init(&writer->has_written);
    pthread_cond_init(&writer->has_work, NULL);
    pthread_mutex_init(&writer->lock, NULL);

    /* SIGPIPE and SIGXFSZ go to the thread that wrote, which inherits this mask. */
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run, writer);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (!failure) return writer;
    free(writer);
    return NULL;
}

/* With the lock. False if the time ran out. */
static bool await_writing(struct log_writer *writer, uint64_t patience_ns) {
    uint64_t until_ns = clock_now_ns() + patience_ns, wanted = writer->added;
    while (writer->done < wanted)
        if (!condition_wait_until(&writer->has_written, &writer->lock, until_ns)) break;
    return writer->done >= wanted;
}

void log_writer_add(struct log_writer *writer, struct slice text, enum log_urgency urgency) {
    size_t limit = urgency == LOG_URGENT ? writer->queue_bytes : writer->queue_bytes / 4 * 3;
    pthread_mutex_lock(&writer->lock);
    if (writer->queued_bytes + text.size <= limit) {
        memcpy(writer->queue + writer->queued_bytes, text.data, text.size);
        writer->queued_bytes += text.size;
    } else {
        uint64_t lines = count_lines(text);
        writer->overflow += lines;
        atomic_fetch_add(&writer->dropped, lines);
    }
    writer->added++;
    pthread_cond_signal(&writer->has_work);
    if (urgency == LOG_URGENT && !writer->stalled &&
        !await_writing(writer, URGENT_WAIT_MS * NS_PER_MS))
        writer->stalled = true;
    pthread_mutex_unlock(&writer->lock);
}

void log_writer_flush(struct log_writer *writer, uint64_t patience_ns) {
    pthread_mutex_lock(&writer->lock);
    await_writing(writer, patience_ns);
    pthread_mutex_unlock(&writer->lock);
}

uint64_t log_writer_dropped_lines(struct log_writer *writer) {
    return atomic_load(&writer->dropped);
}
