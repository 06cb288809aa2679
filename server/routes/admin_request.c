#include "server/routes/admin_request.h"

#include <stdlib.h>

static void destroy(void *context) {
    struct admin_request *admin = context;
    model_ref_release(&admin->service->registry, &admin->ref);
    control_cancel(&admin->service->registry, &admin->control);
    buffer_free(&admin->body);
    free(admin);
}

static void finish(void *context, const struct error *outcome) {
    struct admin_request *admin = context;
    struct http_response response = {.status = 200};
    struct error error = *outcome;
    if (error.status == ST_OK && admin->steps->respond)
        error.status = admin->steps->respond(admin, &response, &error);
    if (error.status == ST_OK) {
        request_reply(admin->request, response);
    } else {
        http_response_free(&response);
        request_fail(admin->request, &error);
    }
    destroy(admin);
}

/* Triton's clients put a whole model in the body of a load. */
enum status admin_refuse_size(struct error *error) {
    return FAIL(error, ST_BODY_TOO_LARGE,
                "this route takes a body of at most %d KiB; a request can never supply a model, "
                "as with Triton's parameters config and file:, so put it in the served folder",
                ADMIN_MAX_BODY_BYTES >> 10);
}

static enum status check_size(uint64_t bytes, struct error *error) {
    return bytes <= ADMIN_MAX_BODY_BYTES ? ST_OK : admin_refuse_size(error);
}

static void on_data(void *context, struct slice data) {
    struct admin_request *admin = context;
    struct error error;
    if (check_size(admin->body.size + data.size, &error) == ST_OK)
        buffer_append(&admin->body, data.data, data.size);
    else
        finish(admin, &error);
}

static void on_end(void *context, const struct error *outcome) {
    struct admin_request *admin = context;
    struct error error = *outcome;
    if (admin->body.failed) (void)FAIL_MEMORY(&error);
    if (error.status == ST_OK && admin->steps->begin)
        error.status = admin->steps->begin(admin, &error);
    if (!admin->ref.waiter.is_waiting && !admin->control.waiter.is_waiting) finish(admin, &error);
}

void admin_request_start(struct service *service, struct request *request,
                         const struct admin_request_steps *steps) {
    struct error error;
    struct admin_request *admin = NULL;
    if (check_size(request->head->content_length, &error) == ST_OK &&
        !(admin = malloc(sizeof *admin)))
        (void)FAIL_MEMORY(&error);
    if (!admin) {
        request_fail(request, &error);
        return;
    }
    *admin = (struct admin_request){.service = service,
                                    .request = request,
                                    .steps = steps,
                                    .ref = {.on_settled = finish, .context = admin},
                                    .control = {.on_done = finish, .context = admin}};
    request->responder = (struct responder){.on_abandon = destroy, .context = admin};
    request_read(request, (struct body_reader){on_data, on_end, admin});
}

void admin_request_start_control(struct service *service, struct request *request,
                                 const struct admin_request_steps *steps) {
    struct error error;
    if (control_check_allowed(&service->registry, &error) == ST_OK)
        admin_request_start(service, request, steps);
    else
        request_fail(request, &error);
}
