/* A request about models that runs none of them: its body is small or absent, and its answer may
 * wait for the registry. The body is read first, so that the connection can be kept. Loop thread
 * only; never blocks. */
#ifndef SACCADE_SERVER_REQUEST_INQUIRY_H
#define SACCADE_SERVER_REQUEST_INQUIRY_H

#include "server/http/connection.h"
#include "server/registry/claim.h"
#include "server/registry/control.h"

enum { INQUIRY_MAX_BODY_BYTES = 64 << 10 };

struct inquiry {
    struct service *service;
    struct connection *connection;
    const struct http_request *request;
    const struct inquiry_steps *steps;
    struct buffer body;
    struct claim claim;
    struct order order;
};

struct inquiry_steps {
    /* Once the body is whole. It may make the claim or give the order, and `respond` then waits for
     * that. May be NULL. */
    enum status (*begin)(struct inquiry *inquiry, struct error *error);
    /* The response is a 200 with no body so far. May be NULL. */
    enum status (*respond)(struct inquiry *inquiry, struct http_response *response,
                           struct error *error);
};

/* Takes over the request. */
void inquiry_start(struct service *service, struct connection *connection,
                   const struct http_request *request, const struct inquiry_steps *steps);

/* The same for one that gives an order, which is refused unread without --allow-control. */
void inquiry_start_order(struct service *service, struct connection *connection,
                         const struct http_request *request, const struct inquiry_steps *steps);

#endif
