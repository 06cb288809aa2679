/* gRPC's methods, each as a second encoding of a /v2 route. Any thread. */
#ifndef SACCADE_SERVER_ROUTES_GRPC_METHODS_H
#define SACCADE_SERVER_ROUTES_GRPC_METHODS_H

#include "proto/grpc/message.h"
#include "proto/http/content_coding.h"
#include "proto/http/response.h"
#include "server/access/access.h"

/* The request that a message stands for. Zeroed is empty. */
struct translation {
    const char *verb;
    struct buffer path;
    struct buffer json; /* its body, unless that is the message itself */
    struct buffer id;
};

enum method_kind {
    METHOD_ADMIN,  /* a small message, for a route that speaks JSON */
    METHOD_INFER,  /* the route reads the message, and writes the reply */
    METHOD_STREAM, /* likewise, any number of times */
    METHOD_WATCH,
};

struct grpc_method {
    const char *path;
    enum method_kind kind;
    enum access_level level;
    const char *verb, *route; /* A route that has no slash first follows the model's path. */
    const ProtobufCMessageDescriptor *question;
    enum status (*translate)(const struct grpc_method *method, const ProtobufCMessage *message,
                             struct translation *translation, struct error *error);
    const ProtobufCMessageDescriptor *answer;
    const char *answer_field; /* that the JSON is, if it is not the whole answer */
    struct verdicts {
        bool is_answer; /* whether the route succeeds, as the number in the first field */
        int yes, no;
    } verdicts;
};

/* NULL if there is none. */
const struct grpc_method *method_find(const char *path);

static inline bool method_infers(const struct grpc_method *method) {
    return method->kind == METHOD_INFER || method->kind == METHOD_STREAM;
}

/* How much of a message method_translate needs, if there is so much. */
size_t method_start_bytes(const struct grpc_method *method);

/* translation_free is due whatever the outcome. */
enum status method_translate(const struct grpc_method *method, struct slice start, bool is_whole,
                             enum content_coding coding, struct translation *translation,
                             struct error *error);
void translation_free(struct translation *translation);

/* For METHOD_ADMIN. False if the route's failure is the call's too. */
bool method_write_answer(const struct grpc_method *method, enum status outcome, struct slice json,
                         struct buffer *out);

#define HEALTH_LIVE_ROUTE "/v2/health/live"

#endif
