#include "proto/core/result.h"

#include "proto/array/npz.h"
#include "proto/array/safetensors.h"
#include "proto/core/suggest.h"
#include "proto/json/write.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *result_format_media_type(enum result_format format) {
    static const char *const media_types[RESULT_FORMAT_COUNT] = {[RESULT_JSON] = "application/json",
                                                                 [RESULT_NPZ] = "application/x-npz",
                                                                 [RESULT_SAFETENSORS] =
                                                                     "application/x-safetensors",
                                                                 [RESULT_PNG] = "image/png"};
    return media_types[format];
}

enum status result_reserve(struct result *result, int count, struct error *error) {
    result_free_outputs(result);
    result->outputs = calloc(count ? count : 1, sizeof *result->outputs);
    if (!result->outputs) return FAIL_MEMORY(error);
    result->output_count = count;
    return ST_OK;
}

void result_free_outputs(struct result *result) {
    for (int i = 0; i < result->output_count; i++) tensor_free(&result->outputs[i].tensor);
    free(result->outputs);
    result->outputs = NULL;
    result->output_count = 0;
}

size_t result_data_bytes(const struct result *result) {
    size_t bytes = 0;
    for (int i = 0; i < result->output_count; i++)
        bytes += tensor_bytes(&result->outputs[i].tensor);
    return bytes;
}

size_t result_held_bytes(const struct result *result) {
    size_t bytes = result->output_count * sizeof *result->outputs;
    for (int i = 0; i < result->output_count; i++)
        bytes += tensor_held_bytes(&result->outputs[i].tensor);
    return bytes;
}

const struct named_tensor *result_find(const struct result *result, const char *name) {
    for (int i = 0; i < result->output_count; i++)
        if (strcmp(result->outputs[i].name, name) == 0) return &result->outputs[i];
    return NULL;
}

enum status result_refuse_name(const struct result *result, const char *given,
                               struct error *error) {
    struct buffer known = {0};
    for (int i = 0; i < result->output_count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", result->outputs[i].name);
    const char *names = buffer_text(&known);
    char suggestion[SUGGESTION_BYTES];
    error_set(error, ST_BAD_PARAMETER, "outputs names '%s'%s, but the model's outputs are %s",
              given, suggest_name(given, names, suggestion), names);
    buffer_free(&known);
    return ST_BAD_PARAMETER;
}

enum status result_select(struct result *result, const char *names, struct error *error) {
    struct named_tensor *outputs = result->outputs;
    int kept = 0;
    do {
        int length = (int)strcspn(names, ",");
        char name[TENSOR_NAME_BYTES + 1];
        snprintf(name, sizeof name, "%.*s", length, names);
        const struct named_tensor *output = result_find(result, name);
        if (!output) return result_refuse_name(result, name, error);
        ptrdiff_t found = output - outputs;
        if (found >= kept) {
            struct named_tensor displaced = outputs[kept];
            outputs[kept++] = outputs[found];
            outputs[found] = displaced;
        }
        names += length;
    } while (*names++);
    while (result->output_count > kept) tensor_free(&outputs[--result->output_count].tensor);
    return ST_OK;
}

static void write_placement(const struct input_placement *input, struct buffer *out) {
    double scales[] = {input->scale_x, input->scale_y};
    buffer_printf(out, ",\"input\":{\"width\":%d,\"height\":%d,\"offset\":[%d,%d],\"scale\":",
                  input->width, input->height, input->left, input->top);
    json_write_tensor(out, &(struct tensor){DT_FLOAT64, 1, {LENGTH(scales)}, scales});
    buffer_append_text(out, "}");
}

static void write_image(const struct result *result, struct buffer *out) {
    const struct image_info *image = &result->image;
    buffer_printf(out, "{\"width\":%d,\"height\":%d,\"orientation\":%d", image->width,
                  image->height, image->orientation);
    if (image->frames > 1) buffer_printf(out, ",\"frames\":%d", image->frames);
    if (image->input.width) write_placement(&image->input, out);
    buffer_append_text(out, "}");
}

bool results_have_other_frames(const struct result *results, int count) {
    for (int i = 0; i < count; i++)
        if (results[i].image.frames > 1) return true;
    return false;
}

void results_write_images(const struct result *results, int count, struct buffer *out) {
    for (int i = 0; i < count; i++) {
        buffer_append_text(out, i ? "," : "[");
        if (results[i].image.width)
            write_image(&results[i], out);
        else
            buffer_append_text(out, "null");
    }
    buffer_append_text(out, "]");
}

static void write_fields(const struct result *result, struct buffer *out) {
    buffer_append_text(out, "{\"model\":");
    json_write_string(out, result->model);
    buffer_append_text(out, ",\"version\":");
    json_write_string(out, result->version);
    buffer_append_text(out, ",\"digest\":");
    json_write_string(out, result->digest);
    if (!result->image.width) return;
    buffer_append_text(out, ",\"image\":");
    write_image(result, out);
}

void result_write_summary(const struct result *result, struct buffer *out) {
    write_fields(result, out);
    buffer_append_text(out, "}");
}

void result_write_header(const struct result *result, struct buffer *headers) {
    buffer_append_text(headers, "Saccade-Result: ");
    result_write_summary(result, headers);
    buffer_append_text(headers, "\r\n");
}

size_t result_likely_json_bytes(const struct result *result) {
    size_t bytes = 384; /* for the other fields */
    for (int i = 0; i < result->output_count; i++)
        bytes += strlen(result->outputs[i].name) + strlen(",\"\":") +
                 json_likely_bytes(&result->outputs[i].tensor);
    return bytes;
}

void result_write_outputs(const struct result *result, struct buffer *out) {
    buffer_append_text(out, "{");
    for (int i = 0; i < result->output_count; i++) {
        const struct named_tensor *output = &result->outputs[i];
        if (i) buffer_append_text(out, ",");
        json_write_string(out, output->name);
        buffer_append_text(out, ":");
        (output->is_text ? json_write_text_rows : json_write_tensor)(out, &output->tensor);
    }
    buffer_append_text(out, "}");
}

static enum status write_json(const struct result *result, struct buffer *out,
                              struct error *error) {
    buffer_reserve(out, result_likely_json_bytes(result));
    write_fields(result, out);
    buffer_append_text(out, ",\"outputs\":");
    result_write_outputs(result, out);
    buffer_append_text(out, "}\n");
    return out->failed ? FAIL_MEMORY(error) : ST_OK;
}

enum status result_encode(struct result *result, enum result_format format, struct parts *out,
                          struct error *error) {
    if (format == RESULT_JSON) return write_json(result, &out->last, error);
    /* Descriptors are of use only beside others from the same model, so their file says which. */
    struct buffer summary = {0};
    if (result_find(result, "descriptors")) result_write_summary(result, &summary);
    const char *text = buffer_text(&summary);
    enum status status = summary.failed
                             ? FAIL_MEMORY(error)
                             : (format == RESULT_NPZ ? npz_write : safetensors_write)(
                                   out, result->outputs, result->output_count, text, error);
    buffer_free(&summary);
    return status;
}
