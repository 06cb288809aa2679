/* GET /v2, and a model's readiness, metadata and configuration. */
#include "proto/json/write.h"
#include "server/routes/admin_request.h"
#include "server/routes/oip/readiness.h"
#include "server/routes/routes.h"

#include <inttypes.h>

void route_oip_server(struct service *service, struct request *request) {
    (void)service, (void)request;
    struct http_response response = {.status = 200, .media_type = "application/json"};
    buffer_append_text(&response.body,
                       "{\"name\":\"saccade\",\"version\":\"" SACCADE_VERSION "\",\"extensions\":["
                       "\"binary_tensor_data\",\"classification\",\"parameters\","
                       "\"schedule_policy\",\"model_configuration\",\"statistics\","
                       "\"model_repository\",\"model_repository(unload_dependents)\"]}\n");
    request_reply(request, response);
}

/* Leaves the object open. */
static struct buffer *begin_json(struct http_response *response, const char *name) {
    response->media_type = "application/json";
    buffer_append_text(&response->body, "{\"name\":");
    json_write_string(&response->body, name);
    return &response->body;
}

static enum status write_ready(struct admin_request *admin, struct http_response *response,
                               struct error *error) {
    struct route_target target;
    struct entry *entry;
    TRY(service_check_accepting(admin->service, error));
    TRY(route_read_target(admin->request->head, &target, error));
    TRY(model_ref_find(&admin->service->registry, target.model, target.version, &entry, error));
    struct readiness readiness = readiness_of(admin->service, entry);
    enum status refusal = readiness.state == MODEL_LOADING ? ST_NOT_READY : ST_UNKNOWN_MODEL;
    if (readiness.state != MODEL_READY)
        return FAIL(error, refusal, "the model is not ready: %s", readiness.reason);
    buffer_append_text(begin_json(response, entry->source.name), ",\"ready\":true}\n");
    return ST_OK;
}

void route_oip_model_ready(struct service *service, struct request *request) {
    static const struct admin_request_steps steps = {.respond = write_ready};
    admin_request_start(service, request, &steps);
}

/* Only a loaded model knows its tensors, so this loads it as a request for inference would. */
static enum status acquire_target(struct admin_request *admin, struct error *error) {
    struct route_target target;
    struct entry *entry;
    TRY(service_check_ready(admin->service, error));
    TRY(route_read_target(admin->request->head, &target, error));
    TRY(model_ref_find(&admin->service->registry, target.model, target.version, &entry, error));
    if (!entry->model) TRY(request_admit(admin->request, error));
    return model_ref_acquire(&admin->service->registry, &admin->ref, target.model, target.version,
                             error);
}

/* The protocol has no word for an unknown rank. One free axis makes clients ask for a shape. */
static void write_shape(struct buffer *out, const struct tensor_spec *spec, bool with_batch) {
    bool is_known = spec->rank != UNKNOWN_RANK;
    buffer_append_text(out, with_batch ? "[-1" : "[");
    for (int i = 0; i < (is_known ? spec->rank : 1); i++)
        buffer_printf(out, "%s%" PRId64, i || with_batch ? "," : "",
                      is_known ? spec->shape[i] : -1);
    buffer_append_text(out, "]");
}

/* Adds the members that follow the name. */
typedef void spec_writer(struct buffer *out, const struct model *model,
                         const struct tensor_spec *spec);

static void write_specs(struct buffer *out, const char *key, const struct model *model,
                        const struct tensor_specs *all, spec_writer *write) {
    buffer_printf(out, ",\"%s\":[", key);
    for (int i = 0; i < all->count; i++) {
        buffer_append_text(out, i ? ",{\"name\":" : "{\"name\":");
        json_write_string(out, all->items[i].name);
        write(out, model, &all->items[i]);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}

static void write_tensor_metadata(struct buffer *out, const struct model *model,
                                  const struct tensor_spec *spec) {
    buffer_printf(out, ",\"datatype\":\"%s\",\"shape\":", datatype_name(spec->datatype));
    write_shape(out, spec, model->interface.max_batch_size > 0);
}

static void write_platform(struct buffer *out, const struct model *model) {
    buffer_printf(out, ",\"platform\":\"%s\"", format_names(model->facts.format)->platform);
}

static void write_versions(struct buffer *out, const struct service *service,
                           const struct route_target *target) {
    const char *separator = "";
    buffer_append_text(out, ",\"versions\":[");
    for (EACH_ENTRY(entry, &service->registry.table)) {
        if (!source_is(&entry->source, target->model, target->version) ||
            readiness_of(service, entry).state != MODEL_READY)
            continue;
        buffer_append_text(out, separator);
        json_write_string(out, entry->source.version);
        separator = ",";
    }
    buffer_append_text(out, "]");
}

static enum status write_metadata(struct admin_request *admin, struct http_response *response,
                                  struct error *error) {
    const struct model *model = admin->ref.model;
    struct route_target target;
    TRY(route_read_target(admin->request->head, &target, error));
    struct buffer *out = begin_json(response, model->name);
    write_versions(out, admin->service, &target);
    write_platform(out, model);
    write_specs(out, "inputs", model, &model->interface.inputs, write_tensor_metadata);
    write_specs(out, "outputs", model, &model->interface.outputs, write_tensor_metadata);
    buffer_append_text(out, "}\n");
    return ST_OK;
}

void route_oip_model(struct service *service, struct request *request) {
    static const struct admin_request_steps steps = {acquire_target, write_metadata};
    admin_request_start(service, request, &steps);
}

static void write_output_config(struct buffer *out, const struct model *model,
                                const struct tensor_spec *spec) {
    (void)model;
    bool is_text = spec->datatype == DATATYPE_BYTES;
    buffer_printf(out, ",\"data_type\":\"TYPE_%s\",\"dims\":",
                  is_text ? "STRING" : datatype_name(spec->datatype));
    write_shape(out, spec, false);
}

/* Triton's image_client lays out its pixels by this. */
static const char *format_of(const struct model *model, const struct tensor_spec *input) {
    const struct port *port = signature_find(&model->signature, input->name);
    if (!port || !port_is_sized(port) || input->rank != 3) return "NONE";
    return port->spec.channels_last ? "NHWC" : "NCHW";
}

static void write_input_config(struct buffer *out, const struct model *model,
                               const struct tensor_spec *spec) {
    write_output_config(out, model, spec);
    buffer_printf(out, ",\"format\":\"FORMAT_%s\",\"optional\":%s", format_of(model, spec),
                  spec->optional ? "true" : "false");
}

static enum status write_config(struct admin_request *admin, struct http_response *response,
                                struct error *error) {
    (void)error;
    struct model *model = admin->ref.model;
    struct buffer *out = begin_json(response, model->name);
    write_platform(out, model);
    buffer_printf(out, ",\"backend\":\"pytorch\",\"max_batch_size\":%d",
                  model->interface.max_batch_size);
    write_specs(out, "input", model, &model->interface.inputs, write_input_config);
    write_specs(out, "output", model, &model->interface.outputs, write_output_config);
    if (model->metadata) {
        buffer_append_text(out, ",\"parameters\":{\"metadata\":{\"string_value\":");
        json_write_string(out, model->metadata);
        buffer_append_text(out, "}}");
    }
    if (atomic_load(&model->verified.max_batch) > 1)
        buffer_printf(out, ",\"dynamic_batching\":{\"max_queue_delay_microseconds\":%" PRIu64 "}",
                      admin->service->config.max_wait_ns / 1000);
    buffer_append_text(out, "}\n");
    return ST_OK;
}

void route_oip_config(struct service *service, struct request *request) {
    static const struct admin_request_steps steps = {acquire_target, write_config};
    admin_request_start(service, request, &steps);
}
