/* Items go from the source through the window to the sink. Each of the three is bounded, and a full
 * one stops the one before it, back to the client. Every event ends in inference_advance. */
#include "server/request/inference.h"

#include "runtime/os/clock.h"

#include <stdlib.h>

/* For what a stream has no event for: room that others leave, a stalled client, a drain. */
#define STREAM_TICK_NS (50 * NS_PER_MS)

static struct dispatcher *dispatcher_of(const struct inference *inference) {
    return inference->window.dispatcher;
}

static bool is_stream(const struct inference *inference) {
    return inference->window.subscriber.is_stream;
}

static void close_source(struct inference *inference) {
    if (!inference->has_source) return;
    inference->has_source = inference->awaits_memory = false;
    if (is_stream(inference)) inference->window.source_bytes = 0;
    if (inference->protocol.source->close) inference->protocol.source->close(inference);
}

static void end_items(struct inference *inference, const struct error *cause) {
    inference->outcome = *cause;
    close_source(inference);
    window_clear(&inference->window);
}

/* The request is no longer its to use. */
static void detach(struct inference *inference) {
    struct dispatcher *dispatcher = dispatcher_of(inference);
    inference->request = NULL;
    if (inference->sink && inference->sink->close) inference->sink->close(inference);
    if (offload_withdraw(&inference->offload)) inference->is_offloaded = false;
    if (!inference->ref.model) model_ref_release(dispatcher->registry, &inference->ref);
    backlog_set_stream(&dispatcher->backlog, &inference->stream_bytes, 0);
    dispatcher_unsubscribe(dispatcher, &inference->window.subscriber);
}

static void destroy_if_unused(struct inference *inference) {
    if (inference->window.submitted || inference->is_offloaded) return;
    if (inference->protocol.source->dispose) inference->protocol.source->dispose(inference);
    if (inference->protocol.dispose) inference->protocol.dispose(inference);
    model_ref_release(dispatcher_of(inference)->registry, &inference->ref);
    free(inference);
}

static enum status take_items(struct inference *inference, struct error *error) {
    while (inference->has_source && !inference->is_offloaded &&
           window_has_room(&inference->window)) {
        struct unpacked_file file = {0};
        switch (inference->protocol.source->next(inference, &file, &inference->outcome)) {
        case SOURCE_PENDING: return ST_OK;
        case SOURCE_ITEM: TRY(window_add(&inference->window, &file, error)); break;
        case SOURCE_ENDED: close_source(inference); break;
        }
    }
    return ST_OK;
}

static enum status check_deadline(struct inference *inference, struct error *error) {
    struct window *window = &inference->window;
    bool is_timed = window->options.timeout_ms && !inference->is_untimed && !is_stream(inference);
    window->deadline_ns =
        is_timed ? inference->request->exchange.began_ns + window->options.timeout_ms * NS_PER_MS
                 : 0;
    if (!is_timed || clock_now_ns() < window->deadline_ns) return ST_OK;
    job_explain_deadline(&window->options, error);
    return error->status;
}

/* Sets *has_moved if the sink took an item, which makes room for more. */
static enum status move_items(struct inference *inference, bool *has_moved, struct error *error) {
    struct window *window = &inference->window;
    if (inference->sink->flush) TRY(inference->sink->flush(inference, error));
    TRY(take_items(inference, error));
    TRY(check_deadline(inference, error));
    if (is_stream(inference))
        backlog_set_stream(&window->dispatcher->backlog, &inference->stream_bytes,
                           window_held_bytes(window));
    TRY(window_advance(window, error));
    for (struct item *item; !window->is_sink_full && (item = window_pop(window));) {
        enum status status = inference->sink->take(inference, item, error);
        item_drop(item);
        TRY(status);
        *has_moved = true;
    }
    return ST_OK;
}

/* True once the request has its reply. */
static bool finish(struct inference *inference) {
    const struct error *outcome = &inference->outcome;
    if (inference->has_source || inference->window.count) return false;
    if (inference->sink && !inference->is_offloaded &&
        (outcome->status == ST_OK || inference->request->is_in_parts) &&
        inference->sink->finish(inference))
        return true;
    if (outcome->status == ST_OK || inference->request->is_in_parts) return false;
    bool lacks_room = outcome->status == ST_QUEUE_FULL || outcome->status == ST_OUT_OF_MEMORY;
    request_refuse(inference->request, outcome, lacks_room ? SKIP_IF_SHORT : SKIP_IF_UNREAD);
    return true;
}

/* Streams' ticks coincide, so that one search of the dispatcher's serves them all. */
static uint64_t next_wake_ns(const struct inference *inference) {
    if (!is_stream(inference)) return inference->window.deadline_ns;
    uint64_t tick_ns = (clock_now_ns() / STREAM_TICK_NS + 1) * STREAM_TICK_NS;
    uint64_t deadline_ns = window_next_deadline_ns(&inference->window);
    return deadline_ns && deadline_ns < tick_ns ? deadline_ns : tick_ns;
}

static void serve(struct inference *inference) {
    struct error error;
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        if ((inference->sink ? move_items(inference, &has_moved, &error)
                             : check_deadline(inference, &error)) != ST_OK)
            end_items(inference, &error);
    }
    if (finish(inference)) {
        detach(inference);
        return;
    }
    if (is_stream(inference))
        request_owe_results(inference->request,
                            inference->window.count || inference->awaits_memory);
    dispatcher_wake_at(dispatcher_of(inference), &inference->window.subscriber,
                       next_wake_ns(inference));
}

void inference_advance(void *context) {
    struct inference *inference = context;
    if (inference->request) serve(inference);
    if (!inference->request) destroy_if_unused(inference);
}

void inference_wake(struct inference *inference, const struct error *failure) {
    if (failure) end_items(inference, failure);
    inference_advance(inference);
}

static void on_wake(struct subscriber *subscriber, const struct error *failure) {
    inference_wake((struct inference *)subscriber, failure);
}

static void on_abandon(void *context) {
    struct inference *inference = context;
    end_items(inference, &(struct error){ST_CANCELLED});
    detach(inference);
    destroy_if_unused(inference);
}

static void on_offloaded(void *context) {
    ((struct inference *)context)->is_offloaded = false;
    inference_advance(context);
}

void inference_offload(struct inference *inference, void (*work)(void *inference)) {
    inference->offload = (struct offload){work, on_offloaded, inference};
    inference->is_offloaded = true;
    offload_submit(&dispatcher_of(inference)->offloads, &inference->offload);
}

enum status inference_check_room(struct inference *inference, size_t bytes, struct error *error) {
    const struct window *window = &inference->window;
    if (!inference->is_admitted)
        TRY(scheduler_check_room(window->dispatcher->scheduler, window->model,
                                 window->options.latest, error));
    return backlog_check(&window->dispatcher->backlog, &inference->request->share, bytes,
                         !atomic_load(&window->model->schedule.accepted), error);
}

/* Once every item has begun, the quickest way to free their memory is to finish. */
enum status inference_reserve(struct inference *inference, size_t bytes, struct error *error) {
    struct window *window = &inference->window;
    if (inference->has_source || window_has_unsubmitted(window))
        TRY(inference_check_room(inference, bytes, error));
    inference->is_admitted = true;
    window->source_bytes = bytes;
    backlog_set(&window->dispatcher->backlog, &inference->request->share, bytes);
    return ST_OK;
}

static enum status open_sink(struct inference *inference, const struct result_sink *sink,
                             struct error *error) {
    if (sink->open) TRY(sink->open(inference, error));
    if (inference->sink && inference->sink->close) inference->sink->close(inference);
    inference->sink = sink;
    return ST_OK;
}

enum status inference_become_stream(struct inference *inference, struct error *error) {
    struct dispatcher *dispatcher = dispatcher_of(inference);
    backlog_set(&dispatcher->backlog, &inference->request->share, 0);
    TRY(dispatcher_add_stream(dispatcher, &inference->window.subscriber, error));
    return open_sink(inference, inference->protocol.stream_sink, error);
}

static void fill(struct window *window, int64_t index, struct job *job) {
    struct inference *inference = (struct inference *)window;
    inference->protocol.source->fill(inference, index, job);
}

static enum status begin(struct inference *inference, struct error *error) {
    struct window *window = &inference->window;
    int64_t timeout_ms = window->options.timeout_ms;
    window->model = inference->ref.model;
    window->options = job_default_options(window->model);
    window->options.timeout_ms = timeout_ms;
    exchange_set_model(&inference->request->exchange, window->model);
    TRY(inference->protocol.read_options(inference, &inference->query, error));
    TRY(open_sink(inference, inference->protocol.sink, error));
    inference->has_source = inference->protocol.source->open(inference, error) == ST_OK;
    return error->status;
}

static void on_model_settled(void *context, const struct error *outcome) {
    struct inference *inference = context;
    inference->outcome = *outcome;
    if (outcome->status == ST_OK && inference->ref.model) begin(inference, &inference->outcome);
    inference_advance(inference);
}

void inference_start(struct dispatcher *dispatcher, struct request *request,
                     const struct protocol *protocol, const struct inference_target *target) {
    struct error error = {ST_OK};
    struct inference *inference = NULL;
    if (request_admit(request, &error) == ST_OK &&
        !(inference = calloc(1, sizeof *inference + protocol->state_bytes)))
        (void)FAIL_MEMORY(&error);
    if (!inference) {
        request_refuse(request, &error, SKIP_IF_SHORT);
        return;
    }
    struct window *window = &inference->window;
    window->subscriber.on_wake = on_wake;
    window->dispatcher = dispatcher;
    window->sender = request->sender;
    window->fill = protocol->source->fill ? fill : NULL;
    window->options.timeout_ms = target->timeout_ms;
    window_open(window);
    inference->request = request;
    inference->protocol = *protocol;
    inference->state = inference + 1;
    inference->first_doubtful = UINT64_MAX;
    inference->query = target->query;
    inference->ref = (struct model_ref){on_model_settled, inference};
    request->responder = (struct responder){on_abandon, inference_advance, inference};
    model_ref_acquire(dispatcher->registry, &inference->ref, target->model, target->version,
                      &error);
    on_model_settled(inference, &error);
}
