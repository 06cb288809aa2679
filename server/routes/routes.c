/* The table of routes. */
#include "server/routes/routes.h"

#include "proto/grpc/framing.h"
#include "proto/http/path.h"
#include "proto/http/query.h"
#include "proto/oip/error.h"
#include "proto/torchserve/reply.h"
#include "server/access/access.h"
#include "server/routes/parameters.h"

#include <string.h>

#define READ                                                                                       \
    { "GET", "HEAD" }
#define SEND                                                                                       \
    { "POST", "PUT" } /* curl -T sends PUT */

/* The first that matches is taken. */
static const struct route {
    const char *path;
    const char *methods[2];
    route_fn *answer;
    enum access_level level;
    error_writer *write_error;
} routes[] = {
    {"/infer", SEND, route_infer, ACCESS_GUARDED},
    {"/match", SEND, route_match, ACCESS_GUARDED},
    {"/models", READ, route_models, ACCESS_GUARDED},
    {"/models/load", SEND, route_load, ACCESS_GUARDED},
    {"/models/unload", SEND, route_unload, ACCESS_GUARDED},
    {"/metrics", READ, route_metrics, ACCESS_METRICS},
    {"/health/live", READ, route_live, ACCESS_OPEN},
    {"/health/ready", READ, route_ready, ACCESS_OPEN},
    {"/openapi.json", READ, route_openapi, ACCESS_GUARDED},
    /* The page must load before it can ask for a token. */
    {"/", READ, route_page, ACCESS_OPEN},
    {"/page/{file}", READ, route_page_file, ACCESS_OPEN},

    {"/v2/models/{model}/infer", SEND, route_oip_infer, ACCESS_GUARDED, oip_write_error},
    {"/v2/models/{model}/versions/{version}/infer", SEND, route_oip_infer, ACCESS_GUARDED,
     oip_write_error},
    {"/v2", READ, route_oip_server, ACCESS_GUARDED},
    {"/v2/", READ, route_oip_server, ACCESS_GUARDED},
    {"/v2/health/live", READ, route_oip_live, ACCESS_OPEN},
    {"/v2/health/ready", READ, route_oip_ready, ACCESS_OPEN},
    {"/v2/models/stats", READ, route_oip_stats, ACCESS_GUARDED},
    {"/v2/models/{model}", READ, route_oip_model, ACCESS_GUARDED, oip_write_error},
    {"/v2/models/{model}/versions/{version}", READ, route_oip_model, ACCESS_GUARDED,
     oip_write_error},
    {"/v2/models/{model}/ready", READ, route_oip_model_ready, ACCESS_GUARDED, oip_write_error},
    {"/v2/models/{model}/versions/{version}/ready", READ, route_oip_model_ready, ACCESS_GUARDED,
     oip_write_error},
    {"/v2/models/{model}/config", READ, route_oip_config, ACCESS_GUARDED, oip_write_error},
    {"/v2/models/{model}/versions/{version}/config", READ, route_oip_config, ACCESS_GUARDED,
     oip_write_error},
    {"/v2/models/{model}/stats", READ, route_oip_stats, ACCESS_GUARDED, oip_write_error},
    {"/v2/models/{model}/versions/{version}/stats", READ, route_oip_stats, ACCESS_GUARDED,
     oip_write_error},
    {"/v2/repository/index", SEND, route_oip_index, ACCESS_GUARDED},
    {"/v2/repository/models/{model}/load", SEND, route_oip_load, ACCESS_GUARDED},
    {"/v2/repository/models/{model}/unload", SEND, route_oip_unload, ACCESS_GUARDED},

    {"/ping", READ, route_torchserve_ping, ACCESS_OPEN, torchserve_write_error},
    {"/predictions/{model}", SEND, route_torchserve_predict, ACCESS_GUARDED,
     torchserve_write_error},
    {"/predictions/{model}/{version}", SEND, route_torchserve_predict, ACCESS_GUARDED,
     torchserve_write_error},
    {"/models/{model}/invoke", SEND, route_torchserve_predict, ACCESS_GUARDED,
     torchserve_write_error},
    {"/invocations", SEND, route_torchserve_predict, ACCESS_GUARDED, torchserve_write_error},
    {"/v1/models/{model}:predict", SEND, route_torchserve_predict, ACCESS_GUARDED,
     torchserve_write_error},
};

/* Triton's, by how their paths begin. */
static const struct absent_route {
    const char *start, *feature, *remedy;
} absent_routes[] = {
    {"/v2/systemsharedmemory", "shared memory", "send binary tensors in the request"},
    {"/v2/cudasharedmemory", "shared memory", "send binary tensors in the request"},
    {"/v2/trace", "tracing", "read the Server-Timing header or /metrics"},
    {"/v2/logging", "changing the log's settings", "start the daemon with --log-requests"},
};

static void refuse_method(const struct route *route, struct request *request) {
    struct error error;
    error_set(&error, ST_METHOD_NOT_ALLOWED, "%s does not take %s; use %s", route->path,
              request->head->method, route->methods[0]);
    buffer_printf(&request->exchange.headers, "Allow: %s, %s\r\n", route->methods[0],
                  route->methods[1]);
    request_fail(request, &error);
}

int route_count(void) {
    return LENGTH(routes) + 1;
}

int route_number(const char *path) {
    for (int number = 0; path && number < LENGTH(routes); number++)
        if (path_matches(routes[number].path, path)) return number;
    return LENGTH(routes);
}

const char *route_name(int number) {
    return number < LENGTH(routes) ? routes[number].path : "other";
}

bool route_runs_models(int number) {
    route_fn *answer = number < LENGTH(routes) ? routes[number].answer : NULL;
    return answer == route_infer || answer == route_match || answer == route_oip_infer ||
           answer == route_torchserve_predict;
}

enum status route_read_target(const struct http_request *request, struct route_target *target,
                              struct error *error) {
    const char *pattern = route_name(route_number(request->path));
    const char *const names[] = {"{model}", "{version}", "{file}"};
    const char **parts[] = {&target->model, &target->version, &target->file};
    if (strlen(request->path) >= sizeof target->text)
        return FAIL(error, ST_NOT_FOUND, "the path is longer than any model's; see GET /models");
    char *text = target->text;
    for (int i = 0; i < LENGTH(names); i++) {
        struct slice part = path_part(pattern, request->path, names[i]);
        *parts[i] = part.size ? text : NULL;
        if (!part.size) continue;
        memcpy(text, part.data, part.size);
        text[part.size] = '\0';
        if (!percent_decode(text))
            return FAIL(error, ST_BAD_PARAMETER,
                        "the path has a bad %% escape; write a plain %% as %%25");
        text += part.size + 1;
    }
    return ST_OK;
}

bool route_read_inference(const struct service *service, struct request *request, bool is_native,
                          struct route_target *path, struct inference_target *target) {
    struct error error;
    char *query = request->head->query;
    path->model = path->version = NULL;
    if ((!is_native && route_read_target(request->head, path, &error) != ST_OK) ||
        (is_native ? query_parse : query_parse_repeats)(query, &target->query, &error) != ST_OK ||
        parameters_read_timeout(&target->query, &target->timeout_ms, &error) != ST_OK) {
        request_fail(request, &error);
        return false;
    }
    target->model = path->model;
    target->version = path->version;
    if (service_check_ready(service, &error) == ST_OK) return true;
    request_refuse(request, &error, SKIP_IF_SHORT);
    return false;
}

/* False if it has answered the request. */
static bool admit(const struct service *service, struct request *request, enum access_level level) {
    struct error error;
    struct exchange *exchange = &request->exchange;
    enum access_verdict verdict = access_judge(service->access, request->head, exchange->socket,
                                               level, &exchange->headers, &error);
    /* Waiting for the body, to keep the connection, is more than a stranger is owed. */
    if (verdict == ACCESS_REFUSED) request_refuse(request, &error, SKIP_NEVER);
    if (verdict == ACCESS_PREFLIGHT) request_reply(request, (struct http_response){.status = 204});
    return verdict == ACCESS_GRANTED;
}

static void refuse_path(struct request *request) {
    struct error error;
    error_set(&error, ST_NOT_FOUND,
              "there is nothing at %.128s; POST an image to /infer, or GET /models",
              request->head->path);
    for (const struct absent_route *route = absent_routes;
         route < absent_routes + LENGTH(absent_routes); route++)
        if (strncmp(request->head->path, route->start, strlen(route->start)) == 0)
            error_set(&error, ST_NOT_SUPPORTED, "saccade does not support %s; %s", route->feature,
                      route->remedy);
    request_fail(request, &error);
}

void route_request(struct service *service, struct request *request) {
    if (grpc_is_call(request->head)) {
        if (admit(service, request, route_grpc_level(request->head->path)))
            route_grpc(service, request);
        return;
    }
    int number = route_number(request->head->path);
    const struct route *route = number < LENGTH(routes) ? &routes[number] : NULL;
    if (route) request->exchange.write_error = route->write_error;
    if (!admit(service, request, route ? route->level : ACCESS_GUARDED)) return;
    if (!route)
        refuse_path(request);
    else if (strcmp(request->head->method, route->methods[0]) == 0 ||
             strcmp(request->head->method, route->methods[1]) == 0)
        route->answer(service, request);
    else
        refuse_method(route, request);
}
