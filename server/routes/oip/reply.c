#include "server/routes/oip/reply.h"

#include "proto/core/float16.h"
#include "proto/grpc/infer_response.h"
#include "proto/json/write.h"
#include "server/routes/oip/classification.h"

#include <inttypes.h>
#include <stdlib.h>

/* One output of the reply: that of every item, stacked. */
struct column {
    struct oip_output wish;
    enum datatype datatype;
    struct tensor layout;  /* of one item's part */
    struct buffer strings; /* for BYTES, in the binary form */
};

static int column_count(const struct batch_request *batch, const struct oip_request *request) {
    return request->output_count ? request->output_count : batch->results->output_count;
}

static struct oip_output wish_for(const struct batch_request *batch,
                                  const struct oip_request *request, int index) {
    if (request->output_count) return request->outputs[index];
    struct oip_output wish = {.is_binary = request->wants_binary};
    memcpy(wish.name, batch->results->outputs[index].name, sizeof wish.name);
    return wish;
}

static struct tensor *part_of(const struct batch_request *batch, const struct column *column,
                              int item) {
    const struct result *result = &batch->results[item];
    return &result->outputs[result_find(result, column->wish.name) - result->outputs].tensor;
}

static void add_texts(const struct tensor *rows, struct buffer *strings) {
    for (int i = 0; i < rows->shape[0]; i++) {
        const char *text = tensor_row(rows, i).data;
        oip_append_element(strings, (struct slice){text, strnlen(text, (size_t)rows->shape[1])});
    }
}

/* Gives the layout that the client will see, and adds any strings to the column. */
static enum status add_part(const struct batch_request *batch, struct column *column,
                            const struct result *result, struct tensor *layout,
                            struct error *error) {
    const struct named_tensor *output = result_find(result, column->wish.name);
    if (!output) return result_refuse_name(result, column->wish.name, error);
    *layout = output->tensor;
    column->datatype =
        output->is_text || column->wish.classes ? DATATYPE_BYTES : (enum datatype)layout->dtype;
    if (column->datatype != DATATYPE_BYTES) return ST_OK;
    *layout = (struct tensor){DT_UINT8, 1, {output->tensor.shape[0]}};
    if (column->wish.classes)
        return classification_write(batch->model, result, output, column->wish.classes,
                                    &column->strings, layout->shape, error);
    add_texts(&output->tensor, &column->strings);
    return ST_OK;
}

static enum status gather(const struct batch_request *batch, struct column *column,
                          struct error *error) {
    char first[TENSOR_TEXT_BYTES], other[TENSOR_TEXT_BYTES];
    TRY(add_part(batch, column, batch->results, &column->layout, error));
    for (int item = 1; item < batch->count; item++) {
        struct tensor layout = {0};
        TRY(add_part(batch, column, &batch->results[item], &layout, error));
        if (!tensor_same_layout(&layout, &column->layout))
            return FAIL(
                error, ST_WRONG_SIZE,
                "the output %s is %s for item 0 and %s for item %d, which one tensor cannot hold; "
                "send one item in each request, and the daemon will batch them",
                column->wish.name, tensor_describe(&column->layout, first),
                tensor_describe(&layout, other), item);
    }
    /* A model's halves were widened for the heads. */
    const struct tensor_spec *declared =
        tensor_specs_find(&batch->model->interface.outputs, column->wish.name);
    if (declared && column->datatype == (enum datatype)DT_FLOAT32 &&
        datatype_storage(declared->datatype) == DT_FLOAT32)
        column->datatype = declared->datatype;
    return column->strings.failed ? FAIL_MEMORY(error) : ST_OK;
}

static size_t binary_bytes(const struct batch_request *batch, const struct column *column) {
    if (column->datatype == DATATYPE_BYTES) return column->strings.size;
    return batch->count * tensor_count(&column->layout) * datatype_size(column->datatype);
}

static size_t likely_json_bytes(const struct batch_request *batch, const struct column *column) {
    enum { ENTRY_BYTES = 256 };
    if (column->wish.is_binary) return ENTRY_BYTES;
    if (column->datatype == DATATYPE_BYTES) return ENTRY_BYTES + binary_bytes(batch, column);
    return ENTRY_BYTES + json_likely_flat_bytes(part_of(batch, column, 0), batch->count);
}

static void write_strings(const struct column *column, struct buffer *out) {
    struct slice rest = {column->strings.data, column->strings.size}, element;
    struct buffer text = {0};
    while (oip_take_element(&rest, &element)) {
        json_write_string(out, buffer_hold_text(&text, element.data, element.size));
        if (rest.size) buffer_append_text(out, ",");
    }
    out->failed |= text.failed;
    buffer_free(&text);
}

static void write_numbers(const struct batch_request *batch, const struct column *column,
                          struct buffer *out) {
    for (int item = 0; item < batch->count && tensor_count(&column->layout); item++) {
        if (item) buffer_append_text(out, ",");
        json_write_flat(out, part_of(batch, column, item));
    }
}

static void write_entry(const struct batch_request *batch, const struct column *column,
                        struct buffer *out) {
    bool has_batch_axis = batch->model->interface.max_batch_size > 0;
    buffer_append_text(out, "{\"name\":");
    json_write_string(out, column->wish.name);
    buffer_printf(out, ",\"datatype\":\"%s\",\"shape\":[", datatype_name(column->datatype));
    if (has_batch_axis) buffer_printf(out, "%d", batch->count);
    for (int axis = 0; axis < column->layout.rank; axis++)
        buffer_printf(out, "%s%" PRId64, axis || has_batch_axis ? "," : "",
                      column->layout.shape[axis]);
    if (column->wish.is_binary) {
        buffer_printf(out, "],\"parameters\":{\"binary_data_size\":%zu}}",
                      binary_bytes(batch, column));
        return;
    }
    buffer_append_text(out, "],\"data\":[");
    if (column->datatype == DATATYPE_BYTES)
        write_strings(column, out);
    else
        write_numbers(batch, column, out);
    buffer_append_text(out, "]}");
}

static void write_halves(const struct tensor *floats, enum datatype datatype, struct buffer *out) {
    size_t count = tensor_count(floats);
    char *to = buffer_reserve(out, count * sizeof(uint16_t));
    if (!to) return;
    for (const float *value = floats->data, *end = value + count; value < end; value++)
        to = mempcpy(to,
                     &(uint16_t){datatype == DATATYPE_FP16 ? narrow_float16(*value)
                                                           : narrow_bfloat16(*value)},
                     sizeof(uint16_t));
    out->size += count * sizeof(uint16_t);
}

static void write_binary(const struct batch_request *batch, const struct column *column,
                         struct parts *out) {
    bool is_as_stored = column->datatype == (enum datatype)column->layout.dtype;
    if (!is_as_stored || tensor_bytes(&column->layout) < SMALL_PART_BYTES)
        parts_reserve(out, binary_bytes(batch, column));
    buffer_append(&out->last, column->strings.data, column->strings.size);
    for (int item = 0; item < batch->count && column->datatype != DATATYPE_BYTES; item++) {
        struct tensor *part = part_of(batch, column, item);
        if (is_as_stored)
            parts_add_tensor(out, part);
        else
            write_halves(part, column->datatype, &out->last);
    }
}

/* A parameter cannot be a list or an object, so this one is JSON in a string. */
static void write_images(const struct batch_request *batch, struct buffer *out,
                         void (*write)(struct buffer *out, const char *name, const char *value)) {
    if (!batch->results->image.input.width &&
        !results_have_other_frames(batch->results, batch->count))
        return;
    struct buffer text = {0};
    results_write_images(batch->results, batch->count, &text);
    write(out, "images", buffer_text(&text));
    out->failed |= text.failed;
    buffer_free(&text);
}

static void write_json_parameter(struct buffer *out, const char *name, const char *value) {
    buffer_printf(out, ",\"%s\":", name);
    json_write_string(out, value);
}

static void write_opening(const struct batch_request *batch, const char *id, struct buffer *out) {
    const struct model *model = batch->model;
    buffer_append_text(out, "{\"model_name\":");
    json_write_string(out, model->name);
    buffer_append_text(out, ",\"model_version\":");
    json_write_string(out, model->version);
    if (id) {
        buffer_append_text(out, ",\"id\":");
        json_write_string(out, id);
    }
    buffer_printf(out, ",\"parameters\":{\"digest\":\"%s\"", model->digest);
    write_images(batch, out, write_json_parameter);
    buffer_append_text(out, "},\"outputs\":[");
}

static void write_json(struct batch_request *batch, const struct oip_request *request,
                       const struct column *columns) {
    enum { OPENING_BYTES = 1024 };
    struct http_response *response = &batch->response;
    struct buffer *out = &response->body;
    int count = column_count(batch, request);
    size_t bytes = OPENING_BYTES;
    bool has_tail = false;
    for (int i = 0; i < count; i++) {
        bytes += likely_json_bytes(batch, &columns[i]);
        has_tail |= columns[i].wish.is_binary;
    }
    buffer_reserve(out, bytes);
    write_opening(batch, request->id, out);
    for (int i = 0; i < count; i++) {
        if (i) buffer_append_text(out, ",");
        write_entry(batch, &columns[i], out);
    }
    buffer_append_text(out, "]}");
    response->media_type = has_tail ? "application/octet-stream" : "application/json";
    if (has_tail) buffer_printf(&response->headers, OIP_JSON_LENGTH_HEADER ": %zu\r\n", out->size);
    for (int i = 0; i < count; i++)
        if (columns[i].wish.is_binary) write_binary(batch, &columns[i], &response->rest);
}

static void write_protobuf(struct batch_request *batch, const struct oip_request *request,
                           const struct column *columns) {
    const struct model *model = batch->model;
    struct http_response *response = &batch->response;
    int has_batch_axis = model->interface.max_batch_size > 0;
    infer_response_write_opening(&response->body, model->name, model->version, request->id);
    infer_response_write_parameter(&response->body, "digest", model->digest);
    write_images(batch, &response->body, infer_response_write_parameter);
    for (const struct column *column = columns, *end = columns + column_count(batch, request);
         column < end; column++) {
        int64_t shape[1 + TENSOR_MAX_RANK] = {batch->count};
        memcpy(shape + has_batch_axis, column->layout.shape, sizeof column->layout.shape);
        infer_response_write_output(&response->body, column->wish.name, column->datatype, shape,
                                    has_batch_axis + column->layout.rank);
        parts_reserve(&response->rest, INFER_CONTENTS_KEY_BYTES);
        infer_response_begin_contents(&response->rest.last, binary_bytes(batch, column));
        write_binary(batch, column, &response->rest);
    }
}

size_t oip_reply_cost(const struct batch_request *batch, const struct oip_request *request) {
    enum { COST_OF_PART = 2048 };
    bool is_binary = request->output_count || request->wants_binary;
    for (int i = 0; i < request->output_count; i++)
        is_binary = is_binary && request->outputs[i].is_binary && !request->outputs[i].classes;
    size_t cost = 0;
    for (const struct result *result = batch->results; result < batch->results + batch->count;
         result++)
        cost += result_data_bytes(result) * (is_binary ? 1 : COST_OF_TEXT) +
                (size_t)result->output_count * COST_OF_PART;
    return cost;
}

enum status oip_reply_write(struct batch_request *batch, const struct oip_request *request,
                            bool as_protobuf, struct error *error) {
    int count = column_count(batch, request);
    struct column *columns = calloc(count + 1, sizeof *columns);
    if (!columns) return FAIL_MEMORY(error);
    enum status status = ST_OK;
    for (int i = 0; i < count && status == ST_OK; i++) {
        columns[i] = (struct column){wish_for(batch, request, i), .strings = {batch->allocator}};
        status = gather(batch, &columns[i], error);
    }
    if (status == ST_OK) (as_protobuf ? write_protobuf : write_json)(batch, request, columns);
    for (int i = 0; i < count; i++) buffer_free(&columns[i].strings);
    free(columns);
    return status;
}
