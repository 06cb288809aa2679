/* POST /infer: the files of the body are the items, and one file's result is the whole reply. */
#include "server/request/file_source.h"
#include "server/request/stream/stream_sink.h"
#include "server/routes/native/replies.h"
#include "server/routes/parameters.h"
#include "server/routes/routes.h"

#include <stddef.h>
#include <string.h>

static const char *const frame_choices[] = {[FRAMES_FIRST] = "first", [FRAMES_ALL] = "all", NULL};

/* They choose the items, so no other protocol has them. */
static const struct field frame_parameters[] = {
    {"every", FIELD_INTEGER, offsetof(struct frame_options, every), .low = 1, .high = 1000000},
    {"frames", FIELD_CHOICE, offsetof(struct frame_options, frames), .choices = frame_choices},
    {0},
};

static enum status read_options(struct inference *inference, const struct query *query,
                                struct error *error) {
    struct window *window = &inference->window;
    window->options.format = reply_accepted_format(inference->request->head);
    inference->frames.every = 1;
    for (int i = 0; i < query->count; i++) {
        const char *name = query->parameters[i].name;
        const struct field *own = field_find(frame_parameters, name);
        if (own && !parameter_is_known(window->model, name))
            TRY(parameter_set_field(own, &inference->frames, query->parameters[i].value, error));
        else if (strcmp(name, "model") != 0 && strcmp(name, "version") != 0)
            TRY(parameter_set(window->model, &window->options, query->parameters[i],
                              "model, version, every, frames", error));
    }
    return reply_check_dtype(&window->options, error);
}

static enum status take_result(struct inference *inference, struct item *item,
                               struct error *error) {
    return reply_take_item(item, inference->state, error);
}

static bool send_result(struct inference *inference) {
    return reply_send(inference->request, inference->state);
}

static void dispose(struct inference *inference) {
    http_response_free(inference->state);
}

void route_infer(struct service *service, struct request *request) {
    static const struct result_sink single_sink = {.take = take_result, .finish = send_result};
    static const struct protocol native = {
        read_options, &file_source, &single_sink, &stream_sink, sizeof(struct http_response),
        dispose};
    struct route_target path;
    struct inference_target target;
    if (!route_read_inference(service, request, true, &path, &target)) return;
    target.model = query_get(&target.query, "model");
    target.version = query_get(&target.query, "version");
    inference_start(&service->dispatcher, request, &native, &target);
}
