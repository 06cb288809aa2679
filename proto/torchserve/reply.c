#include "proto/torchserve/reply.h"

#include "proto/json/write.h"

#include <inttypes.h>

static const char *exception_name(enum status status) {
    int http = status_http(status);
    if (status == ST_UNKNOWN_MODEL) return "ModelNotFoundException";
    if (status == ST_UNAUTHORIZED) return "InvalidKeyException";
    if (http == 405) return "MethodNotAllowedException";
    if (http == 503) return "ServiceUnavailableException";
    return http < 500 ? "BadRequestException" : "InternalServerException";
}

void torchserve_write_error(struct buffer *out, const struct error *error) {
    buffer_printf(out, "{\"code\":%d,\"type\":\"%s\",\"message\":", status_http(error->status),
                  exception_name(error->status));
    json_write_string(out, error->message);
    buffer_append_text(out, "}\n");
}

void torchserve_write_unhealthy(struct buffer *out, const struct error *error) {
    buffer_append_text(out, "{\"status\":\"Unhealthy\",\"message\":");
    json_write_string(out, error->message);
    buffer_append_text(out, "}\n");
}

static struct tensor row_of(const struct result *result, const char *output, int row) {
    return tensor_row(&result_find(result, output)->tensor, row);
}

static void write_member(struct buffer *out, const struct result *result, const char *output,
                         int row) {
    struct buffer name = {0};
    if (result_find(result, "labels")) {
        struct tensor label = row_of(result, "labels", row);
        buffer_append(&name, label.data, tensor_bytes(&label));
    } else {
        buffer_printf(&name, "%" PRId64, *(const int64_t *)row_of(result, "indices", row).data);
    }
    json_write_string(out, buffer_text(&name));
    out->failed |= name.failed;
    buffer_free(&name);
    buffer_append_text(out, ":");
    struct tensor value = row_of(result, output, row);
    json_write_tensor(out, &value);
}

void torchserve_write_classes(struct buffer *out, const struct result *result) {
    buffer_append_text(out, "{");
    for (int row = 0; row < result_find(result, "scores")->tensor.shape[0]; row++) {
        if (row) buffer_append_text(out, ",");
        write_member(out, result, "scores", row);
    }
    buffer_append_text(out, "}");
}

void torchserve_write_boxes(struct buffer *out, const struct result *result) {
    buffer_append_text(out, "[");
    for (int row = 0; row < result_find(result, "scores")->tensor.shape[0]; row++) {
        struct tensor score = row_of(result, "scores", row);
        buffer_append_text(out, row ? ",{" : "{");
        write_member(out, result, "boxes", row);
        buffer_append_text(out, ",\"score\":");
        json_write_tensor(out, &score);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}
