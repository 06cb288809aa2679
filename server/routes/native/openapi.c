/* GET /openapi.json: server/openapi.json, plus what would be repeated or go stale there. */
#include "proto/core/embed.h"
#include "proto/json/read.h"
#include "server/access/access.h"
#include "server/routes/routes.h"

EMBED_FILE(openapi, OPENAPI_PATH);
extern const char openapi_start[], openapi_end[];

static cJSON *member(const cJSON *object, const char *name) {
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

/* Every route takes a second method, which does the same. False if memory ran out. */
static bool add_twin(cJSON *path, const char *method, const char *twin) {
    const cJSON *operation = member(path, method);
    if (!operation) return true;
    cJSON *copy = cJSON_Duplicate(operation, true);
    cJSON_DeleteItemFromObjectCaseSensitive(copy, "operationId"); /* It must be unique. */
    return cJSON_AddItemToObjectCS(path, twin, copy);
}

static bool complete(cJSON *document, bool needs_token) {
    if (!needs_token) cJSON_DeleteItemFromObjectCaseSensitive(document, "security");
    for (cJSON *path = member(document, "paths")->child; path; path = path->next)
        if (!add_twin(path, "get", "head") || !add_twin(path, "post", "put")) return false;
    return cJSON_SetValuestring(member(member(document, "info"), "version"), SACCADE_VERSION);
}

static enum status write_document(bool needs_token, struct buffer *out, struct error *error) {
    size_t size = (uintptr_t)openapi_end - (uintptr_t)openapi_start;
    cJSON *document = json_read_object(openapi_start, size, ST_INTERNAL, error);
    if (!document) return error->status;
    char *text = complete(document, needs_token) ? cJSON_PrintUnformatted(document) : NULL;
    cJSON_Delete(document);
    if (!text) return FAIL_MEMORY(error);
    buffer_printf(out, "%s\n", text);
    cJSON_free(text);
    return ST_OK;
}

void route_openapi(struct service *service, struct request *request) {
    struct error error;
    struct http_response response = {.status = 200, .media_type = "application/json"};
    if (write_document(access_needs_token(service->access), &response.body, &error) == ST_OK)
        request_reply(request, response);
    else
        request_fail(request, &error);
}
