/* Reads a request from JSON, and any binary tensors after it. */
#include "proto/oip/request.h"

#include "proto/json/elements.h"

#include <inttypes.h>
#include <stdlib.h>

struct reader {
    struct json_scanner scanner;
    struct buffer key, text;
    struct slice tail; /* that no input has taken yet */
    struct oip_request *request;
    struct error *error;
};

/* How one key of an object is read. A table ends with a row that has no name, for any other key. */
struct key {
    const char *name;
    enum status (*read)(struct reader *reader, void *object);
    bool is_required;
};

/* A mistake in the JSON itself is found at the end, and takes the place of what it led to. */
static enum status refuse_value(struct reader *reader, const char *name, const char *wanted) {
    return FAIL(reader->error, ST_BAD_REQUEST, "\"%s\" must be %s", name, wanted);
}

/* Generated clients write null for what was not set. */
static bool take_null(struct reader *reader) {
    struct json_scanner ahead = reader->scanner;
    while (ahead.at < ahead.end && *ahead.at && strchr(" \t\r\n", *ahead.at)) ahead.at++;
    if (ahead.at == ahead.end || *ahead.at != 'n' || json_scan_value(&ahead, NULL) != JSON_NULL)
        return false;
    reader->scanner = ahead;
    return true;
}

static enum status read_object(struct reader *reader, const char *what, const struct key *keys,
                               void *object) {
    unsigned seen = 0;
    if (json_scan_value(&reader->scanner, NULL) != JSON_OBJECT)
        return FAIL(reader->error, ST_BAD_REQUEST, "%s must be a JSON object", what);
    while (json_scan_key(&reader->scanner, &reader->key)) {
        int row = 0;
        while (keys[row].name && strcmp(keys[row].name, buffer_text(&reader->key)) != 0) row++;
        if (take_null(reader)) continue;
        if (keys[row].name && (seen >> row & 1))
            return FAIL(reader->error, ST_BAD_REQUEST, "%s has \"%s\" twice; keep one", what,
                        keys[row].name);
        seen |= 1U << row;
        TRY(keys[row].read(reader, object));
    }
    for (int row = 0; keys[row].name; row++)
        if (keys[row].is_required && !(seen >> row & 1))
            return FAIL(reader->error, ST_BAD_REQUEST, "%s has no \"%s\"; add it", what,
                        keys[row].name);
    return ST_OK;
}

static enum status skip_member(struct reader *reader, void *object) {
    (void)object;
    json_skip_value(&reader->scanner);
    return ST_OK;
}

static enum status refuse_shared_memory(struct reader *reader, void *object) {
    (void)object;
    return oip_refuse_shared_memory(reader->error);
}

static enum status read_text(struct reader *reader, const char *name, size_t max_bytes) {
    if (json_scan_value(&reader->scanner, &reader->text) == JSON_STRING &&
        reader->text.size <= max_bytes)
        return ST_OK;
    return FAIL(reader->error, ST_BAD_REQUEST, "\"%s\" must be a string of at most %zu bytes", name,
                max_bytes);
}

static enum status read_flag(struct reader *reader, const char *name, bool *flag) {
    enum json_kind kind = json_scan_value(&reader->scanner, NULL);
    *flag = kind == JSON_TRUE;
    return *flag || kind == JSON_FALSE ? ST_OK : refuse_value(reader, name, "true or false");
}

static enum status read_count(struct reader *reader, const char *name, int64_t *count) {
    return json_scan_count(&reader->scanner, count)
               ? ST_OK
               : refuse_value(reader, name, "a whole number, 0 or more");
}

/* An input and an output each begin with their name. */
static enum status read_name(struct reader *reader, void *name) {
    TRY(read_text(reader, "name", TENSOR_NAME_BYTES - 1));
    const char *text = buffer_text(&reader->text);
    memcpy(name, text, strlen(text) + 1);
    return ST_OK;
}

static enum status read_shape(struct reader *reader, void *object) {
    struct tensor *layout = &((struct oip_input *)object)->layout;
    bool valid = json_scan_value(&reader->scanner, NULL) == JSON_ARRAY;
    while (valid && json_scan_item(&reader->scanner))
        valid = layout->rank < TENSOR_MAX_RANK &&
                json_scan_count(&reader->scanner, &layout->shape[layout->rank++]);
    return valid ? ST_OK : oip_refuse_shape(reader->error);
}

static enum status read_datatype(struct reader *reader, void *object) {
    TRY(read_text(reader, "datatype", TENSOR_NAME_BYTES));
    return oip_input_set_datatype(object, buffer_text(&reader->text), reader->error);
}

static enum status read_data(struct reader *reader, void *object) {
    struct oip_input *input = object;
    input->json = json_elements_skip(&reader->scanner);
    return ST_OK;
}

static enum status read_binary_size(struct reader *reader, void *object) {
    struct oip_input *input = object;
    int64_t bytes;
    TRY(read_count(reader, "binary_data_size", &bytes));
    if ((uint64_t)bytes > reader->tail.size)
        return FAIL(reader->error, ST_BAD_ARRAY,
                    "binary_data_size is %" PRId64
                    ", but only %zu bytes are left after the JSON; send them all, and the JSON's "
                    "length as Inference-Header-Content-Length",
                    bytes, reader->tail.size);
    input->is_binary = true;
    input->values = slice_take(&reader->tail, (uint64_t)bytes);
    return ST_OK;
}

static enum status read_input_parameters(struct reader *reader, void *input) {
    static const struct key keys[] = {{"binary_data_size", read_binary_size},
                                      {OIP_SHARED_MEMORY, refuse_shared_memory},
                                      {NULL, skip_member}};
    return read_object(reader, "\"parameters\"", keys, input);
}

static enum status read_input(struct reader *reader) {
    static const struct key keys[] = {{"name", read_name, true},
                                      {"shape", read_shape, true},
                                      {"datatype", read_datatype, true},
                                      {"data", read_data},
                                      {"parameters", read_input_parameters},
                                      {NULL, skip_member}};
    struct oip_input *input;
    TRY(oip_request_add_input(reader->request, &input, reader->error));
    TRY(read_object(reader, "an input", keys, input));
    TRY(oip_request_check_input(reader->request, reader->error));
    if (input->is_binary == !input->json.data) return ST_OK;
    return FAIL(reader->error, ST_BAD_ARRAY,
                "the input '%s' must have either \"data\" or the parameter binary_data_size",
                input->name);
}

static enum status read_binary_choice(struct reader *reader, void *object) {
    struct oip_output *output = object;
    output->follows_request = false;
    return read_flag(reader, "binary_data", &output->is_binary);
}

static enum status read_classes(struct reader *reader, void *object) {
    return read_count(reader, "classification", &((struct oip_output *)object)->classes);
}

static enum status read_output_parameters(struct reader *reader, void *output) {
    static const struct key keys[] = {{"binary_data", read_binary_choice},
                                      {"classification", read_classes},
                                      {OIP_SHARED_MEMORY, refuse_shared_memory},
                                      {NULL, skip_member}};
    return read_object(reader, "\"parameters\"", keys, output);
}

static enum status read_output(struct reader *reader) {
    static const struct key keys[] = {
        {"name", read_name, true}, {"parameters", read_output_parameters}, {NULL, skip_member}};
    struct oip_output *output;
    TRY(oip_request_add_output(reader->request, &output, reader->error));
    output->follows_request = true;
    TRY(read_object(reader, "an output", keys, output));
    return oip_request_check_output(reader->request, reader->error);
}

static enum status read_list(struct reader *reader, const char *name,
                             enum status (*read_item)(struct reader *)) {
    if (json_scan_value(&reader->scanner, NULL) != JSON_ARRAY)
        return refuse_value(reader, name, "a list");
    while (json_scan_item(&reader->scanner)) TRY(read_item(reader));
    return ST_OK;
}

static enum status read_inputs(struct reader *reader, void *request) {
    (void)request;
    return read_list(reader, "inputs", read_input);
}

static enum status read_outputs(struct reader *reader, void *request) {
    (void)request;
    return read_list(reader, "outputs", read_output);
}

static enum status read_id(struct reader *reader, void *object) {
    struct oip_request *request = object;
    TRY(read_text(reader, "id", OIP_MAX_TEXT_BYTES));
    request->id = strdup(buffer_text(&reader->text));
    return request->id ? ST_OK : FAIL_MEMORY(reader->error);
}

static enum status read_binary_default(struct reader *reader, void *request) {
    return read_flag(reader, "binary_data_output", &((struct oip_request *)request)->wants_binary);
}

/* Steps over any value. NULL unless it is a number, a boolean or a short string. */
static const char *read_scalar_text(struct reader *reader) {
    struct json_scanner *scanner = &reader->scanner;
    struct json_scanner before = *scanner;
    enum json_kind kind = json_scan_value(scanner, &reader->text);
    if (kind == JSON_OBJECT || kind == JSON_ARRAY) {
        *scanner = before;
        json_skip_value(scanner);
        return NULL;
    }
    if (kind != JSON_STRING)
        buffer_hold_text(&reader->text, scanner->token, (size_t)(scanner->at - scanner->token));
    return reader->text.size <= OIP_MAX_TEXT_BYTES ? buffer_text(&reader->text) : NULL;
}

static enum status read_parameter(struct reader *reader, void *request) {
    const char *value = read_scalar_text(reader);
    return oip_request_add_parameter(request, buffer_text(&reader->key), value, reader->error);
}

static enum status read_parameters(struct reader *reader, void *request) {
    static const struct key keys[] = {{"binary_data_output", read_binary_default},
                                      {NULL, read_parameter}};
    return read_object(reader, "\"parameters\"", keys, request);
}

static enum status read_root(struct reader *reader) {
    static const struct key keys[] = {{"id", read_id},
                                      {"parameters", read_parameters},
                                      {"inputs", read_inputs, true},
                                      {"outputs", read_outputs},
                                      {NULL, skip_member}};
    struct oip_request *request = reader->request;
    TRY(read_object(reader, "the request", keys, request));
    json_scan_end(&reader->scanner);
    for (int i = 0; i < request->output_count; i++)
        if (request->outputs[i].follows_request)
            request->outputs[i].is_binary = request->wants_binary;
    if (!reader->tail.size) return ST_OK;
    return FAIL(reader->error, ST_BAD_ARRAY,
                "%zu bytes after the JSON belong to no input; correct binary_data_size or "
                "Inference-Header-Content-Length",
                reader->tail.size);
}

enum status oip_request_read(struct slice json, struct slice tail, struct allocator *allocator,
                             struct oip_request *request, struct error *error) {
    struct reader reader = {
        {json.data, json.data + json.size}, {allocator}, {allocator}, tail, request, error};
    enum status status = read_root(&reader);
    if (reader.scanner.mistake)
        status = FAIL(error, ST_BAD_REQUEST, "the request is not valid JSON at byte %td: %s",
                      reader.scanner.token - json.data, reader.scanner.mistake);
    if (reader.key.failed || reader.text.failed) status = FAIL_MEMORY(error);
    buffer_free(&reader.key);
    buffer_free(&reader.text);
    return status;
}
