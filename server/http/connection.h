/* Client connections: reading requests, writing replies in order, and the limits on both. It knows
 * no route. Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_HTTP_CONNECTION_H
#define SACCADE_SERVER_HTTP_CONNECTION_H

#include "proto/core/slice.h"
#include "proto/http/parser.h"
#include "proto/http/response.h"
#include "runtime/memory/pool.h"
#include "server/monitoring/exchange.h"
#include "server/request/backlog.h"
#include "server/request/offload.h"
#include "server/request/stream/streams.h"

#include <uv.h>

struct connection;
TAILQ_HEAD(connection_line, connection);

/* What all of a server's connections share. The owner sets the first part and zeroes the rest. */
struct connections {
    /* A request's head is complete. Must call connection_reply, connection_take_body or
     * connection_hold. */
    void (*on_request)(void *context, struct connection *connection,
                       const struct http_request *request);
    void (*on_closed)(void *context);
    void *context;

    struct service *service;
    uv_loop_t *loop;
    struct pool *pool;
    uint64_t max_body_bytes, timeout_ms, min_rate;
    int max_count;
    struct streams streams; /* kept here for the routes */
    struct offloads offloads;
    struct backlog backlog;
    struct connection *first;
    int count;
    int placed_count, guest_count;       /* within max_count, and beyond it */
    struct connection_line idle, guests; /* the oldest is first */
    struct acceptor {
        struct listen_socket {
            uv_poll_t poll;
            struct connections *all;
            int descriptor;
            bool is_tcp;
        } items[TEXT_LIST_ITEMS];
        int count;
        int spare; /* a descriptor to give up when there is no other */
        bool rests;
        uv_timer_t timer;
        uv_pipe_t first_stream;
    } acceptor;
    struct hangups {
        uv_poll_t poll;
        int descriptor;
        bool is_open;
    } hangups;
    uint64_t last_id;
    uint64_t hurried_ms;
    bool draining;
    uint64_t drain_began_ns;
    char read_buffer[256 << 10];
};

/* A route's interest in a request. It owes a reply unless on_abandon comes first, and hears nothing
 * after giving one. None of these is called from inside a call to the connection. */
struct body_handler {
    /* The bytes are borrowed. The handler bounds what it keeps. */
    void (*on_data)(void *context, struct slice data);
    /* The body is whole, or with an error will never be. */
    void (*on_end)(void *context, const struct error *outcome);
    /* The connection has closed: forget it. */
    void (*on_abandon)(void *context);
    /* After each connection_send_part. */
    void (*on_sent)(void *context);
    void *context;
    /* Optional: where the next bytes of a body of known length belong, or no room. What is read
     * there comes to on_data like any other. */
    uv_buf_t (*lend_room)(void *context);
};

/* The service must be configured. Fails with ST_BAD_SETTING. */
enum status connections_configure(struct connections *all, struct service *service, uv_loop_t *loop,
                                  struct error *error);

/* Takes a listening TCP or Unix socket, and accepts its clients. 0, or libuv's error. */
int connections_listen(struct connections *all, int descriptor, bool is_tcp);
/* Closes those sockets. */
void connections_stop_listening(struct connections *all);

/* Closes the idle ones now, and each of the others after its reply. */
void connections_drain(struct connections *all);

/* Closes those that only wait for the client to stop sending. False if others are still open. */
bool connections_end_lingering(struct connections *all);

/* For when memory is short: cuts off the clients that hold some and barely send or read. */
void connections_hurry(struct connections *all);

struct connections *connection_group(const struct connection *connection);

/* No other connection of the group ever has it, so it may be kept after this one has closed. */
uint64_t connection_id(const struct connection *connection);

/* Of the request that is in flight. */
struct exchange *connection_exchange(struct connection *connection);

/* Due before a request that may take long. Fails with ST_TOO_MANY_CONNECTIONS. */
enum status connection_check_place(struct connection *connection, struct error *error);

/* The request's part of the backlog. The route sets it for the body; the reply then takes it over.
 */
struct backlog_share *connection_share(struct connection *connection);

/* Puts off the choice between a reply and the body. Meanwhile the body stays in the socket, and the
 * client is neither timed nor told to continue. connection_take_body must then be followed by
 * connection_resume, which does call the handler. */
void connection_hold(struct connection *connection, void (*on_abandon)(void *context),
                     void *context);
void connection_resume(struct connection *connection);

/* A later call hands the rest of the request to another handler. */
void connection_take_body(struct connection *connection, struct body_handler handler);

/* Pushes back on the client. What has been read already is still delivered. */
void connection_pause_body(struct connection *connection, bool paused);

/* While it is owed results, a client may wait for them before it sends more of the body. */
void connection_owe_results(struct connection *connection, bool owed);

void connection_close(struct connection *connection);

/* Takes the response, whose body must be complete. If the request's is not, the connection closes
 * after it, unless no route has taken that body and its length lets it be skipped first. */
void connection_reply(struct connection *connection, struct http_response response);
void connection_reply_error(struct connection *connection, const struct error *error);

/* An error for lack of room. It waits for the rest of a small body, which keeps the connection
 * open, and for no other. */
void connection_refuse(struct connection *connection, const struct error *error);

/* A 200 whose body goes in parts, one at a time, while the request may still be arriving. A part is
 * not empty, and is borrowed until on_sent or on_abandon. Ending the parts counts as the reply. */
void connection_begin_parts(struct connection *connection, const char *media_type);
void connection_send_part(struct connection *connection, struct slice part);
void connection_end_parts(struct connection *connection);

/* About how much of the reply has reached the client. It changes only if the client takes some, or
 * a write begins. */
int64_t connection_delivered_bytes(const struct connection *connection);

#endif
