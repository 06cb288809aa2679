/* One request and its reply, as the log and the metrics see them. Loop thread only. */
#ifndef SACCADE_SERVER_MONITORING_EXCHANGE_H
#define SACCADE_SERVER_MONITORING_EXCHANGE_H

#include "model/model.h"
#include "proto/http/parser.h"
#include "proto/http/response.h"

#include <netinet/in.h>

enum { REQUEST_ID_BYTES = 129 };

/* Zeroed, it has not begun. */
struct exchange {
    uint64_t began_ns; /* when the head was complete */
    /* For whichever reply it gets, each ending in CR LF. Anyone may add some. */
    struct buffer headers;
    error_writer *write_error; /* for a route whose clients expect errors of another form */
    bool is_counted_in_parts;  /* as a gRPC call is, by its messages */

    /* From the connection. */
    int socket;
    int http_status;     /* 0 if the client left before any reply */
    enum status outcome; /* ST_CANCELLED if it left before the reply's end */
    uint64_t received_bytes, sent_bytes;

    /* For the log and the metrics. A text that is not known is empty. */
    char id[REQUEST_ID_BYTES];
    union peer {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer;
    char model[MEMBER_SIZE(struct model, name)], version[MEMBER_SIZE(struct model, version)];
    char sentence[MEMBER_SIZE(struct error, message)];
    uint64_t duration_ns; /* once it has ended */
};

/* request is NULL for a reply that comes before a whole head. */
void exchange_begin(struct exchange *exchange, const struct http_request *request);

/* From the route: the model that it is for, which may be unloaded before the exchange ends. */
void exchange_set_model(struct exchange *exchange, const struct model *model);
/* The error that it is answered with, or that ends its stream early. */
void exchange_set_error(struct exchange *exchange, const struct error *error);

/* The socket may be closed by the end, so it is asked at the first chance. */
void exchange_find_peer(struct exchange *exchange);

/* Sets the duration, and whichever of the outcome and the HTTP status is missing. */
void exchange_end(struct exchange *exchange, uint64_t now_ns);

/* Zeroes it, but for the peer, which is the connection's. */
void exchange_reset(struct exchange *exchange);

#endif
