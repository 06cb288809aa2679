/* One gRPC call, as the files in this folder share it. Each message that it brings becomes a
 * subrequest for a /v2 route, and the call is that request's transport. Loop thread only; never
 * blocks. */
#ifndef SACCADE_SERVER_ROUTES_GRPC_CALL_H
#define SACCADE_SERVER_ROUTES_GRPC_CALL_H

#include "proto/grpc/framing.h"
#include "server/request/held_body.h"
#include "server/routes/grpc/methods.h"
#include "server/routes/routes.h"

struct subrequest {
    struct request request; /* first, so that it converts to the subrequest */
    struct call *call;
    TAILQ_ENTRY(subrequest) link;
    struct translation translation;
    struct buffer arrived; /* the start of its body */
    char query[32];
    bool is_routing, wants_body, is_answered, is_reply_compressed;

    struct http_response response; /* once it is answered, a framed message unless it has failed */
    bool has_message;
    int sent_blocks;
    struct http_request head;
};

struct call {
    uv_timer_t timer; /* for all that may not happen inside another's call; its data is the call */
    struct service *service;
    struct request *request; /* NULL once it has ended */
    const struct grpc_method *method;
    struct grpc_head head;
    uint64_t began_ns, active_ns;

    /* Reading. */
    uint8_t prefix[GRPC_PREFIX_BYTES];
    size_t prefix_bytes;
    size_t left_bytes; /* of the message, beyond `start` */
    enum content_coding coding;
    struct buffer start; /* until there is enough to translate */
    bool is_translated;
    struct subrequest *receiver; /* NULL if the rest of the message is skipped */
    uint64_t message_count;
    struct held_body held;
    size_t held_offset; /* of what has yet to be read */
    struct buffer lent;
    bool has_body_ended;
    struct error body_outcome;

    TAILQ_HEAD(, subrequest) subrequests; /* in the order of their messages and replies */
    int count;
    struct backlog_share share;
    bool takes_no_more;
    struct error outcome; /* that it then ends with, after their replies */

    struct watch {
        bool has_begun, is_of_liveness, is_of_unknown;
        int status; /* that was sent last */
        struct buffer message;
    } watch;
};

/* call.c */
void call_schedule(struct call *call);
/* Takes no more messages, and ends after the replies to the earlier ones. */
void call_refuse(struct call *call, const struct error *error);
/* These end it now. */
void call_reply(struct call *call, struct http_response response);
void call_end(struct call *call, const struct error *outcome);
void call_write(struct call *call, struct slice message);

/* call_reader.c. It takes the request's body, and holds what cannot be passed on yet. */
void call_read_data(struct call *call, struct slice data);
void call_read_held(struct call *call);
const struct buffer *call_lend_room(void *context);

/* subrequest.c. The first takes the translation and the call's `start`. It becomes the receiver,
 * and may have ended the call by the time it returns. */
enum status subrequest_start(struct call *call, struct translation *translation,
                             size_t message_bytes, struct error *error);
/* The error that a route has answered with. */
struct error subrequest_failure(const struct subrequest *subrequest);
/* Never from inside a route. One that still works for it is told. */
void subrequest_destroy(struct subrequest *subrequest);

/* watch.c: the health service's Watch. translation is NULL for a service that is not known. */
void watch_begin(struct call *call, const struct translation *translation);
void watch_advance(struct call *call);

#endif
