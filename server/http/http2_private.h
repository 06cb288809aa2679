/* What the files of http2.h share, and nothing else includes. */
#ifndef SACCADE_SERVER_HTTP_HTTP2_PRIVATE_H
#define SACCADE_SERVER_HTTP_HTTP2_PRIVATE_H

#include "proto/http/field_list.h"
#include "proto/http/frame_meter.h"
#include "server/http/http2.h"
#include "server/request/held_body.h"

enum { MAX_BATCH_PARTS = 128 };

enum stream_state {
    STREAM_HEAD,
    STREAM_HOLDING, /* the route has the head, and is not ready for the body */
    STREAM_BODY,
    STREAM_WORKING,
    STREAM_REPLYING,
    STREAM_LINGERING, /* the reply has left, and the client has yet to stop sending */
    STREAM_CLOSED,
};

struct stream {
    struct request request; /* first, so that it converts to the stream */
    struct http2 *http;
    int32_t id;
    enum stream_state state;
    struct client_clock clock;
    LIST_ENTRY(stream) link;
    bool has_news; /* for the next round: see stream_catch_up */
    bool is_in_batch;

    struct field_list fields;
    struct held_body held;     /* until the route is ready */
    struct error held_outcome; /* A refusal waits for the route, which owes the reply. */
    size_t unreturned_bytes;   /* of its window */
    bool wants_body, has_client_ended;

    struct http_response response;
    bool has_sent_head, has_last_part;
    struct slice unframed;               /* of the block that is being sent */
    int next_block;                      /* of response.rest */
    size_t later_bytes;                  /* in those from there on */
    uint64_t framed_bytes, framed_until; /* the second counts all of the connection's */

    struct http_request head;
};

/* The frames of one write. Bodies are only pointed to. */
struct batch {
    struct buffer own;
    uv_buf_t parts[MAX_BATCH_PARTS]; /* one with no base is the next so many of `own` */
    int count;
    size_t bytes;
};

struct http2 {
    struct connection *connection;
    nghttp2_session *session;
    union peer peer;
    struct frame_meter meter;
    uv_timer_t timer;
    uv_idle_t idle; /* begins a round */
    int references; /* those two, the connection, and each stream */

    enum {
        HTTP2_OPEN,
        HTTP2_WARNED, /* a first GOAWAY has left, and requests may be on their way */
        HTTP2_GOING,  /* it takes no more of them */
        HTTP2_ENDING, /* it only lingers, or sends why it was cut off */
    } state;
    LIST_HEAD(, stream) streams;
    int stream_count;
    const char *excess; /* the limit that the client has passed */
    uint64_t last_reply_ms, linger_until_ms;

    struct batch batch;
    bool is_sending;
    uint64_t sent_bytes; /* including the batch */
};

static inline struct stream *stream_of(const struct request *request) {
    return (struct stream *)request;
}

/* NULL if it has been closed. */
static inline struct stream *stream_find(const struct http2 *http, int32_t id) {
    return nghttp2_session_get_stream_user_data(http->session, id);
}

/* http2.c. A round tells routes their news and sends what is due, outside anyone's call. */
void http2_schedule_round(struct http2 *http);
/* Takes nghttp2's result, and closes the connection if that is a failure. */
void http2_check(struct http2 *http, int result);
void http2_count_streams(struct http2 *http, int change);
void http2_go_away(struct http2 *http);
void http2_release(void *http);

/* http2_stream.c. The first five are what the client does. */
bool stream_open(struct http2 *http, int32_t id); /* false if there is no memory */
void stream_receive_head(struct stream *stream, bool has_body);
void stream_receive(struct stream *stream, struct slice data);
void stream_receive_end(struct stream *stream);
void stream_close(struct stream *stream);
void stream_reset(struct stream *stream, uint32_t code);
void stream_restart_clock(struct stream *stream);
/* Drops what it holds of the body, and lets the client send the rest. */
void stream_discard_body(struct stream *stream);
/* In a round, while it has news. It may leave the list, and no other stream does. */
void stream_catch_up(struct stream *stream);

/* http2_reply.c: the transport's entries. */
void stream_reply(struct request *request, struct http_response response, enum unread_body unread);
void stream_begin_parts(struct request *request, const char *media_type);
void stream_write(struct request *request, struct slice part);
int64_t stream_delivered_bytes(const struct request *request);
void stream_send_continue(struct stream *stream);
/* Adds the next bytes of its reply to the batch. */
void stream_frame_data(struct stream *stream, size_t bytes);

/* http2_batch.c */
int batch_add_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                   size_t bytes, nghttp2_data_source *source, void *http);
void batch_point_to(struct batch *batch, struct slice data);
/* Sends some of what nghttp2 has. False if it has nothing. batch_finish is due once is_sending is
 * false. */
bool batch_send(struct http2 *http);
void batch_finish(struct http2 *http);

#endif
