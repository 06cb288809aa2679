#include "server/request/batch_request.h"

#include "runtime/os/clock.h"
#include "server/request/file_source.h"
#include "server/request/timing.h"

#include <stdlib.h>

enum { MAX_LOOP_COST = 2 << 20 };

/* The protocol's state. The codec's own follows it. */
struct progress {
    struct batch_request batch;
    const struct batch_codec *codec;
    enum { READING_BODY, DECODING, RUNNING, ENCODING } phase;
    enum content_coding body_coding, reply_coding;
    struct attempt attempt;
    struct error outcome;               /* of decoding or encoding */
    size_t result_bytes, waiting_bytes; /* the second has the inputs too */
    struct tally tally;
};

static void free_results(struct batch_request *batch) {
    for (int i = 0; batch->results && i < batch->count; i++)
        result_free_outputs(&batch->results[i]);
    free(batch->results);
    batch->results = NULL;
}

static enum status read_options(struct inference *inference, const struct query *query,
                                struct error *error) {
    struct progress *progress = inference->state;
    struct window *window = &inference->window;
    const struct http_request *head = inference->request->head;
    struct allocator *allocator = pool_allocator(window->dispatcher->config->pool);
    progress->codec = inference->protocol.context;
    progress->batch =
        (struct batch_request){window->model, window->options, allocator, .state = progress + 1,
                               .response = {200, .body = {allocator}, .rest = {{allocator}}}};
    for (int i = 0; i < query->count; i++)
        TRY(progress->codec->read_parameter(&progress->batch, query, i, error));
    window->options = progress->batch.options;
    progress->reply_coding = content_coding_for_reply(head);
    TRY(content_coding_of_body(head, CODING_DEFLATE, &progress->body_coding, error));
    return progress->codec->read_head(&progress->batch, head, error);
}

/* False if the step is still under way. It leaves its outcome in the progress. */
static bool take_step(struct inference *inference, size_t cost, void (*step)(void *inference)) {
    struct progress *progress = inference->state;
    progress->phase++;
    progress->attempt =
        attempt_begin(inference->window.dispatcher, inference->request->share.bytes);
    if (cost > MAX_LOOP_COST)
        inference_offload(inference, step);
    else
        step(inference);
    return !inference->is_offloaded;
}

static enum status end_step(struct inference *inference, struct error *error) {
    struct progress *progress = inference->state;
    if (progress->outcome.status == ST_OK) return ST_OK;
    *error = progress->outcome;
    attempt_explain(&progress->attempt, inference->window.dispatcher, error);
    return error->status;
}

static void decode(void *context) {
    const struct inference *inference = context;
    struct progress *progress = inference->state;
    struct batch_request *batch = &progress->batch;
    struct error *error = &progress->outcome;
    uint64_t max_bytes = inference->window.dispatcher->config->limits.max_bytes;
    if (content_decode(&batch->body, progress->body_coding, max_bytes, error) == ST_OK &&
        progress->codec->decode(batch, error) == ST_OK &&
        !(batch->results = calloc(batch->count, sizeof *batch->results)))
        (void)FAIL_MEMORY(error);
}

/* False if decoding is still under way. */
static bool begin_decoding(struct inference *inference, struct unpacked_file *body) {
    struct progress *progress = inference->state;
    progress->batch.body = buffer_take(&body->bytes);
    unpacked_file_free(body);
    *body = (struct unpacked_file){0};
    progress->tally.began_ns = clock_now_ns();
    inference->window.tally = &progress->tally;
    bool is_coded = progress->body_coding != CODING_IDENTITY;
    return take_step(inference,
                     is_coded ? SIZE_MAX : progress->codec->decode_cost(&progress->batch), decode);
}

/* The body may give a timeout of its own, and what was compressed or was text may have grown. */
static enum status end_decoding(struct inference *inference, struct error *error) {
    struct progress *progress = inference->state;
    TRY(end_step(inference, error));
    progress->phase = RUNNING;
    inference->window.options = progress->batch.options;
    progress->waiting_bytes = progress->batch.body.capacity + progress->batch.decoded_bytes;
    return inference_reserve(inference, progress->waiting_bytes, error);
}

static enum source_step next(struct inference *inference, struct unpacked_file *file,
                             struct error *error) {
    struct progress *progress = inference->state;
    if (progress->phase == READING_BODY) {
        enum source_step step = file_source_next(inference, file, error);
        if (step != SOURCE_ITEM) return step;
        if (!begin_decoding(inference, file)) return SOURCE_PENDING;
    }
    if (progress->phase == DECODING && end_decoding(inference, error) != ST_OK) return SOURCE_ENDED;
    if (inference->window.added == progress->batch.count) return SOURCE_ENDED;
    if (progress->batch.is_one_file) file->bytes = buffer_take(&progress->batch.body);
    return SOURCE_ITEM;
}

static void fill(struct inference *inference, int64_t index, struct job *job) {
    struct progress *progress = inference->state;
    job->keeps_outputs = true;
    if (!progress->batch.is_one_file) progress->codec->fill(&progress->batch, (int)index, job);
}

static enum status take(struct inference *inference, struct item *item, struct error *error) {
    struct progress *progress = inference->state;
    struct batch_request *batch = &progress->batch;
    struct job *job = &item->task.job;
    if (item->file.error.status != ST_OK) {
        *error = item->file.error;
        if (batch->count > 1) error_prefix(error, "in item %d of the batch, ", (int)item->index);
        return error->status;
    }
    size_t bytes = result_held_bytes(&job->result);
    batch->results[item->index] = job->result;
    job->result = (struct result){0};
    if (item->index + 1 == batch->count) timing_write_header(job, &batch->response.headers);
    /* The results and a reply that copies them must fit together, however long the client retries.
     */
    size_t usual_bytes = (progress->result_bytes += bytes) / (item->index + 1);
    size_t limit_bytes = pool_usage(inference->window.dispatcher->config->pool).limit_bytes;
    if (usual_bytes <= limit_bytes / 2 / batch->count)
        return inference_reserve(inference, progress->waiting_bytes += bytes, error);
    return FAIL(error, ST_ITEM_TOO_LARGE,
                "the results and their reply cannot fit in --max-memory together; send fewer or "
                "smaller items");
}

static void encode(void *inference) {
    struct progress *progress = ((struct inference *)inference)->state;
    struct batch_request *batch = &progress->batch;
    struct http_response *response = &batch->response;
    struct error *error = &progress->outcome;
    bool is_coded = progress->reply_coding != CODING_IDENTITY;
    progress->codec->encode(batch, error);
    free_results(batch);
    if (error->status != ST_OK) return;
    if (is_coded) parts_join(&response->rest, &response->body);
    if (response->body.failed || response->rest.last.failed) (void)FAIL_MEMORY(error);
    if (error->status != ST_OK || !is_coded) return;
    content_encode(&response->body, progress->reply_coding, error);
    buffer_printf(&response->headers, "Content-Encoding: %s\r\n",
                  content_coding_name(progress->reply_coding));
}

static bool finish(struct inference *inference) {
    struct progress *progress = inference->state;
    struct batch_request *batch = &progress->batch;
    if (progress->phase == RUNNING) {
        bool is_coded = progress->reply_coding != CODING_IDENTITY;
        size_t cost = is_coded ? SIZE_MAX : progress->codec->encode_cost(batch);
        buffer_free(&batch->body);
        if (!take_step(inference, cost, encode)) return false;
    }
    if (end_step(inference, &inference->outcome) != ST_OK) return false;
    request_reply(inference->request, batch->response);
    batch->response = (struct http_response){0};
    return true;
}

static void count_request(struct inference *inference) {
    const struct window *window = &inference->window;
    if (window->tally)
        metrics_count_request(window->dispatcher->metrics, window->model, window->tally,
                              inference->outcome.status);
}

static void dispose(struct inference *inference) {
    struct progress *progress = inference->state;
    if (!progress->codec) return;
    progress->codec->dispose(&progress->batch);
    free_results(&progress->batch);
    buffer_free(&progress->batch.body);
    http_response_free(&progress->batch.response);
}

void batch_request_start(struct dispatcher *dispatcher, struct request *request,
                         const struct batch_codec *codec, const struct inference_target *target) {
    static const struct item_source source = {file_source_open, next, fill, file_source_close};
    static const struct result_sink sink = {.take = take, .finish = finish, .close = count_request};
    inference_start(dispatcher, request,
                    &(struct protocol){read_options, &source, &sink,
                                       .state_bytes = sizeof(struct progress) + codec->state_bytes,
                                       dispose, codec},
                    target);
}
