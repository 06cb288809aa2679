/* One client's socket, as the files in this folder see it. It carries bytes, through TLS or not,
 * for a handler that speaks one version of HTTP. */
#ifndef SACCADE_SERVER_HTTP_CONNECTION_PRIVATE_H
#define SACCADE_SERVER_HTTP_CONNECTION_PRIVATE_H

#include "server/http/connection.h"

enum {
    MAX_OVERFLOW = 64,            /* connections beyond max_count */
    MAX_WAITING_BYTES = 64 << 10, /* of later requests, or of a body that is not wanted yet */
    LINGER_QUIET_MS = 2000,
};

struct connection_handler {
    /* Where the next bytes should go. It is not empty. */
    uv_buf_t (*lend_buffer)(void *context);
    void (*on_data)(void *context, struct slice data);
    void (*on_end)(void *context); /* the client will send no more */
    void (*on_sent)(void *context);
    /* From inside connection_close. Only on_closed follows, once nothing is borrowed. */
    void (*on_closing)(void *context);
    void (*on_closed)(void *context);
    void (*drain)(void *context);
    bool (*is_busy)(void *context); /* it must then not be closed to make room */
};

struct connection {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } socket;
    int descriptor;
    uv_write_t write;
    uv_shutdown_t shutdown;
    int references;
    uint64_t id;
    struct connections *all;
    LIST_ENTRY(connection) link;
    const struct connection_handler *handler;
    void *context;

    enum { UNCOUNTED, IN_SLOT, OVERFLOWING } slot;
    struct connection_queue *queue; /* or NULL */
    TAILQ_ENTRY(connection) queue_link;
    uint64_t joined_ms;
    bool has_last_descriptor; /* which probes need, so it never gets a slot */

    bool wants_data, is_reading, has_ended, is_shut_down, is_closed;
    bool must_be_tls; /* and if `tls` is still NULL after the first byte, it is not */
    bool has_first_byte;
    struct connection_tls *tls;
};

/* Takes a client's socket, whatever the outcome. */
void connection_adopt(struct connections *all, int socket, bool is_tcp, bool has_last_descriptor);
/* Safe to repeat. */
void connection_close(struct connection *connection);

/* The connection counts as open, and its memory stays, until each hold is released. */
static inline void connection_hold(struct connection *connection) {
    connection->references++;
}
void connection_release(struct connection *connection);

/* After a stop, what TLS has already taken from the socket is still delivered. */
void connection_read(struct connection *connection, bool wanted);
bool connection_has_unread(const struct connection *connection);

/* One at a time. True if all has been sent. Otherwise the bytes are borrowed until on_sent or
 * on_closed. It may change the list. */
bool connection_send(struct connection *connection, uv_buf_t *parts, int count);
/* A few bytes that never change, while no send is under way. One may follow at once. */
void connection_send_constant(struct connection *connection, const char *text);
/* About how much of what was sent has yet to reach the client. */
size_t connection_undelivered_bytes(const struct connection *connection);
/* Ends the sending side, after a send has finished. Only lingering is left then. */
void connection_shut_down(struct connection *connection);

/* Makes the request this connection's. */
void connection_init_request(const struct connection *connection, struct request *request,
                             const struct transport *transport);
void connection_begin_exchange(const struct connection *connection, struct request *request);
/* Begins the exchange of a request whose head is whole, and gives it to the routes. */
void connection_route(struct connection *connection, struct request *request);

static inline bool connection_lacks_tls(const struct connection *connection) {
    return connection->must_be_tls && !connection->tls;
}

/* For connection_tls.c. The first drops what the socket takes at once, and returns how many parts
 * are left. A failure is left for uv_write to meet. */
int connection_try_write(struct connection *connection, uv_buf_t *parts, int count);
void connection_update_reading(struct connection *connection);
void connection_end_input(struct connection *connection);

/* connection_tls.c. Most serve the connection_ function of their name. */
bool connection_tls_open(struct connection *connection);
void connection_tls_receive(struct connection *connection, struct slice input);
bool connection_tls_is_working(const struct connection *connection); /* on another thread */
bool connection_tls_send(struct connection *connection, const uv_buf_t *parts, int count);
void connection_tls_send_constant(struct connection *connection, const char *text);
size_t connection_tls_unsent_bytes(const struct connection *connection);
void connection_tls_shut_down(struct connection *connection);
void connection_tls_close(struct connection *connection);
void connection_tls_destroy(struct connection *connection);

/* connection_accept.c: for when there may be room again. */
void acceptor_wake(struct acceptor *acceptor);

/* connection_slots.c */
void slots_init(struct slots *slots, int max_count);
bool slots_has_room(const struct connections *all);
/* An idle connection, or else one that overflows. False if none is old enough. */
bool slots_close_old(struct connections *all);
void slot_enter(struct connection *connection);
void slot_leave(struct connection *connection);
/* True if it has a slot, or there was a free one. */
bool slot_take(struct connection *connection);
/* The same, but it may close an idle one. Fails with ST_TOO_MANY_CONNECTIONS. */
enum status slot_require(struct connection *connection, struct error *error);
/* An idle connection is one with no whole head. Each call counts its time afresh. */
void slot_set_idle(struct connection *connection, bool is_idle);

#endif
