/* GET /models: what is served, and how. */
#include "proto/json_write.h"
#include "server/routes.h"

#include <inttypes.h>

static void write_text_member(struct buffer *out, const char *before, const char *name,
                              const char *text) {
    buffer_printf(out, "%s\"%s\":", before, name);
    json_write_string(out, text);
}

static void write_device(struct buffer *out, const struct fleet_config *fleet,
                         const struct model *model) {
    bool on_gpu = model_is_on_gpu(model);
    const char *separator = "";
    write_text_member(out, ",", "device", on_gpu ? "cuda" : "cpu");
    buffer_append_text(out, ",\"gpus\":[");
    for (int i = 0; i < fleet->gpus.count; i++) {
        if (!(model->places & place_set(i + 1))) continue;
        buffer_printf(out, "%s%d", separator, fleet->gpus.ordinals[i]);
        separator = ",";
    }
    write_text_member(out, "],", "precision",
                      precision_name(on_gpu ? fleet->tuning.precision : PRECISION_FLOAT32));
    buffer_printf(out, ",\"cuda_graphs\":%d", model->cuda_graphs);
}

static void write_model(struct buffer *out, const struct fleet_config *fleet, struct model *model) {
    const struct manifest *manifest = &model->manifest;
    int swapped = atomic_load(&model->swapped_convolutions);
    write_text_member(out, "{", "name", model->name);
    write_text_member(out, ",", "version", model->version);
    write_text_member(out, ",", "digest", model->digest);
    write_text_member(out, ",", "description", manifest->description);
    write_text_member(out, ",", "head", manifest->head->name);
    write_text_member(out, ",\"input\":{", "color", model->image_channels == 1 ? "gray" : "rgb");
    if (manifest->max_side)
        buffer_printf(out, ",\"max_side\":%" PRId64, manifest->max_side);
    else
        buffer_append_text(out, ",\"max_side\":null");
    buffer_append_text(out, "}");
    write_device(out, fleet, model);
    write_text_member(out, ",", "kernels", swapped ? tier_name(fleet->tuning.tier) : "off");
    buffer_printf(out, ",\"swapped_convolutions\":%d,\"threads\":%d,\"max_batch\":%d,\"proved\":%s",
                  swapped, fleet->threads, atomic_load(&model->max_batch),
                  atomic_load(&model->proved) ? "true" : "false");
    buffer_printf(out,
                  ",\"served\":{\"items\":%" PRIuFAST64 ",\"batches\":%" PRIuFAST64
                  ",\"largest_batch\":%d,\"splits\":%" PRIuFAST64 "}}",
                  atomic_load(&model->items), atomic_load(&model->batches),
                  atomic_load(&model->largest_batch), atomic_load(&model->splits));
}

void route_models(struct service *service, struct connection *connection,
                  const struct http_request *request) {
    (void)request;
    struct error error;
    if (service_check_ready(service, &error) != ST_OK) {
        connection_reply_error(connection, &error);
        return;
    }
    const struct fleet_config *fleet = &service->config.fleet;
    struct http_response response = {.status = 200, .media_type = "application/json"};
    buffer_append_text(&response.body, "{\"models\":[");
    for (int i = 0; i < fleet->model_count; i++) {
        if (i) buffer_append_text(&response.body, ",");
        write_model(&response.body, fleet, &fleet->models[i]);
    }
    buffer_append_text(&response.body, "]}\n");
    connection_reply(connection, response);
}
