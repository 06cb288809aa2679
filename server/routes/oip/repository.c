/* POST /v2/repository/index, and a model's load and unload below it. */
#include "proto/core/field.h"
#include "proto/json/read.h"
#include "proto/json/write.h"
#include "server/routes/admin_request.h"
#include "server/routes/oip/readiness.h"
#include "server/routes/routes.h"

#include <strings.h>

/* Each of these routes has at most one option, which is true or false. */
typedef enum status option_reader(const cJSON *body, bool *option, struct error *error);

static enum status read_body(const struct admin_request *admin, option_reader *read, bool *option,
                             struct error *error) {
    const char *encoding = http_header(admin->request->head, "Content-Encoding");
    *option = false;
    if (!admin->body.size) return ST_OK;
    if (encoding && *encoding && strcasecmp(encoding, "identity") != 0)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "this route takes no Content-Encoding; send its JSON uncompressed");
    cJSON *body = json_read_object(admin->body.data, admin->body.size, ST_BAD_REQUEST, error);
    enum status status = body ? read(body, option, error) : error->status;
    cJSON_Delete(body);
    if (status != ST_OK) error_prefix(error, "in the request's body: ");
    return status;
}

static enum status read_only_ready(const cJSON *body, bool *option, struct error *error) {
    static const struct field table[] = {{"ready", FIELD_BOOL}, {0}};
    return fields_set_object(table, option, body, NULL, error);
}

static enum status write_index(struct admin_request *admin, struct http_response *response,
                               struct error *error) {
    const struct service *service = admin->service;
    struct buffer *out = &response->body;
    bool only_ready;
    TRY(read_body(admin, read_only_ready, &only_ready, error));
    TRY(service_check_started(service, error));
    const char *separator = "";
    response->media_type = "application/json";
    buffer_append_text(out, "[");
    for (EACH_ENTRY(entry, &service->registry.table)) {
        struct readiness readiness = readiness_of(service, entry);
        if (only_ready && readiness.state != MODEL_READY) continue;
        readiness_open_entry(out, separator, entry);
        buffer_printf(out, ",\"state\":\"%s\",\"reason\":", readiness_name(readiness.state));
        json_write_string(out, readiness.reason);
        buffer_append_text(out, "}");
        separator = ",";
    }
    buffer_append_text(out, "]\n");
    return ST_OK;
}

void route_oip_index(struct service *service, struct request *request) {
    static const struct admin_request_steps steps = {.respond = write_index};
    admin_request_start(service, request, &steps);
}

/* *parameters is NULL if there are none. */
static enum status find_parameters(const cJSON *body, const cJSON **parameters,
                                   struct error *error) {
    static const char *const keys[] = {"parameters", NULL};
    static const struct field no_fields[] = {{0}};
    TRY(fields_set_object(no_fields, NULL, body, keys, error));
    *parameters = cJSON_GetObjectItemCaseSensitive(body, keys[0]);
    if (!*parameters || cJSON_IsObject(*parameters)) return ST_OK;
    return FAIL(error, ST_BAD_PARAMETER, "\"parameters\" must be an object");
}

static enum status refuse_parameters(const cJSON *body, bool *option, struct error *error) {
    const cJSON *parameters;
    *option = false;
    TRY(find_parameters(body, &parameters, error));
    if (!parameters || !parameters->child) return ST_OK;
    for (const cJSON *member = parameters->child; member; member = member->next)
        if (strcmp(member->string, "config") == 0 || strncmp(member->string, "file:", 5) == 0)
            return FAIL(error, ST_BAD_PARAMETER,
                        "the parameter '%.128s' is not supported, since a request can never supply "
                        "a model or its configuration; put the files in the served folder",
                        member->string);
    return FAIL(error, ST_BAD_PARAMETER, "the parameter '%.64s' is unknown; a load takes none",
                parameters->child->string);
}

static enum status load(struct admin_request *admin, struct error *error) {
    struct route_target target;
    bool unused;
    TRY(read_body(admin, refuse_parameters, &unused, error));
    TRY(route_read_target(admin->request->head, &target, error));
    return control_load(&admin->service->registry, &admin->control, target.model, NULL, error);
}

void route_oip_load(struct service *service, struct request *request) {
    static const struct admin_request_steps steps = {.begin = load};
    admin_request_start_control(service, request, &steps);
}

static enum status read_dependents(const cJSON *body, bool *option, struct error *error) {
    static const struct field table[] = {{"unload_dependents", FIELD_BOOL}, {0}};
    const cJSON *parameters;
    TRY(find_parameters(body, &parameters, error));
    return parameters ? fields_set_object(table, option, parameters, NULL, error) : ST_OK;
}

static enum status unload(struct admin_request *admin, struct error *error) {
    struct route_target target;
    bool with_dependents; /* Only an ensemble has any. */
    TRY(read_body(admin, read_dependents, &with_dependents, error));
    TRY(route_read_target(admin->request->head, &target, error));
    return control_unload(&admin->service->registry, &admin->control, target.model, NULL, error);
}

void route_oip_unload(struct service *service, struct request *request) {
    static const struct admin_request_steps steps = {.begin = unload};
    admin_request_start_control(service, request, &steps);
}
