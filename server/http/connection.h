/* A server's connections: accepting them, their limits, and their drain. They give requests to the
 * owner, and know no route. Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_HTTP_CONNECTION_H
#define SACCADE_SERVER_HTTP_CONNECTION_H

#include "server/http/certificate.h"
#include "server/http/client_clock.h"
#include "server/monitoring/metrics.h"
#include "server/request/offload.h"

#include <sys/queue.h>
#include <uv.h>

struct connection;

/* connection_accept.c's. */
struct acceptor {
    struct listen_socket {
        uv_poll_t poll;
        struct connections *all;
        int descriptor;
        bool is_tcp;
    } items[TEXT_LIST_ITEMS];
    int count;
    int spare; /* a descriptor to give up when there is no other */
    bool is_paused;
    uv_timer_t timer;
    uv_pipe_t first_stream;
};

/* connection_slots.c's. */
struct slots {
    int max_count;
    int taken, overflow; /* connections within max_count, and beyond it */
    TAILQ_HEAD(connection_queue, connection) idle, overflowing; /* the oldest is first */
};

/* http1_hangup.c's. */
struct hangups {
    uv_poll_t poll;
    int descriptor;
    bool is_open;
};

/* A server's connections. The owner sets the first part and zeroes the rest. */
struct connections {
    /* A request's head is complete. It must reply, or set the request's responder. */
    void (*on_request)(void *context, struct request *request);
    void (*on_closed)(void *context);
    void *context;
    struct metrics *metrics;
    struct backlog *backlog;
    bool draining; /* from now on, each reply ends its connection */

    uv_loop_t *loop;
    uint64_t max_body_bytes;
    LIST_HEAD(, connection) list;
    int count;
    int further_streams; /* of HTTP/2, beyond the first of each connection */
    uint64_t last_id;
    struct acceptor acceptor;
    struct slots slots;
    struct hangups hangups;
    struct client_clocks clocks;
    struct certificate certificate;
    struct offloads handshakes;
    char read_buffer[256 << 10], record_buffer[256 << 10]; /* the second is for TLS */
};

/* process_bytes is the memory that the process may use. Blocks to read the certificate. */
enum status connections_open(struct connections *all, const struct settings *settings,
                             size_t process_bytes, uv_loop_t *loop, struct error *error);

/* Takes a listening TCP or Unix socket, and accepts its clients. 0, or libuv's error. */
int connections_listen(struct connections *all, int descriptor, bool is_tcp);
/* Closes those sockets. */
void connections_stop_listening(struct connections *all);

/* Closes the idle ones now, and each of the others after its reply. */
void connections_drain(struct connections *all);

/* Closes those that only wait for the client to stop sending. False if others are still open. */
bool connections_end_lingering(struct connections *all);

#endif
