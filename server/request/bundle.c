#include "server/request/bundle.h"

#include "runtime/os/clock.h"
#include "server/monitoring/metrics.h"
#include "server/registry/claim.h"
#include "server/request/shortage.h"
#include "server/routes/timing.h"

#include <stdlib.h>

enum {
    MAX_LOOP_EFFORT = 2 << 20,
    MAX_SUBMITTED = 64, /* of one bundle at a time, so that it leaves room in the queue */
};

struct item {
    struct task task; /* first, so that it converts to the item */
    struct passage *passage;
    int index;
    bool is_alone; /* among its bundle's */
    struct attempt attempt;
    LIST_ENTRY(item) link;
    struct given_input given[ENGINE_MAX_INPUTS];
};

/* A bundle on its way. It ends when the client is gone, and no item or step is left. */
struct passage {
    /* First, so that it converts to the passage. It is never submitted, and hears of the deadline
     * or a hung model also while there is no item. */
    struct task watch;
    struct bundle bundle;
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

static void free_results(struct bundle *bundle) {
    for (int i = 0; bundle->results && i < bundle->count; i++)
        result_free_outputs(&bundle->results[i]);
    free(bundle->results);
    bundle->results = NULL;
}

/* False if the client is gone, and the passage may be too. */
static bool is_awaited(struct passage *passage) {
    if (passage->connection) return true;
    if (passage->is_offloaded || !LIST_EMPTY(&passage->items)) return false;
    struct bundle *bundle = &passage->bundle;
    if (passage->wrapping->dispose) passage->wrapping->dispose(bundle);
    free_results(bundle);
    buffer_free(&bundle->body);
    http_response_free(&bundle->response);
    model_release(passage->service, bundle->model);
    free(passage);
    return false;
}

static void conclude(struct passage *passage, enum status outcome) {
    metrics_count_request(passage->service->metrics, passage->bundle.model, &passage->tally,
                          outcome);
    passage->connection = NULL;
    task_cancel(&passage->watch);
    if (offload_withdraw(&passage->offload)) passage->is_offloaded = false;
    for (struct item *item = LIST_FIRST(&passage->items); item; item = LIST_NEXT(item, link))
        task_cancel(&item->task);
    is_awaited(passage);
}

static void on_abandon(void *context) {
    conclude(context, ST_CANCELLED);
}

static void fail(struct passage *passage, const struct error *error) {
    connection_reply_error(passage->connection, error);
    conclude(passage, error->status);
}

/* The step leaves its outcome in the passage. */
static void take_step(struct passage *passage, size_t effort, void (*step)(void *),
                      void (*then)(void *)) {
    struct connection *connection = passage->connection;
    struct connections *all = connection_group(connection);
    passage->attempt = attempt_begin(all, connection_share(connection)->bytes, false);
    if (effort <= MAX_LOOP_EFFORT) {
        step(passage);
        then(passage);
        return;
    }
    passage->offload = (struct offload){step, then, passage};
    passage->is_offloaded = true;
    offload_submit(&all->offloads, &passage->offload);
}

/* False if the request is over. */
static bool end_step(struct passage *passage) {
    passage->is_offloaded = false;
    if (!is_awaited(passage)) return false;
    if (passage->outcome.status == ST_OK) return true;
    attempt_explain(&passage->attempt, connection_group(passage->connection), &passage->outcome);
    fail(passage, &passage->outcome);
    return false;
}

static void wrap(void *context) {
    struct passage *passage = context;
    struct bundle *bundle = &passage->bundle;
    struct http_response *response = &bundle->response;
    struct error *error = &passage->outcome;
    if (passage->wrapping->wrap(bundle, error) == ST_OK && response->body.failed)
        (void)FAIL_MEMORY(error);
    free_results(bundle);
    if (error->status != ST_OK || passage->reply_coding == CODING_IDENTITY) return;
    content_encode(&response->body, passage->reply_coding, error);
    buffer_printf(&response->headers, "Content-Encoding: %s\r\n",
                  content_coding_name(passage->reply_coding));
}

static void on_wrapped(void *context) {
    struct passage *passage = context;
    if (!end_step(passage)) return;
    connection_reply(passage->connection, passage->bundle.response);
    passage->bundle.response = (struct http_response){0};
    conclude(passage, ST_OK);
}

static void begin_wrapping(struct passage *passage) {
    size_t effort = passage->wrapping->wrap_effort(&passage->bundle);
    if (passage->reply_coding != CODING_IDENTITY) effort = SIZE_MAX;
    buffer_free(&passage->bundle.body);
    take_step(passage, effort, wrap, on_wrapped);
}

static void on_overtaken(struct task *task, const struct error *cause) {
    fail((struct passage *)task, cause);
}

/* Again once the body is read, since that may give a timeout of its own. */
static void start_watch(struct passage *passage) {
    struct task *watch = &passage->watch;
    int64_t timeout_ms = watch->job.options.timeout_ms = passage->bundle.options.timeout_ms;
    task_cancel(watch);
    task_await(watch, connection_exchange(passage->connection)->began_ns, timeout_ms);
}

static void on_finished(struct task *task);

static void destroy_item(struct item *item) {
    job_dispose(&item->task.job);
    free(item);
}

static enum status submit_item(struct passage *passage, struct error *error) {
    struct bundle *bundle = &passage->bundle;
    struct connection *connection = passage->connection;
    struct item *item = malloc(sizeof *item);
    if (!item) return FAIL_MEMORY(error);
    *item = (struct item){.task = {.service = passage->service,
                                   .finished = on_finished,
                                   .tally = &passage->tally,
                                   .deadline_ns = passage->watch.deadline_ns},
                          .passage = passage,
                          .index = passage->next_index,
                          .is_alone = passage->goes_singly || bundle->count == 1,
                          .attempt = attempt_begin(connection_group(connection),
                                                   connection_share(connection)->bytes, true)};
    struct job *job = &item->task.job;
    job_init(job, bundle->model);
    job->options = bundle->options;
    job->keeps_outputs = true;
    job->given = item->given;
    passage->wrapping->fill(bundle, item->index, job);
    if (task_submit(&item->task) != ST_OK) {
        *error = job->error;
        destroy_item(item);
        return error->status;
    }
    LIST_INSERT_HEAD(&passage->items, item, link);
    passage->submitted_count++;
    passage->next_index++;
    return ST_OK;
}

/* A full queue refuses the request only if it has no item in there, whose end would bring a place.
 */
static void submit_items(struct passage *passage) {
    struct error error = {ST_OK};
    while (passage->next_index < passage->bundle.count && error.status == ST_OK &&
           passage->submitted_count < (passage->goes_singly ? 1 : MAX_SUBMITTED)) {
        if (passage->bundle.results[passage->next_index].model)
            passage->next_index++;
        else
            submit_item(passage, &error);
    }
    if (LIST_EMPTY(&passage->items)) fail(passage, &error);
}

/* Counts more bytes as waiting with the request. They are refused only while there are items that
 * have not begun: otherwise the quickest way to free them is to finish. */
static enum status add_to_backlog(struct passage *passage, size_t more_bytes, struct error *error) {
    struct connection *connection = passage->connection;
    struct backlog_share *share = connection_share(connection);
    size_t bytes = passage->waiting_bytes += more_bytes;
    if (passage->submitted_count + passage->finished_count < passage->bundle.count)
        TRY(shortage_check_backlog(connection, passage->bundle.model, bytes, error));
    backlog_set(&connection_group(connection)->backlog, share, bytes);
    return ST_OK;
}

/* The results and the reply that copies them must fit together, however long the client retries. */
static enum status keep_result(struct passage *passage, struct item *item, struct error *error) {
    struct bundle *bundle = &passage->bundle;
    struct result *result = &item->task.job.result;
    struct pool *pool = connection_group(passage->connection)->pool;
    size_t bytes = result_data_bytes(result) + result->output_count * sizeof *result->outputs;
    passage->result_bytes += bytes;
    bundle->results[item->index] = *result;
    *result = (struct result){0};
    size_t usual_bytes = passage->result_bytes / ++passage->finished_count;
    if (usual_bytes <= pool_usage(pool).limit_bytes / 2 / bundle->count)
        return add_to_backlog(passage, bytes, error);
    return FAIL(error, ST_ITEM_TOO_LARGE,
                "the results and their reply cannot fit in --max-memory together; send fewer or "
                "smaller items");
}

static void on_finished(struct task *task) {
    struct item *item = (struct item *)task;
    struct passage *passage = item->passage;
    struct bundle *bundle = &passage->bundle;
    struct error error = task->job.error;
    if (error.status == ST_OUT_OF_MEMORY && !item->is_alone) {
        /* A retry would meet the same company. Alone, it fits or shows that it never can. */
        passage->goes_singly = true;
        passage->next_index = 0;
        error.status = ST_OK;
    } else if (passage->connection && error.status != ST_OK) {
        attempt_explain(&item->attempt, connection_group(passage->connection), &error);
        if (bundle->count > 1) error_prefix(&error, "in item %d of the batch, ", item->index);
    } else if (passage->connection && keep_result(passage, item, &error) == ST_OK &&
               passage->finished_count == bundle->count) {
        timing_write_header(&task->job, &bundle->response.headers);
    }
    LIST_REMOVE(item, link);
    passage->submitted_count--;
    destroy_item(item);
    if (!is_awaited(passage)) return;
    if (error.status != ST_OK)
        fail(passage, &error);
    else if (passage->finished_count < bundle->count)
        submit_items(passage);
    else
        begin_wrapping(passage);
}

static void unwrap(void *context) {
    struct passage *passage = context;
    struct bundle *bundle = &passage->bundle;
    struct error *error = &passage->outcome;
    if (content_decode(&bundle->body, passage->body_coding, passage->max_body_bytes, error) ==
            ST_OK &&
        passage->wrapping->unwrap(bundle, error) == ST_OK &&
        !(bundle->results = calloc(bundle->count, sizeof *bundle->results)))
        (void)FAIL_MEMORY(error);
}

/* What was compressed or was text may have grown. */
static void on_unwrapped(void *context) {
    struct passage *passage = context;
    if (!end_step(passage)) return;
    struct bundle *bundle = &passage->bundle;
    struct error error;
    start_watch(passage);
    if (add_to_backlog(passage, bundle->body.capacity + bundle->unwrapped_bytes, &error) == ST_OK)
        submit_items(passage);
    else
        fail(passage, &error);
}

void bundle_start(struct service *service, struct connection *connection,
                  const struct http_request *request, const struct wrapping *wrapping,
                  struct job *pattern) {
    const struct connections *all = connection_group(connection);
    struct allocator *allocator = pool_allocator(all->pool);
    struct error error;
    struct passage *passage = calloc(1, sizeof *passage + wrapping->state_bytes);
    if (!passage) {
        (void)FAIL_MEMORY(&error);
        connection_reply_error(connection, &error);
        return;
    }
    *passage = (struct passage){
        .watch = {.service = service, .overtaken = on_overtaken},
        .bundle = {pattern->model, pattern->options, allocator, .state = passage + 1,
                   .body = buffer_take(&pattern->body), .response = {200, .body = {allocator}}},
        .wrapping = wrapping,
        .service = service,
        .connection = connection,
        .reply_coding = content_coding_for_reply(request),
        .max_body_bytes = all->max_body_bytes,
        .tally = {clock_now_ns()}};
    struct bundle *bundle = &passage->bundle;
    model_hold(service, bundle->model);
    start_watch(passage);
    connection_take_body(connection,
                         (struct body_handler){.on_abandon = on_abandon, .context = passage});
    if (content_coding_of_body(request, CODING_DEFLATE, &passage->body_coding, &error) != ST_OK ||
        (wrapping->read_head && wrapping->read_head(bundle, request, &error) != ST_OK))
        fail(passage, &error);
    else
        take_step(passage,
                  passage->body_coding == CODING_IDENTITY ? wrapping->unwrap_effort(bundle)
                                                          : SIZE_MAX,
                  unwrap, on_unwrapped);
}
