/* POST /models/load and /models/unload: a thin translation from HTTP to the registry, and back. */
#include "proto/http/query.h"
#include "server/routes/admin_request.h"
#include "server/routes/native/listing.h"
#include "server/routes/routes.h"

static enum status read_query(const struct http_request *request, struct query *query,
                              struct error *error) {
    TRY(query_parse(request->query, query, error));
    for (int i = 0; i < query->count; i++) {
        const char *name = query->parameters[i].name;
        if (strcmp(name, "model") != 0 && strcmp(name, "version") != 0)
            return FAIL(error, ST_BAD_PARAMETER,
                        "the parameter '%.64s' is unknown; this route takes model and version",
                        name);
    }
    if (query_get(query, "model")) return ST_OK;
    return FAIL(error, ST_BAD_PARAMETER, "name a model in the query, as in %s?model=NAME",
                request->path);
}

static enum status load(struct admin_request *admin, struct error *error) {
    struct query query;
    TRY(read_query(admin->request->head, &query, error));
    return control_load(&admin->service->registry, &admin->control, query_get(&query, "model"),
                        query_get(&query, "version"), error);
}

static enum status unload(struct admin_request *admin, struct error *error) {
    struct query query;
    TRY(read_query(admin->request->head, &query, error));
    return control_unload(&admin->service->registry, &admin->control, query_get(&query, "model"),
                          query_get(&query, "version"), error);
}

static enum status list(struct admin_request *admin, struct http_response *response,
                        struct error *error) {
    (void)error;
    const struct waiter *waiter = &admin->control.waiter;
    *response = listing_response(admin->service, waiter->name, waiter_version(waiter));
    return ST_OK;
}

void route_load(struct service *service, struct request *request) {
    static const struct admin_request_steps steps = {load, list};
    admin_request_start_control(service, request, &steps);
}

void route_unload(struct service *service, struct request *request) {
    static const struct admin_request_steps steps = {unload, list};
    admin_request_start_control(service, request, &steps);
}
