/* TorchServe's /ping and its routes for predictions: thin translations, those to a batch request.
 */
#include "proto/json/write.h"
#include "proto/torchserve/reply.h"
#include "proto/torchserve/request.h"
#include "server/request/batch_request.h"
#include "server/routes/parameters.h"
#include "server/routes/routes.h"

#include <stdlib.h>

struct prediction {
    char boundary[MULTIPART_BOUNDARY_BYTES];
    bool is_kserve; /* whose reply is a list even for one item */
    struct torchserve_request request;
};

static enum status set_parameter(const struct model *model, struct job_options *options,
                                 struct parameter parameter, struct error *error) {
    if (!parameter_names_encoding(parameter.name))
        return parameter_set(model, options, parameter, "", error);
    if (!parameter_chooses_encoding(parameter)) return ST_OK;
    return FAIL(error, ST_BAD_PARAMETER, "this route answers in JSON; for another %s, use /infer",
                parameter.name);
}

static enum status set_form_field(void *context, const char *name, const char *value,
                                  struct error *error) {
    struct batch_request *batch = context;
    if (!parameter_is_meant_for_us(batch->model, name)) return ST_OK;
    return set_parameter(batch->model, &batch->options, (struct parameter){name, value}, error);
}

static enum status read_head(struct batch_request *batch, const struct http_request *request,
                             struct error *error) {
    (void)error;
    struct prediction *prediction = batch->state;
    prediction->is_kserve = strncmp(request->path, "/v1/", strlen("/v1/")) == 0;
    multipart_declared_boundary(http_header(request, "Content-Type"), prediction->boundary);
    return ST_OK;
}

static size_t decode_cost(const struct batch_request *batch) {
    const struct prediction *prediction = batch->state;
    struct slice body = {batch->body.data, batch->body.size};
    return torchserve_is_plain_file(body, prediction->boundary) ? 0 : body.size * COST_OF_TEXT;
}

static enum status decode(struct batch_request *batch, struct error *error) {
    struct prediction *prediction = batch->state;
    prediction->request = (struct torchserve_request){set_form_field, batch};
    TRY(torchserve_unwrap(&batch->body, prediction->boundary, &prediction->request, error));
    batch->count = prediction->request.file_count;
    batch->is_one_file = batch->count == 1;
    return parameters_check_latest(&batch->options, batch->count, error);
}

static void fill(struct batch_request *batch, int index, struct job *job) {
    const struct prediction *prediction = batch->state;
    struct slice file = torchserve_file(&prediction->request, &batch->body, index);
    job->given[job->given_count++] = (struct given_input){
        "", {.values = (const uint8_t *)file.data, .bytes = file.size}, .is_file = true};
}

static size_t likely_reply_bytes(const struct batch_request *batch) {
    size_t bytes = 0;
    for (int i = 0; i < batch->count; i++) bytes += result_likely_json_bytes(&batch->results[i]);
    return bytes;
}

/* By the text, since an empty array may still be millions of brackets. */
static size_t encode_cost(const struct batch_request *batch) {
    return likely_reply_bytes(batch) * COST_OF_TEXT;
}

/* As the stock handler for that kind of model would, unless outputs were chosen. */
static void write_prediction(const struct batch_request *batch, const struct result *result,
                             struct buffer *out) {
    const struct head *head = *batch->options.outputs ? NULL : batch->model->manifest.head;
    if (head == &head_classes)
        torchserve_write_classes(out, result);
    else if (head == &head_boxes)
        torchserve_write_boxes(out, result);
    else if (head == &head_raw && result->output_count == 1)
        json_write_tensor(out, &result->outputs->tensor);
    else
        result_write_outputs(result, out);
}

static enum status encode(struct batch_request *batch, struct error *error) {
    (void)error;
    struct http_response *response = &batch->response;
    bool has_envelope = batch->count > 1 || ((struct prediction *)batch->state)->is_kserve;
    response->media_type = "application/json";
    buffer_reserve(&response->body, likely_reply_bytes(batch));
    if (has_envelope) buffer_append_text(&response->body, "{\"predictions\":[");
    if (batch->count == 1) result_write_header(batch->results, &response->headers);
    for (int i = 0; i < batch->count; i++) {
        if (i) buffer_append_text(&response->body, ",");
        write_prediction(batch, &batch->results[i], &response->body);
    }
    if (has_envelope) buffer_append_text(&response->body, "]");
    if (has_envelope && results_have_other_frames(batch->results, batch->count)) {
        buffer_append_text(&response->body, ",\"images\":");
        results_write_images(batch->results, batch->count, &response->body);
    }
    buffer_append_text(&response->body, has_envelope ? "}\n" : "\n");
    return ST_OK;
}

static void dispose(struct batch_request *batch) {
    free(((struct prediction *)batch->state)->request.ends);
}

static enum status read_parameter(struct batch_request *batch, const struct query *query, int index,
                                  struct error *error) {
    if (!parameter_is_meant_for_us(batch->model, query->parameters[index].name)) return ST_OK;
    TRY(query_check_single(query, index, error));
    return set_parameter(batch->model, &batch->options, query->parameters[index], error);
}

void route_torchserve_predict(struct service *service, struct request *request) {
    static const struct batch_codec codec = {sizeof(struct prediction),
                                             read_parameter,
                                             read_head,
                                             decode_cost,
                                             decode,
                                             fill,
                                             encode_cost,
                                             encode,
                                             dispose};
    struct route_target path;
    struct inference_target target;
    if (!route_read_inference(service, request, false, &path, &target)) return;
    /* Its versions look like 1.0. */
    char *point = path.version ? strchr(path.version, '.') : NULL;
    if (point && strcmp(point, ".0") == 0) *point = '\0';
    if (!path.model) target.model = query_get(&target.query, "model_name");
    batch_request_start(&service->dispatcher, request, &codec, &target);
}

void route_torchserve_ping(struct service *service, struct request *request) {
    struct error error;
    struct http_response response = {.status = 200, .media_type = "application/json"};
    if (service_check_accepting(service, &error) != ST_OK) {
        exchange_set_error(&request->exchange, &error);
        request_reply(request, http_error_response(&error, torchserve_write_unhealthy));
        return;
    }
    buffer_append_text(&response.body, "{\"status\":\"Healthy\"}\n");
    request_reply(request, response);
}
