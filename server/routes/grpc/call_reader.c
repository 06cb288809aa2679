/* Divides a call's body into messages, and passes each to its subrequest as it arrives. */
#include "server/routes/grpc/call.h"

#include "runtime/os/clock.h"

enum { MAX_SUBREQUESTS = 64 }; /* of a stream, whose replies have yet to leave */

static bool is_reading(const struct call *call) {
    return call->request && !call->takes_no_more;
}

static bool has_room(const struct call *call) {
    struct error ignored;
    return !call->count ||
           (call->count < MAX_SUBREQUESTS &&
            backlog_check(call->request->backlog, &call->share,
                          call->share.bytes + sizeof(struct subrequest), false, &ignored) == ST_OK);
}

/* Each step is false if it can do nothing now. */

static bool read_prefix(struct call *call, struct slice *data) {
    struct error error;
    if (!data->size) return false;
    if (call->message_count && call->method->kind != METHOD_STREAM) {
        error_set(&error, ST_BAD_REQUEST, "this method takes one message, and got more");
        call_refuse(call, &error);
        return false;
    }
    if (!call->prefix_bytes && !has_room(call)) return false;
    struct slice piece = slice_take(data, GRPC_PREFIX_BYTES - call->prefix_bytes);
    memcpy(call->prefix + call->prefix_bytes, piece.data, piece.size);
    call->prefix_bytes += piece.size;
    if (call->prefix_bytes == GRPC_PREFIX_BYTES &&
        grpc_read_prefix(&call->head, call->prefix, &call->left_bytes, &call->coding, &error) !=
            ST_OK)
        call_refuse(call, &error);
    return true;
}

static void translate(struct call *call, struct slice start, size_t message_bytes) {
    struct translation translation = {0};
    struct error error = {ST_OK};
    method_translate(call->method, start, start.size == message_bytes, call->coding, &translation,
                     &error);
    call->is_translated = true;
    call->active_ns = clock_now_ns();
    if (call->method->kind == METHOD_WATCH &&
        (error.status == ST_OK || error.status == ST_NOT_FOUND))
        watch_begin(call, error.status == ST_OK ? &translation : NULL);
    else if (error.status != ST_OK ||
             subrequest_start(call, &translation, message_bytes, &error) != ST_OK)
        call_refuse(call, &error);
    translation_free(&translation);
    buffer_free(&call->start);
}

/* A start that comes in one piece is looked at where it lies. */
static bool read_start(struct call *call, struct slice *data) {
    size_t message_bytes = call->start.size + call->left_bytes;
    size_t most = method_start_bytes(call->method);
    size_t wanted = message_bytes < most ? message_bytes : most;
    if (!call->start.size && data->size >= wanted) {
        translate(call, (struct slice){data->data, wanted}, message_bytes);
        return true;
    }
    struct slice piece = slice_take(data, wanted - call->start.size);
    buffer_append(&call->start, piece.data, piece.size);
    call->left_bytes -= piece.size;
    struct error error;
    if (call->start.failed) {
        (void)FAIL_MEMORY(&error);
        call_refuse(call, &error);
    } else if (call->start.size == wanted) {
        translate(call, (struct slice){call->start.data, wanted}, message_bytes);
    }
    return piece.size;
}

/* A subrequest that is answered stops being the receiver. */
static void pass_on(struct call *call, struct slice bytes) {
    if (call->receiver && bytes.size) request_receive(&call->receiver->request, bytes);
}

static void end_message(struct call *call, const struct error *outcome) {
    struct subrequest *receiver = call->receiver;
    call->receiver = NULL;
    call->prefix_bytes = 0;
    call->is_translated = false;
    call->message_count++;
    if (receiver) request_end_body(&receiver->request, outcome);
}

static bool is_held_up(const struct call *call) {
    return call->receiver && (!call->receiver->wants_body || call->receiver->request.is_paused);
}

static bool read_rest(struct call *call, struct slice *data) {
    if (is_held_up(call)) return false;
    if (call->receiver) {
        struct buffer arrived = buffer_take(&call->receiver->arrived);
        pass_on(call, (struct slice){arrived.data, arrived.size});
        buffer_free(&arrived);
    }
    struct slice piece = slice_take(data, call->left_bytes);
    call->left_bytes -= piece.size;
    if (method_infers(call->method)) pass_on(call, piece);
    if (call->left_bytes) return false;
    end_message(call, &(struct error){ST_OK});
    return true;
}

static bool take_step(struct call *call, struct slice *data) {
    if (call->prefix_bytes < GRPC_PREFIX_BYTES) return read_prefix(call, data);
    return call->is_translated ? read_rest(call, data) : read_start(call, data);
}

static void drop_held(struct call *call) {
    held_body_drop(&call->held, &call->service->dispatcher.backlog);
    call->held_offset = 0;
}

static void hold(struct call *call, struct slice data) {
    struct error error;
    if (!is_reading(call) || !data.size ||
        held_body_add(&call->held, call->request->backlog, data, &error) == ST_OK)
        return;
    /* The messages that have been passed on are still answered. */
    drop_held(call);
    call->has_body_ended = true;
    call->body_outcome = error;
}

void call_read_data(struct call *call, struct slice data) {
    if (call->has_body_ended) return;
    if (!call->held.bytes.size)
        while (is_reading(call) && take_step(call, &data)) continue;
    hold(call, data);
}

static void read_end(struct call *call) {
    struct error error = {call->body_outcome.status};
    if (error.status != ST_OK)
        error = call->body_outcome;
    else if (call->prefix_bytes)
        error_set(&error, ST_BAD_REQUEST, "the last message is cut short; send all of it");
    else if (!call->message_count && call->method->kind != METHOD_STREAM)
        error_set(&error, ST_BAD_REQUEST, "the call has no message");
    if (call->receiver) end_message(call, &error);
    if (call->request) call_refuse(call, &error);
}

/* The client is paused meanwhile, so what is held grows no further than its window. */
void call_read_held(struct call *call) {
    const struct buffer *held = &call->held.bytes;
    struct slice data = {held->data, held->size};
    slice_take(&data, call->held_offset);
    while (is_reading(call) && take_step(call, &data)) continue;
    call->held_offset = held->size - data.size;
    if (!data.size || !is_reading(call)) drop_held(call);
    if (is_reading(call) && call->has_body_ended && !held->size && !is_held_up(call))
        read_end(call);
}

const struct buffer *call_lend_room(void *context) {
    struct call *call = context;
    const struct body_reader *reader = call->receiver ? &call->receiver->request.reader : NULL;
    call->lent = (struct buffer){0};
    if (!reader || !reader->lend_room || is_held_up(call) || call->held.bytes.size ||
        call->receiver->arrived.size)
        return &call->lent;
    call->lent = *reader->lend_room(reader->context);
    if (call->lent.capacity - call->lent.size > call->left_bytes)
        call->lent.capacity = call->lent.size + call->left_bytes;
    return &call->lent;
}
