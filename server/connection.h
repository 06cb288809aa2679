/* Client connections: reading requests, writing replies in order, and the limits on both. It knows
 * no route. Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_CONNECTION_H
#define SACCADE_SERVER_CONNECTION_H

#include "proto/http_parser.h"
#include "proto/http_response.h"
#include "runtime/pool.h"

#include <uv.h>

struct connection;

/* What all of a server's connections share. The owner sets the first part and zeroes the rest. */
struct connections {
    struct pool *pool;
    uint64_t max_body_bytes, timeout_ms;
    int max_count;
    /* A request's head is complete. Must call connection_reply or connection_take_body. */
    void (*on_request)(void *context, struct connection *connection,
                       const struct http_request *request);
    void (*on_closed)(void *context);
    void *context;

    struct connection *first;
    int count;
    bool draining;
    char read_buffer[256 << 10];
};

/* A route's interest in a request's body. Each is called at most once, and neither after the reply.
 */
struct body_handler {
    /* Takes the body, and owes a call to connection_reply unless on_abandon comes first. */
    void (*on_body)(void *context, struct buffer body);
    /* The request has failed or its client has left: forget the connection. */
    void (*on_abandon)(void *context);
    void *context;
};

/* Descriptors beyond max_count that go to telling clients that there is no room. */
enum { CONNECTIONS_FOR_REFUSALS = 64 };

/* Accepts one client that is waiting on a TCP or Unix listener. */
void connections_accept(struct connections *all, uv_stream_t *listener);

/* Closes the idle ones now, and each of the others after its reply. */
void connections_drain(struct connections *all);

void connection_take_body(struct connection *connection, struct body_handler handler);

/* Takes the response, whose body must be complete. */
void connection_reply(struct connection *connection, struct http_response response);
void connection_reply_error(struct connection *connection, const struct error *error);

#endif
