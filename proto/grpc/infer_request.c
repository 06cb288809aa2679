#include "proto/grpc/infer_request.h"

#include "inference.pb-c.h"
#include "proto/archive/gzip.h"
#include "proto/core/text.h"
#include "proto/grpc/contents.h"
#include "proto/grpc/message.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MODEL_FIELD = 1, VERSION_FIELD = 2, ID_FIELD = 3, RAW_FIELD = 7, NUMBER_BYTES = 32 };

typedef Inference__ModelInferRequest__InferInputTensor input_message;
typedef Inference__ModelInferRequest__InferRequestedOutputTensor output_message;

#define REQUEST_TYPE (&inference__model_infer_request__descriptor)

static enum status refuse_naming(struct error *error) {
    return FAIL(error, ST_BAD_REQUEST,
                "the message must have model_name, and any model_version, in its first %d bytes",
                INFER_NAMING_BYTES);
}

static enum status inflate_start(struct slice *bytes, enum content_coding coding,
                                 char inflated[INFER_START_BYTES], struct error *error) {
    struct gzip_reader *reader =
        gzip_reader_create(coding == CODING_GZIP ? WRAPPER_GZIP : WRAPPER_ZLIB);
    if (!reader) return FAIL_MEMORY(error);
    enum status status = ST_OK;
    size_t size = 0;
    for (size_t before = 0; status == ST_OK && bytes->size != before && size < INFER_START_BYTES;) {
        size_t written;
        before = bytes->size;
        status =
            gzip_read(reader, bytes, inflated + size, INFER_START_BYTES - size, &written, error);
        size += written;
    }
    gzip_reader_destroy(reader);
    *bytes = (struct slice){inflated, size};
    return status;
}

enum status infer_request_peek(struct slice bytes, bool is_whole, enum content_coding coding,
                               struct infer_start *start, struct error *error) {
    start->model = start->version = start->id = (struct slice){0};
    if (coding != CODING_IDENTITY) TRY(inflate_start(&bytes, coding, start->inflated, error));
    if (!is_whole && bytes.size < INFER_NAMING_BYTES) return refuse_naming(error);
    for (struct message_field field; message_take_field(&bytes, &field);) {
        if (field.number == MODEL_FIELD && field.has_bytes) start->model = field.bytes;
        if (field.number == VERSION_FIELD && field.has_bytes) start->version = field.bytes;
        if (field.number == ID_FIELD && field.has_bytes) start->id = field.bytes;
    }
    if (start->model.size) return ST_OK;
    return is_whole && bytes.size ? message_refuse(REQUEST_TYPE, error) : refuse_naming(error);
}

static bool is_raw(const struct message_field *field) {
    return field->number == RAW_FIELD && field->has_bytes;
}

size_t infer_request_parsed_bytes(struct slice message) {
    enum { MAX_FIELDS = 64 };
    size_t parsed_bytes = message.size;
    struct message_field field;
    for (int i = 0; i < MAX_FIELDS && message_take_field(&message, &field); i++)
        if (is_raw(&field)) parsed_bytes -= field.bytes.size;
    return parsed_bytes;
}

/* protobuf-c would copy the raw contents, so it gets only what comes before them. */
struct division {
    struct slice unpacked, raw[OIP_MAX_INPUTS];
    size_t raw_count;
};

static enum status divide(struct slice message, struct division *division, struct error *error) {
    struct message_field field;
    division->unpacked = (struct slice){message.data, 0};
    for (struct slice rest = message; rest.size;) {
        if (!message_take_field(&rest, &field)) return message_refuse(REQUEST_TYPE, error);
        size_t end = message.size - rest.size;
        if ((field.number == MODEL_FIELD || field.number == VERSION_FIELD) &&
            end > INFER_NAMING_BYTES)
            return refuse_naming(error);
        if (!is_raw(&field))
            division->unpacked.size = end;
        else if (division->raw_count++ < OIP_MAX_INPUTS)
            division->raw[division->raw_count - 1] = field.bytes;
    }
    return ST_OK;
}

/* As JSON would have it. NULL for a long string, or for nothing. */
static const char *text_of(const Inference__InferParameter *value, char number[NUMBER_BYTES]) {
    switch (value ? value->parameter_choice_case : 0) {
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM:
        return value->bool_param ? "true" : "false";
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_STRING_PARAM:
        return strlen(value->string_param) <= OIP_MAX_TEXT_BYTES ? value->string_param : NULL;
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_INT64_PARAM:
        snprintf(number, NUMBER_BYTES, "%" PRId64, value->int64_param);
        return number;
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_UINT64_PARAM:
        snprintf(number, NUMBER_BYTES, "%" PRIu64, value->uint64_param);
        return number;
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_DOUBLE_PARAM:
        snprintf(number, NUMBER_BYTES, "%.17g", value->double_param);
        return number;
    default: return NULL;
    }
}

static enum status read_name(const char *given, char name[TENSOR_NAME_BYTES], struct error *error) {
    if (strlen(given) >= TENSOR_NAME_BYTES)
        return FAIL(error, ST_BAD_REQUEST, "a tensor's name may have at most %d bytes",
                    TENSOR_NAME_BYTES - 1);
    memcpy(name, given, strlen(given) + 1);
    return ST_OK;
}

static enum status read_shape(const input_message *given, struct tensor *layout,
                              struct error *error) {
    if (given->n_shape > TENSOR_MAX_RANK) return oip_refuse_shape(error);
    for (size_t axis = 0; axis < given->n_shape; axis++)
        if ((layout->shape[layout->rank++] = given->shape[axis]) < 0)
            return oip_refuse_shape(error);
    return ST_OK;
}

/* raw is NULL if the message has none. */
static enum status read_input(const input_message *given, const struct slice *raw,
                              struct allocator *allocator, struct oip_request *request,
                              struct error *error) {
    struct oip_input *input;
    TRY(oip_request_add_input(request, &input, error));
    TRY(read_name(given->name, input->name, error));
    TRY(oip_request_check_input(request, error));
    TRY(oip_input_set_datatype(input, given->datatype, error));
    TRY(read_shape(given, &input->layout, error));
    for (size_t i = 0; i < given->n_parameters; i++)
        if (strcmp(given->parameters[i]->key, OIP_SHARED_MEMORY) == 0)
            return oip_refuse_shared_memory(error);
    input->is_binary = true;
    input->decoded.allocator = allocator;
    if (contents_read(given->contents, raw, input, error) == ST_OK) return ST_OK;
    error_prefix(error, "in the input %s, ", input->name);
    return error->status;
}

static enum status read_output(const output_message *given, struct oip_request *request,
                               struct error *error) {
    struct oip_output *output;
    TRY(oip_request_add_output(request, &output, error));
    TRY(read_name(given->name, output->name, error));
    output->is_binary = true;
    for (size_t i = 0; i < given->n_parameters; i++) {
        char number[NUMBER_BYTES];
        const char *name = given->parameters[i]->key;
        const char *value = text_of(given->parameters[i]->value, number);
        if (strcmp(name, OIP_SHARED_MEMORY) == 0) return oip_refuse_shared_memory(error);
        if (strcmp(name, "classification") == 0 &&
            (!value || !text_to_integer(value, 0, INT32_MAX, &output->classes)))
            return FAIL(error, ST_BAD_PARAMETER,
                        "\"classification\" must be a whole number, 0 or more");
    }
    return oip_request_check_output(request, error);
}

static enum status read_message(const Inference__ModelInferRequest *message,
                                const struct division *division, struct allocator *allocator,
                                struct oip_request *request, struct error *error) {
    if (strlen(message->id) > OIP_MAX_TEXT_BYTES)
        return FAIL(error, ST_BAD_REQUEST, "the id may have at most %d bytes", OIP_MAX_TEXT_BYTES);
    if (*message->id && !(request->id = strdup(message->id))) return FAIL_MEMORY(error);
    request->wants_binary = true;
    for (size_t i = 0; i < message->n_parameters; i++) {
        char number[NUMBER_BYTES];
        const char *name = message->parameters[i]->key;
        if (strcmp(name, "binary_data_output") == 0) continue;
        TRY(oip_request_add_parameter(request, name, text_of(message->parameters[i]->value, number),
                                      error));
    }
    for (size_t i = 0; i < message->n_inputs; i++) {
        bool is_raw = i < division->raw_count && i < OIP_MAX_INPUTS;
        TRY(read_input(message->inputs[i], is_raw ? &division->raw[i] : NULL, allocator, request,
                       error));
    }
    if (division->raw_count && division->raw_count != message->n_inputs)
        return FAIL(error, ST_BAD_ARRAY,
                    "there are %zu raw_input_contents for %zu inputs; send one for each, or none",
                    division->raw_count, message->n_inputs);
    for (size_t i = 0; i < message->n_outputs; i++)
        TRY(read_output(message->outputs[i], request, error));
    return ST_OK;
}

enum status infer_request_read(struct slice message, struct allocator *allocator,
                               struct oip_request *request, struct error *error) {
    struct division division = {0};
    ProtobufCMessage *unpacked;
    TRY(divide(message, &division, error));
    /* Only what is large is worth the pool's lock. */
    struct message_arena arena = {division.unpacked.size > INFER_START_BYTES ? allocator : NULL};
    enum status status = message_unpack(REQUEST_TYPE, division.unpacked, &arena, &unpacked, error);
    if (status == ST_OK)
        status = read_message((Inference__ModelInferRequest *)unpacked, &division, allocator,
                              request, error);
    message_arena_free(&arena);
    return status;
}
