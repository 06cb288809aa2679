/* Files go from the upload through the window to the outbox. Each of the three is bounded, and a
 * full one stops the one before it, back to the socket. Every event ends in advance(). */
#include "server/request/stream/stream.h"

#include "proto/http/stream_reply.h"
#include "runtime/os/clock.h"
#include "server/request/stream/outbox.h"
#include "server/request/stream/window.h"

#include <stdlib.h>

enum { TICK_MS = 50 };

struct stream {
    uv_timer_t tick; /* for what has no event: room that others leave, a stalled client, a drain */
    struct connection *connection;
    struct upload *upload; /* NULL once it has no more to give; the rest is then discarded */
    struct window window;
    struct outbox *outbox;
    struct stream_reply reply;
    struct error outcome;
    uint64_t first_doubtful;
    bool has_last_line;
    bool upload_rests;   /* it was refused memory, and is not asked again before the next tick */
    uint64_t refused_ns; /* since when, for this file */
};

static void on_tick_closed(uv_handle_t *tick) {
    free(tick->data);
}

static void destroy(void *context) {
    struct stream *stream = context;
    upload_destroy(stream->upload);
    window_dispose(&stream->window);
    outbox_destroy(stream->outbox);
    uv_close((uv_handle_t *)&stream->tick, on_tick_closed);
}

static bool is_uploading(const struct stream *stream) {
    return stream->upload && !upload_has_arrived(stream->upload);
}

static void stop_upload(struct stream *stream) {
    upload_destroy(stream->upload);
    stream->upload = NULL;
    connection_pause_body(stream->connection, false);
}

static void end_early(struct stream *stream) {
    stop_upload(stream);
    window_clear(&stream->window);
}

/* The stream's own items will make room as they finish; after that only other clients can. */
static void wait_for_memory(struct stream *stream) {
    bool holds_some = !window_is_empty(&stream->window);
    bool is_first_refusal = holds_some || !stream->refused_ns;
    if (is_first_refusal) stream->refused_ns = holds_some ? 0 : clock_now_ns();
    stream->upload_rests =
        is_first_refusal || window_awaits_memory(&stream->window, upload_held_bytes(stream->upload),
                                                 stream->refused_ns);
    if (!stream->upload_rests) upload_refuse_memory(stream->upload);
}

static void take_files(struct stream *stream) {
    while (stream->upload && !stream->upload_rests && window_has_room(&stream->window)) {
        struct unpacked_file file;
        switch (upload_next(stream->upload, window_held_bytes(&stream->window), &file,
                            &stream->outcome)) {
        case UPLOAD_PENDING: return;
        case UPLOAD_NEEDS_MEMORY: wait_for_memory(stream); break;
        case UPLOAD_ENDED:
            stream->first_doubtful = upload_first_doubtful(stream->upload);
            stop_upload(stream);
            break;
        case UPLOAD_FILE:
            stream->refused_ns = 0;
            if (window_add(&stream->window, &file, &stream->outcome) != ST_OK) stop_upload(stream);
        }
    }
}

/* The head waits for the first line, so that a stream that fails before any gets a plain error. */
static void begin_reply(struct stream *stream) {
    if (!stream->reply.items)
        connection_begin_parts(stream->connection, stream_reply_media_type(&stream->reply));
}

/* Some parameters can be checked only against a result. Once one file has got through with them,
 * it is a later file that is at fault. */
static bool is_requests_fault(const struct stream *stream, const struct error *error) {
    return error->status == ST_BAD_PARAMETER && stream->reply.items == stream->reply.failed;
}

static void write_item(struct stream *stream, struct item *item) {
    struct job *job = &item->task.job;
    if (is_requests_fault(stream, &job->error)) {
        stream->outcome = job->error;
        end_early(stream);
        return;
    }
    begin_reply(stream);
    if (job->error.status != ST_OK) {
        struct buffer line = {0};
        stream_reply_error(&stream->reply, item->file.name, &job->error, &line);
        outbox_add(stream->outbox, line, 0);
        return;
    }
    struct result_frame frame =
        stream_reply_frame(&stream->reply, item->file.name, &job->result, parts_size(&job->reply));
    outbox_add(stream->outbox, frame.before, 0);
    for (int i = 0; i < parts_count(&job->reply); i++)
        outbox_add(stream->outbox, buffer_take(parts_at(&job->reply, i)),
                   i ? 0 : frame.skipped_bytes);
    outbox_add(stream->outbox, frame.after, 0);
}

/* False if there was none to write. */
static bool write_items(struct stream *stream) {
    uint64_t before = stream->reply.items;
    for (struct item *item;
         !outbox_is_full(stream->outbox) && (item = window_pop(&stream->window));) {
        write_item(stream, item);
        item_destroy(item);
    }
    return stream->reply.items > before;
}

static void write_last_line(struct stream *stream) {
    struct buffer line = {0};
    begin_reply(stream);
    if (stream->outcome.status != ST_OK)
        exchange_set_error(connection_exchange(stream->connection), &stream->outcome);
    stream_reply_end(&stream->reply, &stream->outcome, stream->first_doubtful, &line);
    outbox_add(stream->outbox, line, 0);
    stream->has_last_line = true;
}

/* A client that is still sending could be deadlocked. Any other may keep one window waiting. */
static bool may_spill(const struct stream *stream) {
    return is_uploading(stream) ||
           window_held_bytes(&stream->window) + outbox_held_bytes(stream->outbox) >
               connection_group(stream->connection)->streams.window_bytes;
}

static void submit_items(struct stream *stream) {
    window_submit(&stream->window,
                  (struct surroundings){.upload_bytes =
                                            stream->upload ? upload_held_bytes(stream->upload) : 0,
                                        .outbox_bytes = outbox_held_bytes(stream->outbox),
                                        .outbox_is_full = outbox_is_full(stream->outbox)});
    connection_owe_results(stream->connection,
                           !window_is_empty(&stream->window) || stream->refused_ns);
}

static void advance(void *context) {
    struct stream *stream = context;
    if (window_check(&stream->window, &stream->outcome) != ST_OK) end_early(stream);
    do {
        outbox_advance(stream->outbox, may_spill(stream));
        take_files(stream);
    } while (write_items(stream));
    submit_items(stream);
    if (stream->upload || !window_is_empty(&stream->window)) return;

    if (!stream->reply.items && stream->outcome.status != ST_OK) {
        connection_reply_error(stream->connection, &stream->outcome);
        destroy(stream);
    } else if (!stream->has_last_line) {
        write_last_line(stream);
        outbox_advance(stream->outbox, false);
    } else if (outbox_is_empty(stream->outbox)) {
        connection_end_parts(stream->connection);
        destroy(stream);
    }
}

/* A client that sends everything first needs all of the drain, to finish sending and then read. */
static bool is_out_of_grace(const struct stream *stream) {
    const struct connections *all = connection_group(stream->connection);
    return all->draining && ((is_uploading(stream) && outbox_is_ignored(stream->outbox)) ||
                             clock_now_ns() - all->drain_began_ns >= all->streams.drain_grace_ns);
}

static enum status check_may_go_on(const struct stream *stream, struct error *error) {
    const struct error *hang = &stream->window.service->watchdog.hang;
    if (hang->status != ST_OK) return FAIL(error, hang->status, "%s", hang->message);
    if (is_out_of_grace(stream))
        return FAIL(
            error, ST_DRAINING,
            "the server is shutting down; send the files that have no result when it is back");
    return is_uploading(stream) ? outbox_check_jam(stream->outbox, error) : ST_OK;
}

static void on_tick(uv_timer_t *tick) {
    struct stream *stream = tick->data;
    if (!stream->has_last_line && check_may_go_on(stream, &stream->outcome) != ST_OK)
        end_early(stream);
    stream->upload_rests = false;
    advance(stream);
}

static void on_data(void *context, struct slice data) {
    struct stream *stream = context;
    if (!stream->upload) return;
    upload_add(stream->upload, data);
    advance(stream);
}

static void on_end(void *context, const struct error *outcome) {
    struct stream *stream = context;
    if (stream->upload) upload_end(stream->upload, outcome);
    advance(stream);
}

static void on_sent(void *context) {
    struct stream *stream = context;
    outbox_sent(stream->outbox);
    advance(stream);
}

void stream_start(struct service *service, struct connection *connection, struct upload *upload,
                  const struct job *pattern) {
    struct connections *all = connection_group(connection);
    struct error error;
    bool has_room = streams_check_room(&all->streams, &error) == ST_OK;
    struct stream *stream = has_room ? malloc(sizeof *stream) : NULL;
    struct outbox *outbox = stream ? outbox_create(connection, advance, stream) : NULL;
    if (!outbox) {
        if (has_room) (void)FAIL_MEMORY(&error);
        connection_reply_error(connection, &error);
        upload_destroy(upload);
        free(stream);
        return;
    }
    *stream = (struct stream){
        .connection = connection,
        .upload = upload,
        .outbox = outbox,
        .first_doubtful = UINT64_MAX,
        .reply = {.format = (enum result_format)pattern->options.format, .began = time(NULL)}};
    window_init(&stream->window, service, connection, pattern, advance, stream);
    uv_timer_init(all->streams.loop, &stream->tick);
    stream->tick.data = stream;
    uv_timer_start(&stream->tick, on_tick, TICK_MS, TICK_MS);
    upload_watch(upload, advance, stream);
    connection_take_body(connection,
                         (struct body_handler){on_data, on_end, destroy, on_sent, stream});
    advance(stream);
}
