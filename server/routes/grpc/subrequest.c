/* One message as a request for its route, and that route's reply as a message. */
#include "server/routes/grpc/call.h"

#include "proto/grpc/infer_response.h"
#include "proto/oip/error.h"
#include "runtime/os/clock.h"
#include "server/routes/parameters.h"

#include <inttypes.h>
#include <stdlib.h>

enum { JOINED_BYTES = 4096 };

static struct subrequest *subrequest_of(const struct request *request) {
    return (struct subrequest *)request;
}

static void count_memory(struct call *call, int change) {
    call->count += change;
    backlog_set(&call->service->dispatcher.backlog, &call->share,
                call->count > 1 ? (call->count - 1) * sizeof(struct subrequest) : 0);
}

struct error subrequest_failure(const struct subrequest *subrequest) {
    const struct exchange *exchange = &subrequest->request.exchange;
    struct error error;
    error_set(&error, exchange->outcome, "%s", exchange->sentence);
    oip_word_error(&error);
    return error;
}

/* After these, a stream's later messages could not be trusted either. */
static bool ends_stream(enum status outcome) {
    return outcome == ST_BAD_REQUEST || outcome == ST_BAD_STREAM || outcome == ST_UNAUTHORIZED ||
           outcome == ST_REQUEST_TIMEOUT;
}

/* Writes what goes before the route's own message, or in its place. False if there is none. */
static bool write_lead(struct subrequest *subrequest, struct buffer *lead) {
    const struct grpc_method *method = subrequest->call->method;
    struct http_response *response = &subrequest->response;
    enum status outcome = subrequest->request.exchange.outcome;
    if (method->kind == METHOD_ADMIN) {
        bool has_answer = method_write_answer(
            method, outcome, (struct slice){response->body.data, response->body.size}, lead);
        http_response_free(response);
        return has_answer;
    }
    if (method->kind == METHOD_INFER || ends_stream(outcome)) return outcome == ST_OK;
    if (outcome == ST_OK) {
        infer_response_begin_streamed(lead, response->body.size + parts_size(&response->rest));
        return true;
    }
    struct error failure = subrequest_failure(subrequest);
    infer_response_write_streamed_error(lead, buffer_text(&subrequest->translation.id),
                                        failure.message);
    http_response_free(response);
    return true;
}

/* Tensors stay where they are, unless a stream would need another write for a few bytes. */
static enum status frame(struct subrequest *subrequest, const struct buffer *lead,
                         struct error *error) {
    struct http_response *response = &subrequest->response;
    size_t bytes = lead->size + response->body.size + parts_size(&response->rest);
    if (bytes > INT32_MAX)
        return FAIL(error, ST_ITEM_TOO_LARGE,
                    "the reply is over the 2 GiB that a message can hold; send fewer items");
    struct buffer framed = {response->body.allocator};
    grpc_write_prefix(&framed, subrequest->is_reply_compressed, (uint32_t)bytes);
    buffer_append(&framed, lead->data, lead->size);
    buffer_append(&framed, response->body.data, response->body.size);
    if (subrequest->call->method->kind == METHOD_STREAM && bytes < JOINED_BYTES)
        parts_join(&response->rest, &framed);
    buffer_free(&response->body);
    response->body = framed;
    subrequest->request.exchange.sent_bytes = GRPC_PREFIX_BYTES + bytes;
    return framed.failed || lead->failed ? FAIL_MEMORY(error) : ST_OK;
}

/* Content-Encoding is the last of a route's headers. */
static void rename_coding(struct subrequest *subrequest) {
    struct buffer *headers = &subrequest->response.headers;
    const char *line = strstr(buffer_text(headers), "Content-Encoding");
    if (line) headers->size = line - headers->data;
    http_write_header(headers, "grpc-encoding", content_coding_name(subrequest->call->head.coding));
}

static void answer_call(struct subrequest *subrequest) {
    struct call *call = subrequest->call;
    backlog_set(subrequest->request.backlog, &subrequest->request.share, 0);
    if (!subrequest->has_message) {
        struct error failure = subrequest_failure(subrequest);
        call_end(call, &failure);
        return;
    }
    if (subrequest->is_reply_compressed) rename_coding(subrequest);
    call_reply(call, subrequest->response);
    subrequest->response = (struct http_response){0};
}

static void reply(struct request *request, struct http_response response, enum unread_body unread) {
    (void)unread;
    struct subrequest *subrequest = subrequest_of(request);
    struct call *call = subrequest->call;
    struct buffer lead = {0};
    struct error error;
    subrequest->response = response;
    subrequest->is_answered = true;
    if (call->receiver == subrequest) call->receiver = NULL;
    request->exchange.http_status = response.status;
    subrequest->has_message = write_lead(subrequest, &lead);
    if (subrequest->has_message && frame(subrequest, &lead, &error) != ST_OK) {
        exchange_set_error(&request->exchange, &error);
        request->exchange.http_status = status_http(error.status);
        subrequest->has_message = false;
    }
    buffer_free(&lead);
    if (call->method->kind == METHOD_STREAM)
        call_schedule(call);
    else if (call->request)
        answer_call(subrequest);
}

static enum status admit(struct request *request, struct error *error) {
    struct request *whole = subrequest_of(request)->call->request;
    return whole ? request_admit(whole, error) : ST_OK;
}

/* The reader goes on by itself after the route's first call. */
static void resume(struct request *request) {
    struct subrequest *subrequest = subrequest_of(request);
    if (subrequest->call->receiver == subrequest && !subrequest->is_routing)
        call_schedule(subrequest->call);
}

static void read_body(struct request *request) {
    subrequest_of(request)->wants_body = true;
    resume(request);
}

static void add_header(struct http_request *head, const char *name, const char *value) {
    if (head->header_count < HTTP_MAX_HEADERS)
        head->headers[head->header_count++] = (struct http_header){name, value};
}

static void describe_message(struct subrequest *subrequest, size_t message_bytes) {
    struct call *call = subrequest->call;
    struct http_request *head = &subrequest->head;
    head->is_protobuf = true;
    head->content_length = message_bytes;
    subrequest->arrived = buffer_take(&call->start);
    if (call->head.timeout_ns) {
        int64_t left_ns = (int64_t)(call->began_ns + call->head.timeout_ns - clock_now_ns());
        int64_t left_ms = left_ns > 0 ? left_ns / (int64_t)NS_PER_MS + 1 : 1;
        if (left_ms <= MAX_TIMEOUT_MS)
            snprintf(subrequest->query, sizeof subrequest->query, "timeout_ms=%" PRId64, left_ms);
    }
    if (call->coding == CODING_IDENTITY) return;
    add_header(head, "Content-Encoding", content_coding_name(call->coding));
    /* A client that compresses has a link that is worth it. */
    subrequest->is_reply_compressed =
        call->head.accepts_coding && call->method->kind == METHOD_INFER;
    if (subrequest->is_reply_compressed)
        add_header(head, "Accept-Encoding", content_coding_name(call->coding));
}

/* Each message is judged anew, so a token that is revoked ends a stream. The call's headers may not
 * last as long as the subrequest does, and are lent only for that. */
static void route(struct subrequest *subrequest) {
    const struct request *whole = subrequest->call->request;
    struct request *request = &subrequest->request;
    struct http_request *head = &subrequest->head;
    int own_count = head->header_count;
    const char *credentials = http_header(whole->head, "Authorization");
    if (credentials) add_header(head, "Authorization", credentials);
    add_header(head, "X-Request-Id", whole->exchange.id);
    exchange_begin(&request->exchange, head);
    request->exchange.socket = whole->exchange.socket;
    request->exchange.peer = whole->exchange.peer;
    subrequest->is_routing = true;
    route_request(subrequest->call->service, request);
    subrequest->is_routing = false;
    head->header_count = own_count;
}

enum status subrequest_start(struct call *call, struct translation *translation,
                             size_t message_bytes, struct error *error) {
    /* No /v2 route replies in parts. */
    static const struct transport transport = {admit, read_body, resume, reply};
    struct subrequest *subrequest = calloc(1, sizeof *subrequest);
    if (!subrequest) return FAIL_MEMORY(error);
    struct request *request = &subrequest->request;
    struct http_request *head = &subrequest->head;
    subrequest->call = call;
    subrequest->translation = *translation;
    *translation = (struct translation){0};
    request->transport = &transport;
    request->backlog = call->request->backlog;
    request->sender = call->request->sender;
    request->head = head;
    head->method = subrequest->translation.verb;
    head->path = subrequest->translation.path.data;
    head->query = subrequest->query;
    if (method_infers(call->method)) {
        describe_message(subrequest, message_bytes);
    } else {
        subrequest->arrived = buffer_take(&subrequest->translation.json);
        head->content_length = subrequest->arrived.size;
    }
    TAILQ_INSERT_TAIL(&call->subrequests, subrequest, link);
    count_memory(call, 1);
    call->receiver = subrequest;
    call->request->exchange.is_counted_in_parts = true;
    route(subrequest);
    return ST_OK;
}

void subrequest_destroy(struct subrequest *subrequest) {
    struct request *request = &subrequest->request;
    struct call *call = subrequest->call;
    if (request->responder.on_abandon) {
        request->responder.on_abandon(request->responder.context);
        request->exchange.outcome = ST_CANCELLED;
    }
    metrics_end_exchange(call->service->metrics, &request->exchange, request->head);
    request_reset(request);
    TAILQ_REMOVE(&call->subrequests, subrequest, link);
    count_memory(call, -1);
    http_response_free(&subrequest->response);
    translation_free(&subrequest->translation);
    buffer_free(&subrequest->arrived);
    free(subrequest);
}
