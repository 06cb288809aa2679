/* What the files of connection.h share, and nothing else includes. */
#ifndef SACCADE_SERVER_HTTP_CONNECTION_PRIVATE_H
#define SACCADE_SERVER_HTTP_CONNECTION_PRIVATE_H

#include "server/http/connection.h"

enum {
    MAX_OVERFLOW = 64,            /* connections beyond max_count */
    MAX_WAITING_BYTES = 64 << 10, /* of later requests, or of a body that is not wanted yet */
};

/* Parts of a reply may be sent in READING_BODY and in WORKING. */
enum connection_state {
    READING_HEAD,
    READING_BODY,
    SKIPPING_BODY, /* the reply is known already, and is held so that the connection can be kept */
    HOLDING,       /* the route has the head, and is not ready for the body */
    WORKING,
    WRITING,
    LINGERING, /* closing now would reset a client that is still sending, and lose our reply */
    CLOSED,
};

struct connection {
    struct request request; /* that is in flight; first, so that it converts to the connection */
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } socket;
    uv_timer_t timer;
    uv_idle_t idle; /* begins a body that was held, or ends a reply that needed no uv_write */
    uv_write_t write, write_continue;
    uv_shutdown_t shutdown;
    int open_handles;
    struct connections *all;
    LIST_ENTRY(connection) link;

    enum { UNCOUNTED, IN_SLOT, OVERFLOWING } slot;
    struct connection_queue *queue; /* or NULL */
    TAILQ_ENTRY(connection) queue_link;
    uint64_t joined_ms;
    bool has_last_descriptor; /* which probes need, so it never gets a slot */

    enum connection_state state;
    bool reading, must_close;
    bool client_shut_down; /* it will send no more */
    bool client_finished;  /* and all that it sent has been read */
    bool is_watched, was_probed;
    bool body_is_due;
    struct http_parser *parser;
    struct buffer waiting; /* bytes of later requests */

    struct http_response response;
    struct buffer response_head; /* and a chunk's */
    bool in_parts;               /* which outlasts the request, for a connection that lingers */
    uint64_t written_bytes;      /* of this reply */
    size_t early_bytes;          /* of the next status line, which a probe has sent */

    double due_ms;           /* when the client's time is up */
    int64_t delivered_bytes; /* when the timer was last set */
    uint64_t linger_until_ms;
    struct progress {
        uint64_t since_ms; /* 0 until connections_hurry has looked */
        int64_t moved_bytes;
    } progress;
};

static inline struct connection *connection_of(const struct request *request) {
    return (struct connection *)request;
}

static inline bool is_receiving(const struct connection *connection) {
    return connection->state <= SKIPPING_BODY;
}

static inline const struct http_request *request_of(const struct connection *connection) {
    return http_parser_request(connection->parser);
}

/* Takes a client's socket, whatever the outcome. */
void connection_adopt(struct connections *all, int socket, bool is_tcp, bool has_last_descriptor);
void connection_close(struct connection *connection);
/* Answers a request that may have no head yet. */
void connection_fail_request(struct connection *connection, const struct error *error);
void connection_update_reading(struct connection *connection);

/* Closes, or goes on to the next request. */
void connection_after_reply(struct connection *connection);

/* connection_reply.c: writes connection->response. The rest are the transport's entries. */
void connection_send_response(struct connection *connection);
void connection_reply(struct request *request, struct http_response response,
                      enum unread_body unread);
void connection_begin_parts(struct request *request, const char *media_type);
void connection_write(struct request *request, struct slice part);
int64_t connection_delivered_bytes(const struct request *request);

/* connection_accept.c: for when there may be room again. */
void acceptor_wake(struct acceptor *acceptor);

/* connection_clock.c */
/* For when memory is short: cuts off the clients that hold some and barely send or read. */
void connections_hurry(void *connections);
void connection_restart_timer(struct connection *connection);
void connection_credit(struct connection *connection, uint64_t bytes);
void connection_keep_lingering(struct connection *connection, uint64_t received_bytes);

/* connection_hangup.c */
enum status hangups_open(struct connections *all, struct error *error);
void hangups_close(struct connections *all); /* safe if they are not open */
void connection_watch_hangup(struct connection *connection, bool watched);
/* Finds out whether a client that has shut down has left too. Call it whenever that may be due. */
void connection_probe(struct connection *connection);

/* connection_slots.c */
void slots_init(struct slots *slots, int max_count);
bool slots_has_room(const struct connections *all);
/* An idle connection, or else one that overflows. False if none is old enough. */
bool slots_close_old(struct connections *all);
void slot_enter(struct connection *connection);
void slot_leave(struct connection *connection);
/* True if it has a slot, or there was a free one. */
bool slot_take(struct connection *connection);
enum status connection_admit(struct request *request, struct error *error);
/* An idle connection is one with no whole head. Each call counts its time afresh. */
void slot_set_idle(struct connection *connection, bool is_idle);

#endif
