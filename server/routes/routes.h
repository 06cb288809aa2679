/* The routes. Each answers a request whose head is complete. Loop thread only. */
#ifndef SACCADE_SERVER_ROUTES_ROUTES_H
#define SACCADE_SERVER_ROUTES_ROUTES_H

#include "server/access/access.h"
#include "server/request/inference.h"
#include "server/service.h"

typedef void route_fn(struct service *service, struct request *request);

/* Picks one by path and method. */
route_fn route_request;

/* The routes are numbered from 0. The last is "other", for every unknown path and for NULL. */
int route_count(void);
int route_number(const char *path);
const char *route_name(int number);
bool route_runs_models(int number);

/* What stands in the request's path for its route's {model}, {version} and {file}, decoded. Each is
 * NULL if the route has no such part. */
struct route_target {
    const char *model, *version, *file;
    char text[1024];
};

enum status route_read_target(const struct http_request *request, struct route_target *target,
                              struct error *error);

/* Refuses the request, and returns false, unless the models are ready and its head is in order.
 * The model and the version are those of the path, if it has them. Other servers' clients may
 * repeat a name in the query, so the route checks those that it takes. */
bool route_read_inference(const struct service *service, struct request *request, bool is_native,
                          struct route_target *path, struct inference_target *target);

route_fn route_infer, route_match;
route_fn route_models, route_load, route_unload;
route_fn route_live, route_ready;
route_fn route_metrics;
route_fn route_page, route_page_file, route_openapi;

route_fn route_oip_server, route_oip_live, route_oip_ready;
route_fn route_oip_model, route_oip_model_ready, route_oip_config, route_oip_stats;
route_fn route_oip_index, route_oip_load, route_oip_unload;
route_fn route_oip_infer;

/* For any gRPC call. It makes requests of the /v2 routes. */
route_fn route_grpc;
enum access_level route_grpc_level(const char *path);

route_fn route_torchserve_ping, route_torchserve_predict;

#endif
