/* POST /infer: a thin translation from HTTP to a call, and back. */
#include "server/request/call.h"
#include "server/routes/parameters.h"
#include "server/routes/routes.h"
#include "server/routes/timing.h"

#include <string.h>

/* JSON unless the client prefers another of our formats: clients send all sorts of Accept. */
static enum result_format accepted_format(const struct http_request *request) {
    const char *accept = http_header(request, "Accept");
    enum result_format best = RESULT_JSON;
    double best_quality = 0;
    for (enum result_format format = 0; accept && format < RESULT_FORMAT_COUNT; format++) {
        const char *entry = strcasestr(accept, result_format_media_type(format));
        if (!entry) continue;
        double quality = http_entry_quality(entry);
        if (quality <= best_quality) continue;
        best = format;
        best_quality = quality;
    }
    return best;
}

static enum status check_dtype(const struct job_options *options, struct error *error) {
    if (options->dtype == REPLY_FLOAT32 || options->format == RESULT_NPZ ||
        options->format == RESULT_SAFETENSORS)
        return ST_OK;
    return FAIL(
        error, ST_BAD_PARAMETER,
        "dtype=float16 is only for a reply of arrays; add format=npz or format=safetensors, "
        "or leave dtype out");
}

static enum status read_options(const struct http_request *request, const struct query *query,
                                struct job *job, struct error *error) {
    job->options.format = accepted_format(request);
    for (int i = 0; i < query->count; i++) {
        const char *name = query->parameters[i].name;
        if (strcmp(name, "model") != 0 && strcmp(name, "version") != 0)
            TRY(parameter_set(job->model, &job->options, query->parameters[i], "model, version",
                              error));
    }
    return check_dtype(&job->options, error);
}

static struct http_response write_response(struct job *job) {
    enum result_format format = (enum result_format)job->options.format;
    struct http_response response = {.status = 200,
                                     .media_type = result_format_media_type(format),
                                     .body = buffer_take(&job->reply)};
    if (format != RESULT_JSON) result_write_header(&job->result, &response.headers);
    timing_write_header(job, &response.headers);
    return response;
}

void route_infer(struct service *service, struct connection *connection,
                 const struct http_request *request) {
    static const struct translation translation = {read_options, write_response};
    struct call_plan plan = {.translation = &translation};
    struct error error;
    if (call_read_query(request, &plan, &error) != ST_OK) {
        connection_reply_error(connection, &error);
        return;
    }
    plan.model = query_get(&plan.query, "model");
    plan.version = query_get(&plan.query, "version");
    call_start(service, connection, request, &plan);
}
