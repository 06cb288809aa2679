#include "server/routes/grpc/methods.h"

#include "health.pb-c.h"
#include "inference.pb-c.h"
#include "proto/grpc/from_json.h"
#include "proto/grpc/infer_request.h"
#include "proto/json/write.h"
#include "server/routes/admin_request.h"

static struct slice slice_of(const char *text) {
    return (struct slice){text, strlen(text)};
}

static void write_segment(struct buffer *path, const char *before, struct slice text) {
    buffer_append_text(path, before);
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = text.data[i];
        if (isalnum(byte) || byte == '-' || byte == '_' || byte == '.')
            buffer_append(path, &byte, 1);
        else
            buffer_printf(path, "%%%02X", byte);
    }
}

static enum status write_model_path(struct buffer *path, const char *folder, struct slice model,
                                    struct slice version, const char *route, struct error *error) {
    if (!model.size) return FAIL(error, ST_BAD_REQUEST, "the message names no model");
    write_segment(path, folder, model);
    if (version.size) write_segment(path, "/versions/", version);
    if (*route) buffer_append_text(path, "/");
    buffer_append_text(path, route);
    return ST_OK;
}

/* The four questions about a model have the same fields, and so have a load and an unload. */

static enum status ask_of_model(const struct grpc_method *method, const ProtobufCMessage *message,
                                struct translation *translation, struct error *error) {
    const Inference__ModelReadyRequest *asked = (const Inference__ModelReadyRequest *)message;
    if (*asked->name || method->answer != &inference__model_statistics_response__descriptor)
        return write_model_path(&translation->path, "/v2/models/", slice_of(asked->name),
                                slice_of(asked->version), method->route, error);
    buffer_append_text(&translation->path, "/v2/models/stats");
    return ST_OK;
}

static enum status ask_for_index(const struct grpc_method *method, const ProtobufCMessage *message,
                                 struct translation *translation, struct error *error) {
    (void)error;
    buffer_append_text(&translation->path, method->route);
    if (((const Inference__RepositoryIndexRequest *)message)->ready)
        buffer_append_text(&translation->json, "{\"ready\":true}");
    return ST_OK;
}

/* The only parameter that is not refused is a boolean. */
static enum status ask_repository(const struct grpc_method *method, const ProtobufCMessage *message,
                                  struct translation *translation, struct error *error) {
    const Inference__RepositoryModelLoadRequest *asked =
        (const Inference__RepositoryModelLoadRequest *)message;
    struct buffer *json = &translation->json;
    buffer_append_text(json, "{\"parameters\":{");
    for (size_t i = 0; i < asked->n_parameters; i++) {
        const Inference__ModelRepositoryParameter *value = asked->parameters[i]->value;
        if (i) buffer_append_text(json, ",");
        json_write_string(json, asked->parameters[i]->key);
        buffer_append_text(json, !value || !value->parameter_choice_case ? ":\"\""
                                 : value->bool_param                     ? ":true"
                                                                         : ":false");
    }
    buffer_append_text(json, "}}");
    return write_model_path(&translation->path, "/v2/repository/models/",
                            slice_of(asked->model_name), slice_of(""), method->route, error);
}

static enum status ask_for_health(const struct grpc_method *method, const ProtobufCMessage *message,
                                  struct translation *translation, struct error *error) {
    const char *service = ((const Grpc__Health__V1__HealthCheckRequest *)message)->service;
    bool is_liveness = strcmp(service, "liveness") == 0;
    if (*service && !is_liveness &&
        strcmp(service, inference__grpcinference_service__descriptor.name) != 0)
        return FAIL(error, ST_NOT_FOUND, "there is no service '%.64s'; name none, or liveness",
                    service);
    buffer_append_text(&translation->path, is_liveness ? HEALTH_LIVE_ROUTE : method->route);
    return ST_OK;
}

#define INFERENCE "/inference.GRPCInferenceService/"
#define HEALTH "/grpc.health.v1.Health/"
#define TYPE(name) &inference__##name##__descriptor
#define OPEN(path, route) path, METHOD_ADMIN, ACCESS_OPEN, "GET", route
#define GUARDED(name, verb, route) INFERENCE name, METHOD_ADMIN, ACCESS_GUARDED, verb, route
#define OF_MODEL TYPE(model_ready_request), ask_of_model
#define OF_REPOSITORY TYPE(repository_model_load_request), ask_repository
#define OF_HEALTH &grpc__health__v1__health_check_request__descriptor, ask_for_health
#define SERVING(status) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##status
#define TRUE_OR_FALSE .verdicts = {true, true, false}
#define SERVING_OR_NOT .verdicts = {true, SERVING(SERVING), SERVING(NOT_SERVING)}

static const struct grpc_method methods[] = {
    {INFERENCE "ModelInfer", METHOD_INFER, ACCESS_GUARDED, "POST", "infer"},
    {INFERENCE "ModelStreamInfer", METHOD_STREAM, ACCESS_GUARDED, "POST", "infer"},
    {OPEN(INFERENCE "ServerLive", HEALTH_LIVE_ROUTE), TYPE(server_live_request), TRUE_OR_FALSE},
    {OPEN(INFERENCE "ServerReady", "/v2/health/ready"), TYPE(server_ready_request), TRUE_OR_FALSE},
    {OPEN(HEALTH "Check", "/v2/health/ready"), OF_HEALTH, SERVING_OR_NOT},
    {HEALTH "Watch", METHOD_WATCH, ACCESS_OPEN, "GET", "/v2/health/ready", OF_HEALTH,
     SERVING_OR_NOT},
    {GUARDED("ServerMetadata", "GET", "/v2"), TYPE(server_metadata_request), NULL,
     TYPE(server_metadata_response)},
    {GUARDED("ModelReady", "GET", "ready"), OF_MODEL, TRUE_OR_FALSE},
    {GUARDED("ModelMetadata", "GET", ""), OF_MODEL, TYPE(model_metadata_response)},
    {GUARDED("ModelConfig", "GET", "config"), OF_MODEL, TYPE(model_config_response), "config"},
    {GUARDED("ModelStatistics", "GET", "stats"), OF_MODEL, TYPE(model_statistics_response)},
    {GUARDED("RepositoryIndex", "POST", "/v2/repository/index"), TYPE(repository_index_request),
     ask_for_index, TYPE(repository_index_response), "models"},
    {GUARDED("RepositoryModelLoad", "POST", "load"), OF_REPOSITORY},
    {GUARDED("RepositoryModelUnload", "POST", "unload"), OF_REPOSITORY},

    /* These routes say what to do instead. */
    {GUARDED("SystemSharedMemoryStatus", "GET", "/v2/systemsharedmemory")},
    {GUARDED("SystemSharedMemoryRegister", "GET", "/v2/systemsharedmemory")},
    {GUARDED("SystemSharedMemoryUnregister", "GET", "/v2/systemsharedmemory")},
    {GUARDED("CudaSharedMemoryStatus", "GET", "/v2/cudasharedmemory")},
    {GUARDED("CudaSharedMemoryRegister", "GET", "/v2/cudasharedmemory")},
    {GUARDED("CudaSharedMemoryUnregister", "GET", "/v2/cudasharedmemory")},
    {GUARDED("TraceSetting", "GET", "/v2/trace")},
    {GUARDED("LogSettings", "GET", "/v2/logging")},
};

const struct grpc_method *method_find(const char *path) {
    for (const struct grpc_method *method = methods; method < methods + LENGTH(methods); method++)
        if (strcmp(method->path, path) == 0) return method;
    return NULL;
}

size_t method_start_bytes(const struct grpc_method *method) {
    return method_infers(method) ? INFER_START_BYTES : ADMIN_MAX_BODY_BYTES;
}

static enum status translate_inference(const struct grpc_method *method, struct slice bytes,
                                       bool is_whole, enum content_coding coding,
                                       struct translation *translation, struct error *error) {
    struct infer_start start;
    TRY(infer_request_peek(bytes, is_whole, coding, &start, error));
    if (method->kind == METHOD_STREAM)
        buffer_append(&translation->id, start.id.data, start.id.size);
    return write_model_path(&translation->path, "/v2/models/", start.model, start.version,
                            method->route, error);
}

static enum status translate_question(const struct grpc_method *method, struct slice bytes,
                                      enum content_coding coding, struct translation *translation,
                                      struct error *error) {
    struct buffer copy = {0};
    struct message_arena arena = {0};
    ProtobufCMessage *message = NULL;
    buffer_append(&copy, bytes.data, bytes.size);
    enum status status = copy.failed ? FAIL_MEMORY(error)
                                     : content_decode(&copy, coding, ADMIN_MAX_BODY_BYTES, error);
    if (status == ST_OK && method->question)
        status = message_unpack(method->question, (struct slice){copy.data, copy.size}, &arena,
                                &message, error);
    if (status == ST_OK && method->translate)
        status = method->translate(method, message, translation, error);
    else
        buffer_append_text(&translation->path, method->route);
    message_arena_free(&arena);
    buffer_free(&copy);
    return status;
}

enum status method_translate(const struct grpc_method *method, struct slice start, bool is_whole,
                             enum content_coding coding, struct translation *translation,
                             struct error *error) {
    translation->verb = method->verb;
    if (method_infers(method))
        TRY(translate_inference(method, start, is_whole, coding, translation, error));
    else if (is_whole)
        TRY(translate_question(method, start, coding, translation, error));
    else
        return admin_refuse_size(error);
    buffer_text(&translation->path);
    bool has_failed =
        translation->path.failed || translation->json.failed || translation->id.failed;
    return has_failed ? FAIL_MEMORY(error) : ST_OK;
}

void translation_free(struct translation *translation) {
    buffer_free(&translation->path);
    buffer_free(&translation->json);
    buffer_free(&translation->id);
}

bool method_write_answer(const struct grpc_method *method, enum status outcome, struct slice json,
                         struct buffer *out) {
    const struct verdicts *verdicts = &method->verdicts;
    bool is_no = status_http(outcome) == 404 || status_http(outcome) == 503;
    if (outcome != ST_OK && !(verdicts->is_answer && is_no)) return false;
    if (verdicts->is_answer) message_write_number(out, 1, is_no ? verdicts->no : verdicts->yes);
    if (method->answer) message_write_from_json(out, method->answer, method->answer_field, json);
    return true;
}
