/* POST /v2/models/NAME/infer: a thin translation from the Open Inference Protocol to a batch
 * request. */
#include "proto/core/text.h"
#include "proto/grpc/infer_request.h"
#include "server/routes/oip/classification.h"
#include "server/routes/oip/items.h"
#include "server/routes/oip/reply.h"
#include "server/routes/parameters.h"
#include "server/routes/routes.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { ALL_JSON = -1, US_PER_MS = 1000, COST_OF_FIELDS = 50 /* for each byte of protobuf */ };

#define MAX_EXACT_INTEGER ((INT64_C(1) << 53) - 1)

struct oip_state {
    bool is_protobuf;
    int64_t json_bytes; /* or ALL_JSON */
    struct oip_request request;
};

static bool is_one_of(const char *text, const char *const *words) {
    for (; *words; words++)
        if (strcmp(text, *words) == 0) return true;
    return false;
}

#define IS_ONE_OF(text, ...) is_one_of(text, (const char *const[]){__VA_ARGS__, NULL})

static enum status set_own_parameter(const struct model *model, struct job_options *options,
                                     struct parameter parameter, struct error *error) {
    if (parameter_names_encoding(parameter.name) && !parameter_chooses_encoding(parameter))
        return ST_OK;
    if (strcmp(parameter.name, "dtype") == 0)
        return FAIL(error, ST_BAD_PARAMETER,
                    "the parameter 'dtype' is only for /infer; here, an output has the datatype "
                    "that the model's metadata gives");
    if (!IS_ONE_OF(parameter.name, "format", "outputs"))
        return parameter_set(model, options, parameter, "timeout, binary_data_output", error);
    return FAIL(error, ST_BAD_PARAMETER,
                "the parameter '%s' is only for /infer; here, use the request's \"outputs\" and "
                "binary_data",
                parameter.name);
}

/* For both, 0 leaves the default. Triton's first priority is the highest, and its timeout is in
 * microseconds. */
static enum status set_schedule(struct job_options *options, struct parameter parameter,
                                struct error *error) {
    double given; /* Triton takes any uint64. */
    if (!text_to_real(parameter.value, 0, DBL_MAX, &given) || given != floor(given))
        return FAIL(error, ST_BAD_PARAMETER, "%s must be a whole number, 0 or more, not '%.64s'",
                    parameter.name, parameter.value);
    int64_t value = (int64_t)fmin(given, (double)MAX_EXACT_INTEGER);
    int64_t milliseconds = (value + US_PER_MS - 1) / US_PER_MS;
    if (value && strcmp(parameter.name, "timeout") == 0)
        options->timeout_ms = milliseconds < MAX_TIMEOUT_MS ? milliseconds : MAX_TIMEOUT_MS;
    else if (value)
        options->priority = value <= 2L * MAX_PRIORITY ? MAX_PRIORITY + 1 - value : -MAX_PRIORITY;
    return ST_OK;
}

static enum status set_parameter(struct batch_request *batch, struct parameter parameter,
                                 struct error *error) {
    const char *name = parameter.name;
    bool is_schedule = IS_ONE_OF(name, "priority", "timeout");
    bool is_sequence = IS_ONE_OF(name, "sequence_id", "sequence_start", "sequence_end");
    /* The extension exists to carry names that the server does not know. */
    if (!is_schedule && !is_sequence && !parameter_is_meant_for_us(batch->model, name))
        return ST_OK;
    if (!parameter.value)
        return FAIL(
            error, ST_BAD_PARAMETER,
            "the parameter '%.64s' must be a number, a boolean or a string of at most %d bytes",
            name, OIP_MAX_TEXT_BYTES);
    if (is_schedule) return set_schedule(&batch->options, parameter, error);
    if (is_sequence) {
        if (IS_ONE_OF(parameter.value, "", "0", "false")) return ST_OK;
        return FAIL(
            error, ST_BAD_PARAMETER,
            "%s is not supported, since a model here keeps no state between requests; leave it out",
            name);
    }
    return set_own_parameter(batch->model, &batch->options, parameter, error);
}

/* Each item then drops its other outputs as it ends, and they do not wait for the whole batch.
 * Names that the option cannot spell leave all of the choosing to the reply. */
static void keep_only_wanted(struct batch_request *batch, const struct oip_request *request) {
    struct buffer names = {0};
    bool has_comma = false;
    for (int i = 0; request->outputs && i < request->output_count; i++) {
        const struct oip_output *output = &request->outputs[i];
        has_comma |= strchr(output->name, ',') != NULL;
        buffer_printf(&names, "%s%s", i ? "," : "", output->name);
        if (output->classes && classification_is_of_head(batch->model, output->name))
            buffer_append_text(&names, ",indices");
    }
    const char *text = buffer_text(&names);
    if (!has_comma && !names.failed && names.size < sizeof batch->options.outputs)
        memcpy(batch->options.outputs, text, names.size + 1);
    buffer_free(&names);
}

/* Where no one has asked for the head, it is for image files, unless the request names an output of
 * the model's own. */
static bool skips_head(const struct model *model, const struct oip_request *request) {
    if (!model->manifest.is_from_metadata) return false;
    if (request->outputs && request->output_count)
        return tensor_specs_find(&model->interface.outputs, request->outputs->name) != NULL;
    return request->inputs->datatype != DATATYPE_BYTES;
}

static enum status set_options(struct batch_request *batch, const struct oip_request *request,
                               struct error *error) {
    for (const struct oip_parameter *given = request->parameters;
         given && given < request->parameters + request->parameter_count; given++)
        TRY(set_parameter(batch, (struct parameter){given->name, given->value}, error));
    int64_t *top_k = &batch->options.head.classes.top_k;
    for (const struct oip_output *output = request->outputs;
         output && output < request->outputs + request->output_count; output++)
        if (classification_is_of_head(batch->model, output->name) && output->classes > *top_k)
            *top_k = output->classes;
    batch->options.skips_head = skips_head(batch->model, request);
    keep_only_wanted(batch, request);
    return ST_OK;
}

static enum status read_head(struct batch_request *batch, const struct http_request *request,
                             struct error *error) {
    struct oip_state *state = batch->state;
    const char *length = http_header(request, OIP_JSON_LENGTH_HEADER);
    state->is_protobuf = request->is_protobuf;
    state->json_bytes = ALL_JSON;
    if (!length || text_to_integer(length, 0, MAX_EXACT_INTEGER, &state->json_bytes)) return ST_OK;
    return FAIL(error, ST_BAD_REQUEST,
                OIP_JSON_LENGTH_HEADER " must be the JSON's length in bytes, not '%.64s'", length);
}

static size_t decode_cost(const struct batch_request *batch) {
    const struct oip_state *state = batch->state;
    if (state->is_protobuf)
        return infer_request_parsed_bytes((struct slice){batch->body.data, batch->body.size}) *
               COST_OF_FIELDS;
    return (state->json_bytes == ALL_JSON ? batch->body.size : (size_t)state->json_bytes) *
           COST_OF_TEXT;
}

static enum status read_body(struct batch_request *batch, struct error *error) {
    struct oip_state *state = batch->state;
    struct slice tail = {batch->body.data, batch->body.size};
    if (state->is_protobuf)
        return infer_request_read(tail, batch->allocator, &state->request, error);
    if (!tail.size)
        return FAIL(error, ST_EMPTY_BODY,
                    "the body is empty; send JSON such as {\"inputs\": [{\"name\", \"shape\", "
                    "\"datatype\", \"data\"}]}");
    if (state->json_bytes > (int64_t)tail.size)
        return FAIL(error, ST_BAD_REQUEST,
                    OIP_JSON_LENGTH_HEADER
                    " is %" PRId64 ", but the body has only %zu bytes; give the JSON's length",
                    state->json_bytes, tail.size);
    if (!state->json_bytes) return oip_items_from_raw(batch->model, tail, &state->request, error);
    struct slice json = slice_take(&tail, (uint64_t)state->json_bytes);
    return oip_request_read(json, tail, batch->allocator, &state->request, error);
}

static enum status decode(struct batch_request *batch, struct error *error) {
    struct oip_request *request = &((struct oip_state *)batch->state)->request;
    TRY(read_body(batch, error));
    TRY(set_options(batch, request, error));
    TRY(oip_items_read(batch->model, request, batch->allocator, &batch->count, error));
    bool needs_body = false;
    for (int i = 0; i < request->input_count; i++) {
        bool is_in_body = request->inputs[i].is_binary && !request->inputs[i].decoded.data;
        needs_body |= is_in_body;
        if (!is_in_body) batch->decoded_bytes += request->inputs[i].values.size;
    }
    if (!needs_body) buffer_free(&batch->body);
    return parameters_check_latest(&batch->options, batch->count, error);
}

static void fill(struct batch_request *batch, int index, struct job *job) {
    oip_items_give(&((struct oip_state *)batch->state)->request, index, job);
}

static size_t encode_cost(const struct batch_request *batch) {
    return oip_reply_cost(batch, &((struct oip_state *)batch->state)->request);
}

static enum status encode(struct batch_request *batch, struct error *error) {
    struct oip_state *state = batch->state;
    struct oip_request *request = &state->request;
    for (int i = 0; i < request->input_count; i++) oip_input_dispose(&request->inputs[i]);
    return oip_reply_write(batch, request, state->is_protobuf, error);
}

static void dispose(struct batch_request *batch) {
    oip_request_dispose(&((struct oip_state *)batch->state)->request);
}

/* A client may add any query, for a proxy, so only the names that we know count. */
static enum status read_parameter(struct batch_request *batch, const struct query *query, int index,
                                  struct error *error) {
    if (!parameter_is_known(batch->model, query->parameters[index].name)) return ST_OK;
    TRY(query_check_single(query, index, error));
    return set_own_parameter(batch->model, &batch->options, query->parameters[index], error);
}

void route_oip_infer(struct service *service, struct request *request) {
    static const struct batch_codec codec = {sizeof(struct oip_state),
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
    if (route_read_inference(service, request, false, &path, &target))
        batch_request_start(&service->dispatcher, request, &codec, &target);
}
