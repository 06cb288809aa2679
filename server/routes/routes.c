/* The table of routes. */
#include "server/routes/routes.h"

#include "proto/http/path.h"
#include "proto/http/query.h"
#include "proto/oip/error.h"
#include "proto/torchserve/reply.h"
#include "server/access/access.h"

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

static void refuse_method(const struct route *route, struct connection *connection,
                          const struct http_request *request) {
    struct error error;
    error_set(&error, ST_METHOD_NOT_ALLOWED, "%s does not take %s; use %s", route->path,
              request->method, route->methods[0]);
    buffer_printf(&connection_exchange(connection)->headers, "Allow: %s, %s\r\n", route->methods[0],
                  route->methods[1]);
    connection_reply_error(connection, &error);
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
    return answer == route_infer || answer == route_oip_infer || answer == route_torchserve_predict;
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

/* A reply from a handler leaves at once. Any other waits for the end of the body, so that the
 * connection can be kept, which is more than a stranger is owed. */
static void turn_away(struct connection *connection, const struct http_request *request,
                      const struct error *error) {
    if (request->content_length && !request->expects_continue)
        connection_take_body(connection, (struct body_handler){0});
    connection_reply_error(connection, error);
}

/* False if it has answered the request. */
static bool admit(const struct service *service, struct connection *connection,
                  const struct http_request *request, enum access_level level) {
    struct error error;
    struct exchange *exchange = connection_exchange(connection);
    enum access_verdict verdict =
        access_judge(service->access, request, exchange->socket, level, &exchange->headers, &error);
    if (verdict == ACCESS_REFUSED) turn_away(connection, request, &error);
    if (verdict == ACCESS_PREFLIGHT)
        connection_reply(connection, (struct http_response){.status = 204});
    return verdict == ACCESS_GRANTED;
}

static void refuse_path(struct connection *connection, const struct http_request *request) {
    struct error error;
    error_set(&error, ST_NOT_FOUND,
              "there is nothing at %.128s; POST an image to /infer, or GET /models", request->path);
    for (const struct absent_route *route = absent_routes;
         route < absent_routes + LENGTH(absent_routes); route++)
        if (strncmp(request->path, route->start, strlen(route->start)) == 0)
            error_set(&error, ST_NOT_SUPPORTED, "saccade does not support %s; %s", route->feature,
                      route->remedy);
    connection_reply_error(connection, &error);
}

void route_request(struct service *service, struct connection *connection,
                   const struct http_request *request) {
    int number = route_number(request->path);
    const struct route *route = number < LENGTH(routes) ? &routes[number] : NULL;
    if (route) connection_exchange(connection)->write_error = route->write_error;
    if (!admit(service, connection, request, route ? route->level : ACCESS_GUARDED)) return;
    if (!route)
        refuse_path(connection, request);
    else if (strcmp(request->method, route->methods[0]) == 0 ||
             strcmp(request->method, route->methods[1]) == 0)
        route->answer(service, connection, request);
    else
        refuse_method(route, connection, request);
}
