#include "server/request/batch_request.h"

#include "runtime/os/clock.h"
#include "server/monitoring/metrics.h"
#include "server/registry/model_ref.h"
#include "server/request/out_of_memory.h"
#include "server/routes/timing.h"

#include <stdlib.h>

enum {
    MAX_LOOP_EFFORT = 2 << 20,
    USUAL_SUBMITTED = 64, /* of one batch request at a time */
};

struct item {
    struct task task; /* first, so that it converts to the item */
    struct batch_progress *progress;
    int index;
    bool is_alone; /* among its batch request's */
    struct attempt attempt;
    LIST_ENTRY(item) link;
    struct given_input given[ENGINE_MAX_INPUTS];
};

/* A batch request on its way. It ends when the client is gone, and no item or step is left. */
struct batch_progress {
    /* First, so that it converts to the batch request. It is never submitted, and hears of the
     * deadline or a hung model also while there is no item. */
    struct task watch;
    struct batch_request batch;
    const struct wrapping *wrapping;
    struct service *service;
    struct connection *connection; /* NULL once the client has left or has its answer */
    enum content_coding body_coding, reply_coding;
    uint64_t max_body_bytes;

    struct offload offload;
    bool is_offloaded;
    struct attempt attempt;
    struct error outcome; /* of unwrapping or wrapping */

    LIST_HEAD(, item) items;
    int next_index, submitted_count, finished_count; /* the second are those in the list */
    bool goes_singly;                   /* since its items ran out of memory together */
    size_t result_bytes, waiting_bytes; /* the second has the inputs too */
    struct tally tally;
};

static void free_results(struct batch_request *batch) {
    for (int i = 0; batch->results && i < batch->count; i++)
        result_free_outputs(&batch->results[i]);
    free(batch->results);
    batch->results = NULL;
}

/* False if the client is gone, and the batch request may be too. */
static bool is_awaited(struct batch_progress *progress) {
    if (progress->connection) return true;
    if (progress->is_offloaded || !LIST_EMPTY(&progress->items)) return false;
    struct batch_request *batch = &progress->batch;
    if (progress->wrapping->dispose) progress->wrapping->dispose(batch);
    free_results(batch);
    buffer_free(&batch->body);
    http_response_free(&batch->response);
    model_release(&progress->service->registry, batch->model);
    free(progress);
    return false;
}

static void conclude(struct batch_progress *progress, enum status outcome) {
    metrics_count_request(progress->service->metrics, progress->batch.model, &progress->tally,
                          outcome);
    progress->connection = NULL;
    task_cancel(&progress->watch);
    if (offload_withdraw(&progress->offload)) progress->is_offloaded = false;
    for (struct item *item = LIST_FIRST(&progress->items); item; item = LIST_NEXT(item, link))
        task_cancel(&item->task);
    is_awaited(progress);
}

static void on_abandon(void *context) {
    conclude(context, ST_CANCELLED);
}

static void fail(struct batch_progress *progress, const struct error *error) {
    connection_reply_error(progress->connection, error);
    conclude(progress, error->status);
}

/* The step leaves its outcome in the batch request. */
static void take_step(struct batch_progress *progress, size_t effort, void (*step)(void *),
                      void (*then)(void *)) {
    struct connection *connection = progress->connection;
    struct connections *all = connection_group(connection);
    progress->attempt = attempt_begin(all, connection_share(connection)->bytes, false);
    if (effort <= MAX_LOOP_EFFORT) {
        step(progress);
        then(progress);
        return;
    }
    progress->offload = (struct offload){step, then, progress};
    progress->is_offloaded = true;
    offload_submit(&all->offloads, &progress->offload);
}

/* False if the request is over. */
static bool end_step(struct batch_progress *progress) {
    progress->is_offloaded = false;
    if (!is_awaited(progress)) return false;
    if (progress->outcome.status == ST_OK) return true;
    attempt_explain(&progress->attempt, connection_group(progress->connection), &progress->outcome);
    fail(progress, &progress->outcome);
    return false;
}

static void wrap(void *context) {
    struct batch_progress *progress = context;
    struct batch_request *batch = &progress->batch;
    struct http_response *response = &batch->response;
    struct error *error = &progress->outcome;
    bool is_coded = progress->reply_coding != CODING_IDENTITY;
    progress->wrapping->wrap(batch, error);
    free_results(batch);
    if (error->status != ST_OK) return;
    if (is_coded) parts_join(&response->rest, &response->body);
    if (response->body.failed || response->rest.last.failed) (void)FAIL_MEMORY(error);
    if (error->status != ST_OK || !is_coded) return;
    content_encode(&response->body, progress->reply_coding, error);
    buffer_printf(&response->headers, "Content-Encoding: %s\r\n",
                  content_coding_name(progress->reply_coding));
}

static void on_wrapped(void *context) {
    struct batch_progress *progress = context;
    if (!end_step(progress)) return;
    connection_reply(progress->connection, progress->batch.response);
    progress->batch.response = (struct http_response){0};
    conclude(progress, ST_OK);
}

static void begin_wrapping(struct batch_progress *progress) {
    size_t effort = progress->wrapping->wrap_effort(&progress->batch);
    if (progress->reply_coding != CODING_IDENTITY) effort = SIZE_MAX;
    buffer_free(&progress->batch.body);
    take_step(progress, effort, wrap, on_wrapped);
}

static void on_overtaken(struct task *task, const struct error *cause) {
    fail((struct batch_progress *)task, cause);
}

/* Again once the body is read, since that may give a timeout of its own. */
static void start_watch(struct batch_progress *progress) {
    struct task *watch = &progress->watch;
    int64_t timeout_ms = watch->job.options.timeout_ms = progress->batch.options.timeout_ms;
    task_cancel(watch);
    task_await(watch, connection_exchange(progress->connection)->began_ns, timeout_ms);
}

static void on_finished(struct task *task);

static void destroy_item(struct item *item) {
    job_dispose(&item->task.job);
    free(item);
}

static enum status submit_item(struct batch_progress *progress, struct error *error) {
    struct batch_request *batch = &progress->batch;
    struct connection *connection = progress->connection;
    struct item *item = malloc(sizeof *item);
    if (!item) return FAIL_MEMORY(error);
    *item = (struct item){.task = {.service = progress->service,
                                   .finished = on_finished,
                                   .tally = &progress->tally,
                                   .deadline_ns = progress->watch.deadline_ns},
                          .progress = progress,
                          .index = progress->next_index,
                          .is_alone = progress->goes_singly || batch->count == 1,
                          .attempt = attempt_begin(connection_group(connection),
                                                   connection_share(connection)->bytes, true)};
    struct job *job = &item->task.job;
    job_init(job, batch->model);
    job->options = batch->options;
    job->keeps_outputs = true;
    job->given = item->given;
    progress->wrapping->fill(batch, item->index, job);
    if (task_submit(&item->task, connection) != ST_OK) {
        *error = job->error;
        destroy_item(item);
        return error->status;
    }
    LIST_INSERT_HEAD(&progress->items, item, link);
    progress->submitted_count++;
    progress->next_index++;
    return ST_OK;
}

/* More than usual only if the devices need it, and then no more than streams may have, so that it
 * leaves room in the queue. */
static int most_submitted(const struct batch_progress *progress) {
    if (progress->goes_singly) return 1;
    int needed = tasks_to_keep_busy(progress->service, progress->batch.model);
    int allowed = connection_group(progress->connection)->streams.max_running;
    int most = needed < allowed ? needed : allowed;
    return most > USUAL_SUBMITTED ? most : USUAL_SUBMITTED;
}

/* A full queue refuses the request only if it has no item in there, whose end would bring a place.
 */
static void submit_items(struct batch_progress *progress) {
    struct error error = {ST_OK};
    while (progress->next_index < progress->batch.count && error.status == ST_OK &&
           progress->submitted_count < most_submitted(progress)) {
        if (progress->batch.results[progress->next_index].model)
            progress->next_index++;
        else
            submit_item(progress, &error);
    }
    if (LIST_EMPTY(&progress->items)) fail(progress, &error);
}

/* Counts more bytes as waiting with the request. They are refused only while there are items that
 * have not begun: otherwise the quickest way to free them is to finish. */
static enum status add_to_backlog(struct batch_progress *progress, size_t more_bytes,
                                  struct error *error) {
    struct connection *connection = progress->connection;
    struct backlog_share *share = connection_share(connection);
    size_t bytes = progress->waiting_bytes += more_bytes;
    if (progress->submitted_count + progress->finished_count < progress->batch.count)
        TRY(memory_check_backlog(connection, progress->batch.model, bytes, error));
    backlog_set(&connection_group(connection)->backlog, share, bytes);
    return ST_OK;
}

/* The results and a reply that copies them must fit together, however long the client retries. */
static enum status keep_result(struct batch_progress *progress, struct item *item,
                               struct error *error) {
    struct batch_request *batch = &progress->batch;
    struct result *result = &item->task.job.result;
    struct pool *pool = connection_group(progress->connection)->pool;
    size_t bytes = result_held_bytes(result);
    progress->result_bytes += bytes;
    batch->results[item->index] = *result;
    *result = (struct result){0};
    size_t usual_bytes = progress->result_bytes / ++progress->finished_count;
    if (usual_bytes <= pool_usage(pool).limit_bytes / 2 / batch->count)
        return add_to_backlog(progress, bytes, error);
    return FAIL(error, ST_ITEM_TOO_LARGE,
                "the results and their reply cannot fit in --max-memory together; send fewer or "
                "smaller items");
}

static void on_finished(struct task *task) {
    struct item *item = (struct item *)task;
    struct batch_progress *progress = item->progress;
    struct batch_request *batch = &progress->batch;
    struct error error = task->job.error;
    if (error.status == ST_OUT_OF_MEMORY && !item->is_alone) {
        /* A retry would meet the same company. Alone, it fits or shows that it never can. */
        progress->goes_singly = true;
        progress->next_index = 0;
        error.status = ST_OK;
    } else if (progress->connection && error.status != ST_OK) {
        attempt_explain_job(&item->attempt, connection_group(progress->connection), &task->job,
                            &error);
        if (batch->count > 1) error_prefix(&error, "in item %d of the batch, ", item->index);
    } else if (progress->connection && keep_result(progress, item, &error) == ST_OK &&
               progress->finished_count == batch->count) {
        timing_write_header(&task->job, &batch->response.headers);
    }
    LIST_REMOVE(item, link);
    progress->submitted_count--;
    destroy_item(item);
    if (!is_awaited(progress)) return;
    if (error.status != ST_OK)
        fail(progress, &error);
    else if (progress->finished_count < batch->count)
        submit_items(progress);
    else
        begin_wrapping(progress);
}

static void unwrap(void *context) {
    struct batch_progress *progress = context;
    struct batch_request *batch = &progress->batch;
    struct error *error = &progress->outcome;
    if (content_decode(&batch->body, progress->body_coding, progress->max_body_bytes, error) ==
            ST_OK &&
        progress->wrapping->unwrap(batch, error) == ST_OK &&
        !(batch->results = calloc(batch->count, sizeof *batch->results)))
        (void)FAIL_MEMORY(error);
}

/* What was compressed or was text may have grown. */
static void on_unwrapped(void *context) {
    struct batch_progress *progress = context;
    if (!end_step(progress)) return;
    struct batch_request *batch = &progress->batch;
    struct error error;
    start_watch(progress);
    if (add_to_backlog(progress, batch->body.capacity + batch->unwrapped_bytes, &error) == ST_OK)
        submit_items(progress);
    else
        fail(progress, &error);
}

void batch_request_start(struct service *service, struct connection *connection,
                         const struct http_request *request, const struct wrapping *wrapping,
                         struct job *pattern) {
    const struct connections *all = connection_group(connection);
    struct allocator *allocator = pool_allocator(all->pool);
    struct error error;
    struct batch_progress *progress = calloc(1, sizeof *progress + wrapping->state_bytes);
    if (!progress) {
        (void)FAIL_MEMORY(&error);
        connection_reply_error(connection, &error);
        return;
    }
    *progress = (struct batch_progress){
        .watch = {.service = service, .overtaken = on_overtaken},
        .batch = {pattern->model, pattern->options, allocator, .state = progress + 1,
                  .body = buffer_take(&pattern->body),
                  .response = {200, .body = {allocator}, .rest = {{allocator}}}},
        .wrapping = wrapping,
        .service = service,
        .connection = connection,
        .reply_coding = content_coding_for_reply(request),
        .max_body_bytes = all->max_body_bytes,
        .tally = {clock_now_ns()}};
    struct batch_request *batch = &progress->batch;
    model_hold(&service->registry, batch->model);
    start_watch(progress);
    connection_take_body(connection,
                         (struct body_handler){.on_abandon = on_abandon, .context = progress});
    if (content_coding_of_body(request, CODING_DEFLATE, &progress->body_coding, &error) != ST_OK ||
        (wrapping->read_head && wrapping->read_head(batch, request, &error) != ST_OK))
        fail(progress, &error);
    else
        take_step(progress,
                  progress->body_coding == CODING_IDENTITY ? wrapping->unwrap_effort(batch)
                                                           : SIZE_MAX,
                  unwrap, on_unwrapped);
}
