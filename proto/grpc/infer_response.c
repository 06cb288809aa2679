#include "proto/grpc/infer_response.h"

#include "inference.pb-c.h"
#include "proto/grpc/message.h"

enum { MODEL_FIELD = 1, VERSION_FIELD = 2, ID_FIELD = 3, RAW_FIELD = 6 };
enum { ERROR_FIELD = 1, RESPONSE_FIELD = 2 }; /* of a stream's */

void infer_response_write_opening(struct buffer *out, const char *model, const char *version,
                                  const char *id) {
    message_write_text(out, MODEL_FIELD, model);
    message_write_text(out, VERSION_FIELD, version);
    if (id) message_write_text(out, ID_FIELD, id);
}

static void write_parameter(struct buffer *out, const char *name,
                            Inference__InferParameter *value) {
    Inference__ModelInferResponse__ParametersEntry entry =
        INFERENCE__MODEL_INFER_RESPONSE__PARAMETERS_ENTRY__INIT;
    Inference__ModelInferResponse response = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    entry.key = (char *)name;
    entry.value = value;
    response.n_parameters = 1;
    response.parameters = (Inference__ModelInferResponse__ParametersEntry *[]){&entry};
    message_append(out, &response.base);
}

void infer_response_write_parameter(struct buffer *out, const char *name, const char *value) {
    Inference__InferParameter text = INFERENCE__INFER_PARAMETER__INIT;
    text.parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_STRING_PARAM;
    text.string_param = (char *)value;
    write_parameter(out, name, &text);
}

void infer_response_write_output(struct buffer *out, const char *name, enum datatype datatype,
                                 const int64_t *shape, int rank) {
    Inference__ModelInferResponse__InferOutputTensor output =
        INFERENCE__MODEL_INFER_RESPONSE__INFER_OUTPUT_TENSOR__INIT;
    Inference__ModelInferResponse response = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    output.name = (char *)name;
    output.datatype = (char *)datatype_name(datatype);
    output.n_shape = rank;
    output.shape = (int64_t *)shape;
    response.n_outputs = 1;
    response.outputs = (Inference__ModelInferResponse__InferOutputTensor *[]){&output};
    message_append(out, &response.base);
}

void infer_response_begin_contents(struct buffer *out, size_t bytes) {
    message_write_key(out, RAW_FIELD, bytes);
}

/* Triton's clients count a request as done by this parameter. */
static void begin_final_response(struct buffer *out, const char *id, size_t later_bytes) {
    struct buffer start = {0};
    Inference__InferParameter yes = INFERENCE__INFER_PARAMETER__INIT;
    yes.parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM;
    yes.bool_param = true;
    if (id) message_write_text(&start, ID_FIELD, id);
    write_parameter(&start, "triton_final_response", &yes);
    message_write_key(out, RESPONSE_FIELD, start.size + later_bytes);
    buffer_append(out, start.data, start.size);
    out->failed |= start.failed;
    buffer_free(&start);
}

void infer_response_begin_streamed(struct buffer *out, size_t bytes) {
    begin_final_response(out, NULL, bytes);
}

void infer_response_write_streamed_error(struct buffer *out, const char *id, const char *message) {
    message_write_text(out, ERROR_FIELD, message);
    begin_final_response(out, id, 0);
}
