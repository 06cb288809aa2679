#include "server/request/request.h"

void request_read(struct request *request, struct body_reader reader) {
    request->reader = reader;
    request->transport->read(request);
}

void request_pause(struct request *request, bool is_paused) {
    if (is_paused == request->is_paused) return;
    request->is_paused = is_paused;
    request->transport->pause(request);
}

void request_owe_results(struct request *request, bool owes_results) {
    if (owes_results == request->owes_results) return;
    request->owes_results = owes_results;
    request->transport->pause(request);
}

static void dismiss_route(struct request *request) {
    request->responder = (struct responder){0};
    request->reader = (struct body_reader){0};
}

static void reply(struct request *request, struct http_response response, enum unread_body unread) {
    dismiss_route(request);
    backlog_set(request->backlog, &request->share,
                response.body.capacity + parts_capacity(&response.rest));
    request->transport->reply(request, response, unread);
}

void request_reply(struct request *request, struct http_response response) {
    reply(request, response, SKIP_IF_UNREAD);
}

void request_refuse(struct request *request, const struct error *error, enum unread_body unread) {
    exchange_set_error(&request->exchange, error);
    reply(request, http_error_response(error, request->exchange.write_error), unread);
}

void request_fail(struct request *request, const struct error *error) {
    request_refuse(request, error, SKIP_IF_UNREAD);
}

void request_begin_parts(struct request *request, const char *media_type) {
    request->is_in_parts = true;
    request->transport->begin_parts(request, media_type);
}

void request_end_parts(struct request *request) {
    dismiss_route(request);
    request->transport->write(request, (struct slice){0});
}

void request_receive(struct request *request, struct slice data) {
    request->exchange.received_bytes += data.size;
    if (request->reader.on_data) request->reader.on_data(request->reader.context, data);
}

void request_end_body(struct request *request, const struct error *outcome) {
    request->has_body_ended = true;
    if (request->reader.on_end) request->reader.on_end(request->reader.context, outcome);
}

void request_reset(struct request *request) {
    backlog_set(request->backlog, &request->share, 0);
    buffer_free(&request->trailers);
    request->head = NULL;
    request->has_body_ended = request->is_paused = request->owes_results = false;
    request->is_in_parts = false;
}
