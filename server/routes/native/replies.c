#include "server/routes/native/replies.h"

#include "server/request/timing.h"

#include <string.h>

/* JSON unless the client prefers another of our formats: clients send all sorts of Accept. */
enum result_format reply_accepted_format(const struct http_request *request) {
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

enum status reply_check_dtype(const struct job_options *options, struct error *error) {
    if (options->dtype == REPLY_FLOAT32 || options->format == RESULT_NPZ ||
        options->format == RESULT_SAFETENSORS)
        return ST_OK;
    return FAIL(
        error, ST_BAD_PARAMETER,
        "dtype=float16 is only for a reply of arrays; add format=npz or format=safetensors, "
        "or leave dtype out");
}

enum status reply_take_item(struct item *item, struct http_response *response,
                            struct error *error) {
    struct job *job = &item->task.job;
    if (item->file.error.status != ST_OK) {
        *error = item->file.error;
        return error->status;
    }
    enum result_format format = (enum result_format)job->options.format;
    *response = (struct http_response){.status = 200,
                                       .media_type = result_format_media_type(format),
                                       .rest = parts_take(&job->reply)};
    if (format != RESULT_JSON) result_write_header(&job->result, &response->headers);
    timing_write_header(job, &response->headers);
    return ST_OK;
}

bool reply_send(struct request *request, struct http_response *response) {
    request_reply(request, *response);
    *response = (struct http_response){0};
    return true;
}
