/* GET /health/live and /health/ready, and the same under /v2. */
#include "server/routes/routes.h"

typedef enum status check_fn(const struct service *service, struct error *error);

static void answer(const struct service *service, struct connection *connection, check_fn *check,
                   const char *json) {
    struct error error;
    if (check(service, &error) != ST_OK) {
        connection_reply_error(connection, &error);
        return;
    }
    struct http_response response = {.status = 200, .media_type = "application/json"};
    buffer_printf(&response.body, "%s\n", json);
    connection_reply(connection, response);
}

void route_live(struct service *service, struct connection *connection,
                const struct http_request *request) {
    (void)request;
    answer(service, connection, service_check_live, "{\"status\":\"live\"}");
}

void route_ready(struct service *service, struct connection *connection,
                 const struct http_request *request) {
    (void)request;
    answer(service, connection, service_check_accepting, "{\"status\":\"ready\"}");
}

void route_oip_live(struct service *service, struct connection *connection,
                    const struct http_request *request) {
    (void)request;
    answer(service, connection, service_check_live, "{\"live\":true}");
}

/* The specification names the first member, and KServe's client reads the second. */
void route_oip_ready(struct service *service, struct connection *connection,
                     const struct http_request *request) {
    (void)request;
    answer(service, connection, service_check_accepting, "{\"live\":true,\"ready\":true}");
}
