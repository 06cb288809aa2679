/* What the files of http1.h share, and nothing else includes. */
#ifndef SACCADE_SERVER_HTTP_HTTP1_PRIVATE_H
#define SACCADE_SERVER_HTTP_HTTP1_PRIVATE_H

#include "server/http/http1.h"

/* Parts of a reply may be sent in READING_BODY and in WORKING. */
enum http1_state {
    READING_HEAD,
    READING_BODY,
    SKIPPING_BODY, /* the reply is known already, and is held so that the connection can be kept */
    HOLDING,       /* the route has the head, and is not ready for the body */
    WORKING,
    WRITING,
    LINGERING, /* closing now would reset a client that is still sending, and lose our reply */
    CLOSED,
};

struct http1 {
    struct request request; /* that is in flight; first, so that it converts */
    struct connection *connection;
    struct client_clock clock;
    uv_idle_t idle; /* begins a body that was held, or ends a send that took no time */
    int references; /* those two, and the connection */

    enum http1_state state;
    bool must_close, has_had_request;
    bool client_shut_down; /* it will send no more, though not all may have been read */
    bool is_watched, was_probed;
    bool body_is_due;
    size_t opening_bytes; /* that were like HTTP/2's; all of them once one was not */
    struct http_parser *parser;
    struct buffer waiting; /* bytes of later requests */

    struct http_response response;
    struct buffer response_head; /* and a chunk's */
    bool in_parts;               /* which outlasts the request, for a connection that lingers */
    uint64_t written_bytes;      /* of this reply */
    size_t early_bytes;          /* of the next status line, which a probe has sent */
    uint64_t linger_until_ms;
};

static inline struct http1 *http1_of(const struct request *request) {
    return (struct http1 *)request;
}

static inline bool is_receiving(const struct http1 *http) {
    return http->state <= SKIPPING_BODY;
}

static inline const struct http_request *request_of(const struct http1 *http) {
    return http_parser_request(http->parser);
}

void http1_restart_clock(struct http1 *http);
void http1_update_reading(struct http1 *http);
/* Closes, or goes on to the next request. */
void http1_after_reply(struct http1 *http);

/* http1_reply.c: writes http->response. The rest are the handler's and the transport's entries. */
void http1_send_response(struct http1 *http);
void http1_on_sent(void *context);
void http1_reply(struct request *request, struct http_response response, enum unread_body unread);
void http1_begin_parts(struct request *request, const char *media_type);
void http1_write(struct request *request, struct slice part);
int64_t http1_delivered_bytes(const struct request *request);

/* http1_hangup.c */
void http1_watch_hangup(struct http1 *http, bool watched);
/* Finds out whether a client that has shut down has left too. Call it whenever that may be due. */
void http1_probe(struct http1 *http);

#endif
