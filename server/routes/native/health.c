/* GET /health/live and /health/ready, and the same under /v2. */
#include "server/routes/routes.h"

typedef enum status check_fn(const struct service *service, struct error *error);

static void answer(const struct service *service, struct request *request, check_fn *check,
                   const char *json) {
    struct error error;
    if (check(service, &error) != ST_OK) {
        request_fail(request, &error);
        return;
    }
    struct http_response response = {.status = 200, .media_type = "application/json"};
    buffer_printf(&response.body, "%s\n", json);
    request_reply(request, response);
}

void route_live(struct service *service, struct request *request) {
    answer(service, request, service_check_live, "{\"status\":\"live\"}");
}

void route_ready(struct service *service, struct request *request) {
    answer(service, request, service_check_accepting, "{\"status\":\"ready\"}");
}

void route_oip_live(struct service *service, struct request *request) {
    answer(service, request, service_check_live, "{\"live\":true}");
}

/* The specification names the first member, and KServe's client reads the second. */
void route_oip_ready(struct service *service, struct request *request) {
    answer(service, request, service_check_accepting, "{\"live\":true,\"ready\":true}");
}
