/* One request for a model, from the reference to that model to the reply: the wait for a
 * load, the upload, the deadline, the job, and a client that leaves. A route only translates at
 * both ends. Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_REQUEST_CALL_H
#define SACCADE_SERVER_REQUEST_CALL_H

#include "proto/http/query.h"
#include "server/request/batch_request.h"

struct translation {
    /* Once the model is loaded, and before the body is read. The job has the model's defaults. */
    enum status (*read_options)(const struct http_request *request, const struct query *query,
                                struct job *job, struct error *error);
    /* For a body that is a file, once its job has succeeded. It may take job->reply. */
    struct http_response (*write_response)(struct job *job);
    /* In place of that, for a body that is neither a file nor a stream of them. */
    const struct wrapping *wrapping;
};

/* What must be known before there is a model. */
struct call_plan {
    const struct translation *translation;
    const char *model, *version; /* as for model_ref_acquire */
    struct query query;          /* for read_options; points into the request */
    int64_t timeout_ms;          /* from the request's head; 0 for none */
};

/* Sets the query and the timeout. */
enum status call_read_query(const struct http_request *request, struct call_plan *plan,
                            struct error *error);

/* Takes over the request. The plan is not kept. */
void call_start(struct service *service, struct connection *connection,
                const struct http_request *request, const struct call_plan *plan);

#endif
