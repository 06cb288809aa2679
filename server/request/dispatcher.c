#include "server/request/dispatcher.h"

#include "runtime/os/clock.h"

enum {
    BACKLOG_PART = 4, /* of --max-memory */
    MAX_WINDOW_BYTES = 128 << 20,
    /* Each stream has one window of files and one of results, so all of them get a quarter. */
    SHARED_WINDOWS_PART = 8,
    /* Outside --max-memory, at worst: what waits to be unpacked, and small results. */
    BYTES_PER_STREAM = 2 << 20,
    STREAMS_PART = 16, /* they may take this fraction of the process's memory */
    MIN_STREAMS = 16,
};

/* A lone stream leaves half of the streams' memory for others. */
static void count_streams(struct streams *streams, int change) {
    streams->count += change;
    size_t share =
        streams->memory_bytes / SHARED_WINDOWS_PART / (streams->count > 2 ? streams->count : 2);
    streams->window_bytes = share < MAX_WINDOW_BYTES ? share : MAX_WINDOW_BYTES;
}

void dispatcher_subscribe(struct dispatcher *dispatcher, struct subscriber *subscriber) {
    TAILQ_INSERT_TAIL(&dispatcher->subscribers, subscriber, link);
}

void dispatcher_unsubscribe(struct dispatcher *dispatcher, struct subscriber *subscriber) {
    TAILQ_REMOVE(&dispatcher->subscribers, subscriber, link);
    if (!subscriber->is_stream) return;
    TAILQ_REMOVE(&dispatcher->streams.list, subscriber, stream_link);
    count_streams(&dispatcher->streams, -1);
}

enum status dispatcher_add_stream(struct dispatcher *dispatcher, struct subscriber *subscriber,
                                  struct error *error) {
    struct streams *streams = &dispatcher->streams;
    if (streams->count >= streams->max_count)
        return FAIL(error, ST_TOO_MANY_CONNECTIONS,
                    "all %d streams that this machine has memory for are open; retry shortly",
                    streams->max_count);
    subscriber->is_stream = true;
    TAILQ_INSERT_TAIL(&streams->list, subscriber, stream_link);
    count_streams(streams, 1);
    return ST_OK;
}

void dispatcher_fail_all(struct dispatcher *dispatcher, const struct error *failure) {
    for (struct subscriber *each, *next = TAILQ_FIRST(&dispatcher->subscribers); (each = next);) {
        next = TAILQ_NEXT(each, link);
        each->on_wake(each, failure);
    }
}

/* The timer may fire for a subscriber that has gone, or early, as the loop's clock is coarse. Most
 * requests end before their time, so this search is rare. */
static void on_timer(uv_timer_t *timer) {
    struct dispatcher *dispatcher = timer->data;
    uint64_t now_ns = clock_now_ns();
    dispatcher->timer_ns = 0;
    for (struct subscriber *each, *next = TAILQ_FIRST(&dispatcher->subscribers); (each = next);) {
        next = TAILQ_NEXT(each, link);
        if (each->wake_ns && each->wake_ns <= now_ns)
            each->on_wake(each, NULL);
        else
            dispatcher_wake_at(dispatcher, each, each->wake_ns);
    }
}

void dispatcher_wake_at(struct dispatcher *dispatcher, struct subscriber *subscriber,
                        uint64_t wake_ns) {
    subscriber->wake_ns = wake_ns;
    if (!wake_ns || (dispatcher->timer_ns && dispatcher->timer_ns <= wake_ns)) return;
    uint64_t now_ns = clock_now_ns();
    dispatcher->timer_ns = wake_ns;
    uv_timer_start(&dispatcher->timer, on_timer,
                   (wake_ns > now_ns ? wake_ns - now_ns : 0) / NS_PER_MS + 1, 0);
}

/* On whichever thread had the jobs last. */
static void on_jobs_done(struct job_queue jobs) {
    struct dispatcher *dispatcher = ((struct task *)jobs.first)->dispatcher;
    pthread_mutex_lock(&dispatcher->lock);
    for (struct job *job; (job = job_queue_pop(&jobs));) job_queue_push(&dispatcher->finished, job);
    pthread_mutex_unlock(&dispatcher->lock);
    uv_async_send(&dispatcher->wake);
}

/* A stream that submits goes to the end of the list, so this ends once the room is taken. */
static void offer_room(struct streams *streams) {
    struct subscriber *each, *next = TAILQ_FIRST(&streams->list);
    for (int left = streams->count; left && (each = next); left--) {
        if (streams->task_count >= streams->max_tasks) return;
        next = TAILQ_NEXT(each, stream_link);
        streams->some_wait = left > 1;
        each->on_wake(each, NULL);
    }
}

static void on_wake(uv_async_t *wake) {
    struct dispatcher *dispatcher = wake->data;
    pthread_mutex_lock(&dispatcher->lock);
    struct job_queue finished = dispatcher->finished;
    dispatcher->finished = (struct job_queue){0};
    pthread_mutex_unlock(&dispatcher->lock);
    dispatcher->before_results(dispatcher->context);
    for (struct task *task; (task = (struct task *)job_queue_pop(&finished));) {
        dispatcher->task_count--;
        dispatcher->streams.task_count -= task->is_streams;
        if (dispatcher->streams.some_wait) offer_room(&dispatcher->streams);
        task->on_done(task);
    }
    dispatcher->after_results(dispatcher->context);
}

static void on_round_ended(uv_idle_t *round_end) {
    uv_idle_stop(round_end);
    scheduler_flush(((struct dispatcher *)round_end->data)->scheduler);
}

enum status dispatcher_submit(struct dispatcher *dispatcher, struct subscriber *subscriber,
                              struct task *task, struct error *error) {
    struct streams *streams = &dispatcher->streams;
    if (subscriber->is_stream && streams->task_count >= streams->max_tasks) {
        streams->some_wait = true;
        return FAIL(error, ST_QUEUE_FULL, "streams fill their part of the queue");
    }
    task->dispatcher = dispatcher;
    task->is_streams = subscriber->is_stream;
    task->job.done = on_jobs_done;
    if (scheduler_submit(dispatcher->scheduler, &task->job) != ST_OK) {
        *error = task->job.error;
        return error->status;
    }
    uv_idle_start(&dispatcher->round_end, on_round_ended);
    watchdog_arm(dispatcher->watchdog);
    dispatcher->task_count++;
    dispatcher->submissions++;
    if (!subscriber->is_stream) return ST_OK;
    streams->task_count++;
    TAILQ_REMOVE(&streams->list, subscriber, stream_link);
    TAILQ_INSERT_TAIL(&streams->list, subscriber, stream_link);
    return ST_OK;
}

enum status dispatcher_open(struct dispatcher *dispatcher, const struct settings *settings,
                            size_t process_bytes, uv_loop_t *loop, struct error *error) {
    int failure = uv_async_init(loop, &dispatcher->wake, on_wake);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start: %s", uv_strerror(failure));
    uv_timer_init(loop, &dispatcher->timer);
    uv_idle_init(loop, &dispatcher->round_end);
    dispatcher->wake.data = dispatcher->timer.data = dispatcher->round_end.data = dispatcher;
    pthread_mutex_init(&dispatcher->lock, NULL);
    dispatcher->loop = loop;
    dispatcher->client_timeout_ms = (uint64_t)(settings->client_timeout_s * 1000);
    dispatcher->backlog.max_bytes = pool_usage(dispatcher->config->pool).limit_bytes / BACKLOG_PART;
    size_t affordable = process_bytes / STREAMS_PART / BYTES_PER_STREAM;
    dispatcher->streams = (struct streams){
        .max_count = affordable > MIN_STREAMS ? (int)affordable : MIN_STREAMS,
        /* The other half is for single requests, which cannot wait. */
        .max_tasks = settings->max_queue > 1 ? (int)settings->max_queue / 2 : 1,
        .memory_bytes = settings->max_memory ? (size_t)settings->max_memory : process_bytes,
        /* The other half is for the client to read the last lines. */
        .grace_ns = (uint64_t)(settings->drain_timeout_s * NS_PER_S / 2)};
    count_streams(&dispatcher->streams, 0);
    TAILQ_INIT(&dispatcher->subscribers);
    TAILQ_INIT(&dispatcher->streams.list);
    offloads_open(&dispatcher->offloads, loop);
    return ST_OK;
}

void dispatcher_close(struct dispatcher *dispatcher) {
    if (!dispatcher->loop) return;
    uv_close((uv_handle_t *)&dispatcher->wake, NULL);
    uv_close((uv_handle_t *)&dispatcher->timer, NULL);
    uv_close((uv_handle_t *)&dispatcher->round_end, NULL);
    pthread_mutex_destroy(&dispatcher->lock);
}
