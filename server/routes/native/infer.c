/* POST /infer: the files of the body are the items, and one file's result is the whole reply. */
#include "server/request/file_source.h"
#include "server/request/stream/stream_sink.h"
#include "server/request/timing.h"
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

/* JSON unless the client prefers another of our formats: clients send all sorts of Accept. */
static enum result_format accepted_format(const struct http_request *request) {
    const char *accept = http_header(request, "Accept");
    enum result_format best = RESULT_JSON;
    double best_quality = 0;
    for (enum result_format format = 0; accept && format < RESULT_FORMAT_COUNT; format++) {
        const char *entry = strcasestr(accept, result_format_media_type(format));
        if (!entry) continue;
        double quality = http_entry_quality(entry);
        if (quality <= best_quality) continue;
        best = format;
        best_quality = quality;
    }
    return best;
}

static enum status check_dtype(const struct job_options *options, struct error *error) {
    if (options->dtype == REPLY_FLOAT32 || options->format == RESULT_NPZ ||
        options->format == RESULT_SAFETENSORS)
        return ST_OK;
    return FAIL(
        error, ST_BAD_PARAMETER,
        "dtype=float16 is only for a reply of arrays; add format=npz or format=safetensors, "
        "or leave dtype out");
}

static enum status read_options(struct inference *inference, const struct query *query,
                                struct error *error) {
    struct window *window = &inference->window;
    window->options.format = accepted_format(inference->request->head);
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
    return check_dtype(&window->options, error);
}

static enum status take_result(struct inference *inference, struct item *item,
                               struct error *error) {
    struct http_response *response = inference->state;
    struct job *job = &item->task.job;
    if (item->file.error.status != ST_OK) {
        *error = item->file.error;
        return error->status;
    }
    enum result_format format = (enum result_format)job->options.format;
    *response = (struct http_response){.status = 200,
                                       .media_type = result_format_media_type(format),
                                       .rest = parts_take(&job->reply)};
    if (format != RESULT_JSON) result_write_header(&job->result, &response->headers);
    timing_write_header(job, &response->headers);
    return ST_OK;
}

static bool send_result(struct inference *inference) {
    struct http_response *response = inference->state;
    request_reply(inference->request, *response);
    *response = (struct http_response){0};
    return true;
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
