#include "server/request/stream/stream_sink.h"

#include "proto/http/stream_reply.h"
#include "runtime/os/clock.h"
#include "server/request/stream/outbox.h"

#include <stdlib.h>

struct stream {
    struct outbox *outbox;
    struct stream_reply reply;
    bool has_last_line;
};

static enum status open_stream(struct inference *inference, struct error *error) {
    struct window *window = &inference->window;
    struct stream *stream = malloc(sizeof *stream);
    struct outbox *outbox =
        stream ? outbox_create(inference->request, window->dispatcher, inference_advance, inference)
               : NULL;
    if (!outbox) {
        free(stream);
        return FAIL_MEMORY(error);
    }
    *stream = (struct stream){outbox, {(enum result_format)window->options.format, time(NULL)}};
    inference->sink_state = stream;
    return ST_OK;
}

static void close_stream(struct inference *inference) {
    struct stream *stream = inference->sink_state;
    outbox_destroy(stream->outbox);
    free(stream);
}

static void measure(struct inference *inference) {
    const struct stream *stream = inference->sink_state;
    inference->window.sink_bytes = outbox_held_bytes(stream->outbox);
    inference->window.is_sink_full = outbox_is_full(stream->outbox);
}

/* A client that is still sending could be deadlocked, so its results may always spill. Any other
 * may keep one window waiting. In a drain, a client that sends everything first needs all of the
 * time, to finish sending and then read. */
static enum status flush(struct inference *inference, struct error *error) {
    const struct window *window = &inference->window;
    const struct streams *streams = &window->dispatcher->streams;
    struct outbox *outbox = ((struct stream *)inference->sink_state)->outbox;
    bool is_uploading = inference->has_source && !inference->request->has_body_ended;
    outbox_advance(outbox, is_uploading || window->held_bytes + outbox_held_bytes(outbox) >
                                               streams->window_bytes);
    measure(inference);
    if (!inference->has_source && !window->count) return ST_OK;
    if (streams->drain_began_ns && ((is_uploading && outbox_is_ignored(outbox)) ||
                                    clock_now_ns() - streams->drain_began_ns >= streams->grace_ns))
        return FAIL(
            error, ST_DRAINING,
            "the server is shutting down; send the files that have no result when it is back");
    return is_uploading ? outbox_check_jam(outbox, error) : ST_OK;
}

/* The head waits for the first line, so that a stream that fails before any gets a plain error. */
static void begin_reply(struct inference *inference) {
    const struct stream *stream = inference->sink_state;
    if (!inference->request->is_in_parts)
        request_begin_parts(inference->request, stream_reply_media_type(&stream->reply));
}

static void add_result(struct stream *stream, const char *name, struct job *job) {
    struct result_frame frame =
        stream_reply_frame(&stream->reply, name, &job->result, parts_size(&job->reply));
    outbox_add(stream->outbox, frame.before, 0);
    for (int i = 0; i < parts_count(&job->reply); i++)
        outbox_add(stream->outbox, buffer_take(parts_at(&job->reply, i)),
                   i ? 0 : frame.skipped_bytes);
    outbox_add(stream->outbox, frame.after, 0);
}

static enum status take(struct inference *inference, struct item *item, struct error *error) {
    struct stream *stream = inference->sink_state;
    const struct error *outcome = &item->file.error;
    /* Some parameters can be checked only against a result. Once one file has got through with
     * them, it is a later file that is at fault. */
    if (outcome->status == ST_BAD_PARAMETER && stream->reply.items == stream->reply.failed) {
        *error = *outcome;
        return error->status;
    }
    const char *name = item->file.name ? item->file.name : "";
    stream->reply.skipped = (uint64_t)item->index - stream->reply.items;
    stream->reply.has_time = item->file.frame.has_time;
    stream->reply.time_s = item->file.frame.time_s;
    begin_reply(inference);
    if (outcome->status == ST_OK) {
        add_result(stream, name, &item->task.job);
    } else {
        struct buffer line = {0};
        stream_reply_error(&stream->reply, name, outcome, &line);
        outbox_add(stream->outbox, line, 0);
    }
    measure(inference);
    return ST_OK;
}

static bool finish(struct inference *inference) {
    struct stream *stream = inference->sink_state;
    if (!stream->has_last_line) {
        struct buffer line = {0};
        begin_reply(inference);
        if (inference->outcome.status != ST_OK)
            exchange_set_error(&inference->request->exchange, &inference->outcome);
        stream_reply_end(&stream->reply, &inference->outcome, inference->first_doubtful, &line);
        outbox_add(stream->outbox, line, 0);
        outbox_advance(stream->outbox, false);
        stream->has_last_line = true;
    }
    if (!outbox_is_empty(stream->outbox)) return false;
    request_end_parts(inference->request);
    return true;
}

const struct result_sink stream_sink = {open_stream, flush, take, finish, close_stream};
