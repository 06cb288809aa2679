#include "server/request/inquiry.h"

#include <stdlib.h>

static void destroy(void *context) {
    struct inquiry *inquiry = context;
    claim_release(inquiry->service, &inquiry->claim);
    control_abandon(inquiry->service, &inquiry->order);
    buffer_free(&inquiry->body);
    free(inquiry);
}

static void finish(void *context, const struct error *outcome) {
    struct inquiry *inquiry = context;
    struct http_response response = {.status = 200};
    struct error error = *outcome;
    if (error.status == ST_OK && inquiry->steps->respond)
        error.status = inquiry->steps->respond(inquiry, &response, &error);
    if (error.status == ST_OK) {
        connection_reply(inquiry->connection, response);
    } else {
        http_response_free(&response);
        connection_reply_error(inquiry->connection, &error);
    }
    destroy(inquiry);
}

/* Triton's clients put a whole model in the body of a load. */
static enum status check_size(uint64_t bytes, struct error *error) {
    if (bytes <= INQUIRY_MAX_BODY_BYTES) return ST_OK;
    return FAIL(error, ST_BODY_TOO_LARGE,
                "this route takes a body of at most %d KiB; a request can never supply a model, "
                "as with Triton's parameters config and file:, so put it in the served folder",
                INQUIRY_MAX_BODY_BYTES >> 10);
}

static void on_data(void *context, struct slice data) {
    struct inquiry *inquiry = context;
    struct error error;
    if (check_size(inquiry->body.size + data.size, &error) == ST_OK)
        buffer_append(&inquiry->body, data.data, data.size);
    else
        finish(inquiry, &error);
}

static void on_end(void *context, const struct error *outcome) {
    struct inquiry *inquiry = context;
    struct error error = *outcome;
    if (inquiry->body.failed) (void)FAIL_MEMORY(&error);
    if (error.status == ST_OK && inquiry->steps->begin)
        error.status = inquiry->steps->begin(inquiry, &error);
    if (!inquiry->claim.waiter.is_waiting && !inquiry->order.waiter.is_waiting)
        finish(inquiry, &error);
}

void inquiry_start(struct service *service, struct connection *connection,
                   const struct http_request *request, const struct inquiry_steps *steps) {
    struct error error;
    struct inquiry *inquiry = NULL;
    if (check_size(request->content_length, &error) == ST_OK &&
        !(inquiry = malloc(sizeof *inquiry)))
        (void)FAIL_MEMORY(&error);
    if (!inquiry) {
        connection_reply_error(connection, &error);
        return;
    }
    *inquiry = (struct inquiry){.service = service,
                                .connection = connection,
                                .request = request,
                                .steps = steps,
                                .claim = {.on_settled = finish, .context = inquiry},
                                .order = {.on_done = finish, .context = inquiry}};
    connection_take_body(connection, (struct body_handler){.on_data = on_data,
                                                           .on_end = on_end,
                                                           .on_abandon = destroy,
                                                           .context = inquiry});
}

void inquiry_start_order(struct service *service, struct connection *connection,
                         const struct http_request *request, const struct inquiry_steps *steps) {
    struct error error;
    if (control_check_allowed(service, &error) == ST_OK)
        inquiry_start(service, connection, request, steps);
    else
        connection_reply_error(connection, &error);
}
