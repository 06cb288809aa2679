/* A request about models that runs none of them: its body is small or absent, and its answer may
 * wait for the registry. The body is read first, so that the connection can be kept. Loop thread
 * only; never blocks. */
#ifndef SACCADE_SERVER_ROUTES_ADMIN_REQUEST_H
#define SACCADE_SERVER_ROUTES_ADMIN_REQUEST_H

#include "server/registry/control.h"
#include "server/registry/model_ref.h"
#include "server/request/request.h"
#include "server/service.h"

enum { ADMIN_MAX_BODY_BYTES = 64 << 10 };

struct admin_request {
    struct service *service;
    struct request *request;
    const struct admin_request_steps *steps;
    struct buffer body;
    struct model_ref ref;
    struct control_request control;
};

struct admin_request_steps {
    /* Once the body is whole. It may take the model reference or begin the load or unload, and
     * `respond` then waits for that. May be NULL. */
    enum status (*begin)(struct admin_request *admin, struct error *error);
    /* The response is a 200 with no body so far. May be NULL. */
    enum status (*respond)(struct admin_request *admin, struct http_response *response,
                           struct error *error);
};

/* For a body over ADMIN_MAX_BODY_BYTES. */
enum status admin_refuse_size(struct error *error);

/* Takes over the request. */
void admin_request_start(struct service *service, struct request *request,
                         const struct admin_request_steps *steps);

/* The same for one that loads or unloads, which is refused unread without --allow-control. */
void admin_request_start_control(struct service *service, struct request *request,
                                 const struct admin_request_steps *steps);

#endif
