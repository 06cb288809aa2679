#include "tests/unit/server/request/harness.h"

#include "proto/archive/tar.h"
#include "runtime/os/clock.h"
#include "server/request/file_source.h"
#include "server/request/stream/stream_sink.h"

struct dispatcher dispatcher;

static struct scheduler_config config;
static struct scheduler scheduler; /* with no threads */
static struct watchdog watchdog;
static struct metrics metrics;

static struct remote *peer_of(const struct request *request) {
    return (struct remote *)request;
}

static void hear(struct remote *peer, const char *data, size_t size) {
    size_t length = strlen(peer->reply);
    snprintf(peer->reply + length, sizeof peer->reply - length, "%.*s", (int)size,
             size ? data : "");
}

static void end_exchange(struct remote *peer) {
    ck_assert(!peer->has_ended);
    peer->has_ended = true;
    exchange_reset(&peer->request.exchange);
    request_reset(&peer->request);
}

static enum status fake_admit(struct request *request, struct error *error) {
    (void)request, (void)error;
    return ST_OK;
}

static void fake_read(struct request *request) {
    peer_of(request)->was_asked_for_body = true;
}

static void fake_pause(struct request *request) {
    ck_assert(!peer_of(request)->has_ended);
}

static void fake_reply(struct request *request, struct http_response response,
                       enum unread_body unread) {
    (void)unread;
    struct remote *peer = peer_of(request);
    ck_assert_int_eq(peer->status, 0);
    peer->status = response.status;
    parts_join(&response.rest, &response.body);
    hear(peer, response.body.data, response.body.size);
    http_response_free(&response);
    end_exchange(peer);
}

static void fake_begin_parts(struct request *request, const char *media_type) {
    ck_assert_str_eq(media_type, "application/x-ndjson");
    ck_assert_int_eq(peer_of(request)->status, 0);
    peer_of(request)->status = 200;
}

static void fake_write(struct request *request, struct slice part) {
    ck_assert_uint_eq(peer_of(request)->unread.size, 0);
    peer_of(request)->unread = part;
    if (!part.size) end_exchange(peer_of(request));
}

static void fake_abort(struct request *request) {
    (void)request;
    ck_abort_msg("the client was cut off");
}

static int64_t fake_delivered_bytes(const struct request *request) {
    return (int64_t)strlen(peer_of(request)->reply);
}

static enum status read_options(struct inference *inference, const struct query *query,
                                struct error *error) {
    (void)query, (void)error;
    struct window *window = &inference->window;
    const char *latest = peer_of(inference->request)->latest;
    window->model->allocator = pool_allocator(config.pool); /* which a real load sets */
    snprintf(window->options.latest, sizeof window->options.latest, "%s", latest ? latest : "");
    return ST_OK;
}

static enum status take(struct inference *inference, struct item *item, struct error *error) {
    *(struct parts *)inference->state = parts_take(&item->task.job.reply);
    *error = item->file.error;
    return error->status;
}

static bool finish(struct inference *inference) {
    request_reply(inference->request,
                  (struct http_response){200, .rest = parts_take(inference->state)});
    return true;
}

static void dispose(struct inference *inference) {
    parts_free(inference->state);
}

void send_head(struct remote *peer, size_t length) {
    static const struct transport transport = {.admit = fake_admit,
                                               .read = fake_read,
                                               .pause = fake_pause,
                                               .reply = fake_reply,
                                               .begin_parts = fake_begin_parts,
                                               .write = fake_write,
                                               .abort = fake_abort,
                                               .delivered_bytes = fake_delivered_bytes};
    static const struct result_sink sink = {.take = take, .finish = finish};
    static const struct protocol protocol = {read_options, &file_source,         &sink,
                                             &stream_sink, sizeof(struct parts), dispose};
    peer->head.content_length = length;
    peer->head.chunked = !length;
    peer->request = (struct request){.transport = &transport,
                                     .backlog = &dispatcher.backlog,
                                     .sender = (uintptr_t)peer,
                                     .head = &peer->head,
                                     .exchange = {clock_now_ns(), .socket = -1}};
    inference_start(&dispatcher, &peer->request, &protocol,
                    &(struct inference_target){.timeout_ms = peer->timeout_ms});
}

void send_bytes(struct remote *peer, const void *data, size_t size) {
    ck_assert(peer->was_asked_for_body);
    if (!peer->has_ended) request_receive(&peer->request, (struct slice){data, size});
}

void send_end(struct remote *peer) {
    if (!peer->has_ended) request_end_body(&peer->request, &(struct error){ST_OK});
}

void post(struct remote *peer, const char *text) {
    send_head(peer, strlen(text));
    send_bytes(peer, text, strlen(text));
    send_end(peer);
}

static void send_buffer(struct remote *peer, struct buffer *buffer) {
    send_bytes(peer, buffer->data, buffer->size);
    buffer_free(buffer);
}

void send_members(struct remote *peer, const char *texts) {
    struct buffer tar = {0};
    for (const char *text = texts; *text; text++) {
        tar_write_header(&tar, "file", 1, 0);
        buffer_append(&tar, text, 1);
        tar_write_padding(&tar, 1);
    }
    send_buffer(peer, &tar);
}

void send_tar_end(struct remote *peer) {
    struct buffer tar = {0};
    tar_write_end(&tar);
    send_buffer(peer, &tar);
    send_end(peer);
}

void post_tar(struct remote *peer, const char *texts) {
    send_head(peer, 0);
    send_members(peer, texts);
    send_tar_end(peer);
}

void leave(struct remote *peer) {
    peer->request.responder.on_abandon(peer->request.responder.context);
    end_exchange(peer);
}

void pump(struct remote *peer) {
    struct job_queue over = scheduler.queue.to_encode;
    scheduler.queue.to_encode = (struct job_queue){0};
    for (struct job *job = over.first; job; job = job->next) ck_assert(job_is_over(job));
    queue_hand_back(&scheduler.queue, over);
    run_once();
    if (!peer || peer->has_ended || peer->reads_nothing || !peer->request.is_writing) return;
    hear(peer, peer->unread.data, peer->unread.size);
    peer->unread = (struct slice){0};
    peer->request.is_writing = false;
    peer->request.responder.on_sent(peer->request.responder.context);
}

int await_reply(struct remote *peer) {
    PUMP_UNTIL(peer, peer->has_ended);
    return peer->status;
}

struct job *begin_job(void) {
    struct job *job;
    PUMP_UNTIL(NULL, (job = decode_queue_take(&scheduler.queue.decode_queue)));
    ck_assert(queue_reserve_memory(&scheduler.queue, job));
    return job;
}

void end_job(struct job *job, enum status status) {
    struct job_queue ended = {0};
    int task_count = dispatcher.task_count;
    decode_queue_remove(&scheduler.queue.decode_queue, job);
    atomic_fetch_sub(&job->model->schedule.waiting, 1);
    if (status != ST_OK) error_set(&job->error, status, "the test failed it");
    if (!job_is_over(job) && !job->reply.last.size)
        buffer_printf(&job->reply.last, "{\"echo\":\"%.*s\"}\n", (int)job->body.size,
                      job->body.data);
    job_free_input(job);
    job_queue_push(&ended, job);
    queue_hand_back(&scheduler.queue, ended);
    ck_assert_int_eq(dispatcher.task_count, task_count);
    RUN_UNTIL(!dispatcher.finished.first);
}

void end_job_with_bytes(struct job *job, size_t bytes) {
    job->reply.last.allocator = pool_allocator(config.pool);
    memset(buffer_reserve(&job->reply.last, bytes), '{', bytes);
    job->reply.last.size = bytes;
    end_job(job, ST_OK);
}

static void ignore(void *context) {
    (void)context;
}

void harness_open(int max_queue) {
    struct error error;
    fx.settings.max_queue = max_queue;
    fx.settings.max_memory = MAX_MEMORY;
    fx.settings.client_timeout_s = 60;
    write_test_file("a.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    uv_loop_t *loop = fx.registry.table.loop;
    config = (struct scheduler_config){.pool = pool_create(MAX_MEMORY, 0),
                                       .threads = 1,
                                       .limits.max_bytes = MAX_MEMORY,
                                       .max_jobs = max_queue};
    scheduler.config = &config;
    queue_init(&scheduler.queue, (struct batcher){.team_sizes = team_sizes_make(1, 0)}, MAX_MEMORY);
    watchdog = (struct watchdog){fx.settings.hang_timeout_s, &fx.registry};
    watchdog_open(&watchdog, loop);
    dispatcher = (struct dispatcher){.config = &config,
                                     .scheduler = &scheduler,
                                     .registry = &fx.registry,
                                     .watchdog = &watchdog,
                                     .metrics = &metrics,
                                     .before_results = ignore,
                                     .after_results = ignore};
    ck_assert_int_eq(spill_space_init(&dispatcher.spill, loop, test_folder(), 1 << 30, &error),
                     ST_OK);
    ck_assert_int_eq(dispatcher_open(&dispatcher, &fx.settings, MAX_MEMORY, loop, &error), ST_OK);
}

void harness_close(void) {
    PUMP_UNTIL(NULL, !dispatcher.task_count && !dispatcher.loop->active_reqs.count);
    ck_assert(TAILQ_EMPTY(&dispatcher.subscribers));
    ck_assert(!dispatcher.streams.count && !dispatcher.streams.task_count);
    ck_assert(!scheduler.queue.jobs && !scheduler.queue.admission.holders);
    ck_assert_uint_eq(backlog_all_bytes(&dispatcher.backlog), 0);
    ck_assert_uint_eq(dispatcher.spill.used_bytes, 0);
    ck_assert_uint_eq(pool_usage(config.pool).live_bytes, 0);
    dispatcher_close(&dispatcher);
    watchdog_close(&watchdog);
    stop();
    queue_dispose(&scheduler.queue);
    model_metrics_dispose(&metrics.models);
    pool_destroy(config.pool);
}
