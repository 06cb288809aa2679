/* A call's life, and its replies in order. */
#include "server/routes/grpc/call.h"

#include "runtime/os/clock.h"

#include <stdlib.h>

enum {
    TICK_MS = 100,
    LATE_MS = 50,         /* so that a route meets the deadline first, and counts it */
    DRAIN_IDLE_MS = 1000, /* after which a stream is taken to have no message on its way */
};

static bool is_unary(const struct call *call) {
    return call->method->kind == METHOD_ADMIN || call->method->kind == METHOD_INFER;
}

static void on_closed(uv_handle_t *timer) {
    struct call *call = timer->data;
    struct backlog *backlog = &call->service->dispatcher.backlog;
    for (struct subrequest *each = TAILQ_FIRST(&call->subrequests), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        subrequest_destroy(each);
    }
    held_body_drop(&call->held, backlog);
    buffer_free(&call->start);
    buffer_free(&call->watch.message);
    free(call);
}

static void forget_request(void *context) {
    struct call *call = context;
    call->request = NULL;
    uv_close((uv_handle_t *)&call->timer, on_closed);
}

void call_reply(struct call *call, struct http_response response) {
    grpc_write_status(&call->request->trailers, ST_OK, NULL);
    response.status = 200;
    response.media_type = GRPC_MEDIA_TYPE;
    response.framing = HTTP_BY_CLOSING;
    request_reply(call->request, response);
    forget_request(call);
}

/* A write that is under way borrows from the call, and a reset is the only way to end it early. */
void call_end(struct call *call, const struct error *outcome) {
    struct request *request = call->request;
    if (request->is_writing) {
        request_abort(request);
        return;
    }
    if (!request->is_in_parts && outcome->status == ST_OK) {
        call_reply(call, (struct http_response){0});
        return;
    }
    if (request->is_in_parts) {
        if (outcome->status != ST_OK) exchange_set_error(&request->exchange, outcome);
        grpc_write_status(&request->trailers, outcome->status, outcome->message);
        request_end_parts(request);
    } else {
        request_fail(request, outcome);
    }
    forget_request(call);
}

void call_refuse(struct call *call, const struct error *error) {
    if (call->takes_no_more) return;
    call->takes_no_more = true;
    call->outcome = *error;
    if (error->status != ST_OK) call->request->exchange.is_counted_in_parts = false;
    if (is_unary(call) && error->status != ST_OK) call_end(call, error);
}

void call_write(struct call *call, struct slice message) {
    if (!call->request->is_in_parts) request_begin_parts(call->request, GRPC_MEDIA_TYPE);
    request_write(call->request, message);
}

/* Empty once all have been given. */
static struct slice next_block(struct subrequest *subrequest) {
    struct http_response *response = &subrequest->response;
    while (subrequest->sent_blocks <= parts_count(&response->rest)) {
        int index = subrequest->sent_blocks++;
        const struct buffer *block = index ? parts_at(&response->rest, index - 1) : &response->body;
        if (block->size) return (struct slice){block->data, block->size};
    }
    return (struct slice){0};
}

static void send_replies(struct call *call) {
    while (call->request && !call->request->is_writing) {
        struct subrequest *first = TAILQ_FIRST(&call->subrequests);
        if (!first || !first->is_answered) return;
        if (!first->has_message) {
            struct error failure = subrequest_failure(first);
            call_end(call, &failure);
            return;
        }
        struct slice block = next_block(first);
        call->active_ns = clock_now_ns();
        if (block.size)
            call_write(call, block);
        else
            subrequest_destroy(first);
    }
}

/* A stream that is in use goes on for as long as one of files would. */
static void end_for_drain(struct call *call) {
    const struct streams *streams = &call->service->dispatcher.streams;
    if (!streams->drain_began_ns || call->method->kind != METHOD_STREAM || call->prefix_bytes)
        return;
    uint64_t now_ns = clock_now_ns();
    struct error error;
    if (now_ns - streams->drain_began_ns < streams->grace_ns &&
        (call->count || now_ns - call->active_ns < DRAIN_IDLE_MS * NS_PER_MS))
        return;
    error_set(&error, ST_DRAINING,
              "the server is shutting down; send the requests that have no reply when it is back");
    call_refuse(call, &error);
}

static void tell_transport(struct call *call) {
    struct request *request = call->request;
    request->subrequest_bytes = 0;
    for (const struct subrequest *each = TAILQ_FIRST(&call->subrequests); each;
         each = TAILQ_NEXT(each, link))
        request->subrequest_bytes += each->request.share.bytes;
    request_pause(request, call->held.bytes.size || call->takes_no_more);
    request_owe_results(request, call->count > (call->receiver != NULL) || call->watch.has_begun);
}

/* Does whatever has become possible. Never from inside a route. */
static void advance(void *context) {
    struct call *call = context;
    if (!is_unary(call)) send_replies(call);
    if (call->request) call_read_held(call);
    if (call->request) end_for_drain(call);
    if (call->request && call->watch.has_begun) watch_advance(call);
    if (call->request && call->takes_no_more && !call->count && !call->watch.has_begun)
        call_end(call, &call->outcome);
    if (call->request) tell_transport(call);
}

static void on_timer(uv_timer_t *timer);

static void start_timer(struct call *call) {
    uint64_t passed_ns = clock_now_ns() - call->began_ns, timeout_ns = call->head.timeout_ns;
    if (!is_unary(call))
        uv_timer_start(&call->timer, on_timer, TICK_MS, 0);
    else if (timeout_ns)
        uv_timer_start(
            &call->timer, on_timer,
            (timeout_ns > passed_ns ? (timeout_ns - passed_ns) / NS_PER_MS : 0) + LATE_MS, 0);
}

static void on_timer(uv_timer_t *timer) {
    struct call *call = timer->data;
    struct error error;
    start_timer(call);
    if (!call->head.timeout_ns ||
        clock_now_ns() - call->began_ns < call->head.timeout_ns + LATE_MS / 2 * NS_PER_MS) {
        advance(call);
        return;
    }
    error_set(&error, ST_DEADLINE_EXCEEDED, "the call's deadline has passed");
    call_end(call, &error);
}

void call_schedule(struct call *call) {
    if (call->request) uv_timer_start(&call->timer, on_timer, 0, 0);
}

static void on_data(void *context, struct slice data) {
    struct call *call = context;
    call_read_data(call, data);
    if (call->request) advance(call);
}

static void on_end(void *context, const struct error *outcome) {
    struct call *call = context;
    if (!call->has_body_ended && outcome->status != ST_OK) call->body_outcome = *outcome;
    call->has_body_ended = true;
    advance(call);
}

static enum status check(struct request *request, const struct grpc_method *method,
                         struct grpc_head *head, struct error *error) {
    if (!method)
        return FAIL(error, ST_NOT_SUPPORTED, "there is no method %.128s", request->head->path);
    TRY(grpc_read_head(request->head, head, error));
    bool may_last = method_infers(method) || method->kind == METHOD_WATCH;
    return may_last ? request_admit(request, error) : ST_OK;
}

enum access_level route_grpc_level(const char *path) {
    const struct grpc_method *method = method_find(path);
    return method ? method->level : ACCESS_GUARDED;
}

void route_grpc(struct service *service, struct request *request) {
    const struct grpc_method *method = method_find(request->head->path);
    struct grpc_head head;
    struct error error;
    struct call *call = NULL;
    buffer_append_text(&request->exchange.headers, "grpc-accept-encoding: gzip,deflate\r\n");
    if (check(request, method, &head, &error) == ST_OK && !(call = calloc(1, sizeof *call)))
        (void)FAIL_MEMORY(&error);
    if (!call) {
        request_fail(request, &error);
        return;
    }
    call->service = service;
    call->request = request;
    call->method = method;
    call->head = head;
    call->began_ns = call->active_ns = request->exchange.began_ns;
    TAILQ_INIT(&call->subrequests);
    uv_timer_init(service->loop, &call->timer);
    call->timer.data = call;
    start_timer(call);
    request->responder = (struct responder){forget_request, advance, call};
    request_read(request, (struct body_reader){on_data, on_end, call, call_lend_room});
}
