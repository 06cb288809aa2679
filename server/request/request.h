/* One HTTP request and its reply, as routes see them. Whatever carries it is behind a transport.
 * Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_REQUEST_REQUEST_H
#define SACCADE_SERVER_REQUEST_REQUEST_H

#include "proto/core/slice.h"
#include "server/monitoring/exchange.h"
#include "server/request/backlog.h"

struct request;

/* What a reply does about a body that has not all arrived. Skipping it delays the reply, and keeps
 * the connection. */
enum unread_body {
    SKIP_IF_UNREAD, /* if no route has begun to read it */
    SKIP_IF_SHORT,
    SKIP_NEVER,
};

/* Each entry serves the request_ function of its name. None of them calls back before it returns.
 */
struct transport {
    enum status (*admit)(struct request *request, struct error *error);
    void (*read)(struct request *request);
    void (*pause)(struct request *request); /* is_paused or owes_results has changed */
    void (*reply)(struct request *request, struct http_response response, enum unread_body unread);
    void (*begin_parts)(struct request *request, const char *media_type);
    void (*write)(struct request *request, struct slice part); /* an empty part ends the reply */
    void (*abort)(struct request *request);
    int64_t (*delivered_bytes)(const struct request *request);
};

/* Whoever owes the reply. It hears nothing after giving one. */
struct responder {
    void (*on_abandon)(void *context); /* the client has gone: forget the request */
    void (*on_sent)(void *context);    /* after each request_write */
    void *context;
};

/* Whoever takes the body. Zeroed, it discards it. */
struct body_reader {
    /* The bytes are borrowed. The reader bounds what it keeps. */
    void (*on_data)(void *context, struct slice data);
    /* The body is whole, or with an error will never be. */
    void (*on_end)(void *context, const struct error *outcome);
    void *context;
    /* Optional: the buffer whose free room the next bytes belong in. What is read there
     * comes to on_data like any other. */
    const struct buffer *(*lend_room)(void *context);
};

struct request {
    /* The transport's part. */
    const struct transport *transport;
    struct backlog *backlog;
    uint64_t sender;                 /* above 0; only requests of its connection ever have it */
    const struct http_request *head; /* NULL until it is whole */
    bool has_body_ended;

    struct exchange exchange;
    struct backlog_share share; /* the route sets it for the body, and the reply takes it over */
    size_t subrequest_bytes;    /* the shares of any requests that the route makes of it */
    struct responder responder; /* a route that does not reply at once must set it */
    struct body_reader reader;
    struct buffer trailers; /* HTTP/2 ends the reply with these, each ending in CR LF */
    bool is_paused, owes_results, is_in_parts;
    bool is_writing; /* from request_write until the transport calls on_sent */
};

/* Due before a request that may take long. Fails with ST_TOO_MANY_CONNECTIONS. */
static inline enum status request_admit(struct request *request, struct error *error) {
    return request->transport->admit(request, error);
}

/* Until the first call, the body stays with the client, which is neither timed nor told to
 * continue. A later call replaces the reader. */
void request_read(struct request *request, struct body_reader reader);

/* Pushes back on the client. What has been read already is still delivered. */
void request_pause(struct request *request, bool is_paused);

/* While it is owed results, a client may wait for them before it sends more of the body. */
void request_owe_results(struct request *request, bool owes_results);

/* Takes the response, whose body must be complete. */
void request_reply(struct request *request, struct http_response response);
void request_fail(struct request *request, const struct error *error);
void request_refuse(struct request *request, const struct error *error, enum unread_body unread);

/* A 200 whose body goes in parts, one at a time, while the request may still be arriving. A part is
 * not empty, and is borrowed until on_sent or on_abandon. Ending the parts counts as the reply. */
void request_begin_parts(struct request *request, const char *media_type);
void request_end_parts(struct request *request);

static inline void request_write(struct request *request, struct slice part) {
    request->is_writing = true;
    request->transport->write(request, part);
}

/* Cuts the client off. on_abandon follows. */
static inline void request_abort(struct request *request) {
    request->transport->abort(request);
}

/* About how much of the reply has reached the client. It changes only if the client takes some, or
 * a write begins. */
static inline int64_t request_delivered_bytes(const struct request *request) {
    return request->transport->delivered_bytes(request);
}

/* For the transport. */
void request_receive(struct request *request, struct slice data);
void request_end_body(struct request *request, const struct error *outcome);
/* Once its exchange is counted: makes it ready for the connection's next request. */
void request_reset(struct request *request);

#endif
