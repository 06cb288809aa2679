#include "server/request/stream/window.h"

#include "proto/core/text.h"
#include "runtime/os/clock.h"
#include "server/registry/model_ref.h"

#include <stdlib.h>

enum {
    RETRY_MS = 100,
    READER_WAIT_MS = 10000,
    MAX_SUPERSEDED = 1024, /* whose lines wait behind an item that runs */
};

static void release_nothing(struct allocator *allocator, void *memory) {
    (void)allocator;
    (void)memory;
}

/* A job only borrows its body, so that the item can run again. */
static struct allocator lender = {.release = release_nothing};

static struct streams *streams_of(const struct window *window) {
    return &window->connections->streams;
}

void item_destroy(struct item *item) {
    task_cancel(&item->task);
    job_dispose(&item->task.job);
    unpacked_file_free(&item->file);
    free(item);
}

bool window_awaits_memory(const struct window *window, size_t also_held_bytes,
                          uint64_t refused_ns) {
    const struct connections *connections = window->connections;
    struct pool_usage usage = pool_usage(connections->pool);
    return usage.live_bytes > usage.limit_bytes / 2 &&
           (connections->count > 1 || window->service->tasks.count > 0) &&
           window->held_bytes + also_held_bytes < usage.live_bytes / 2 &&
           clock_now_ns() - refused_ns < connections->timeout_ms * NS_PER_MS;
}

/* And might not, another time. */
static bool lacked_memory(const struct item *item) {
    return item->task.job.error.status == ST_OUT_OF_MEMORY;
}

static size_t neighbours_bytes(const struct window *window, const struct item *item) {
    return window->held_bytes - item->file.bytes.capacity + window->around.upload_bytes +
           window->around.outbox_bytes;
}

static bool would_make_room(const struct window *window, size_t bytes) {
    size_t shortfall = pool_usage(window->connections->pool).shortfall_bytes;
    return shortfall && shortfall <= bytes;
}

/* Not for long: a client that is still sending may never read. */
static bool awaits_reader(const struct window *window, const struct item *item) {
    return would_make_room(window, window->around.outbox_bytes) &&
           clock_now_ns() - item->refused_ns < READER_WAIT_MS * NS_PER_MS;
}

/* Those who held the memory may have left between the refusal and now. */
static bool has_more_room_now(const struct window *window, const struct item *item) {
    const struct connections *connections = window->connections;
    return pool_usage(connections->pool).live_bytes < item->live_bytes_at_start &&
           clock_now_ns() - item->refused_ns < connections->timeout_ms * NS_PER_MS;
}

static void explain_lack(const struct window *window, size_t neighbours, struct error *error) {
    char size[24];
    if (would_make_room(window, neighbours))
        error_set(error, ST_OUT_OF_MEMORY,
                  "this item ran out of memory while the stream's other files and results held %s; "
                  "send it alone, or raise --max-memory",
                  text_from_bytes(neighbours, size));
}

/* Only a second failure with none of its neighbours running shows that an item cannot fit. */
static bool should_run_again(struct window *window, struct item *item) {
    if (item->is_last_try) return false;
    /* A single request's file is freed once it is decoded, and that may be all that it lacks. */
    if (item->task.job.error.status == ST_ITEM_TOO_LARGE &&
        would_make_room(window, pool_most_charged(item->file.bytes.capacity))) {
        window->width = 1;
        item->is_last_try = true;
        return true;
    }
    if (!lacked_memory(item)) return false;
    window->width = item->has_company ? (window->width + 1) / 2 : 1;
    if (item->has_company) return true;
    bool is_first_refusal = !item->refused_ns;
    if (is_first_refusal) item->refused_ns = clock_now_ns();
    if (!is_first_refusal) item->retry_ns = clock_now_ns() + RETRY_MS * NS_PER_MS;
    return is_first_refusal || has_more_room_now(window, item) || awaits_reader(window, item) ||
           window_awaits_memory(window, 0, item->refused_ns);
}

static bool is_superseded(const struct item *item) {
    return item->state == ITEM_DONE && item->task.job.error.status == ST_SUPERSEDED;
}

/* For an item that is not running, and has its outcome. */
static void conclude(struct window *window, struct item *item) {
    item->state = ITEM_DONE;
    task_cancel(&item->task);
    window->superseded += is_superseded(item);
    window->held_bytes += parts_capacity(&item->task.job.reply) - item->file.bytes.capacity;
    buffer_free(&item->file.bytes);
}

static void settle(struct window *window, struct item *item) {
    struct job *job = &item->task.job;
    window->running--;
    attempt_explain_job(&item->attempt, window->connections, job, &job->error);
    if (should_run_again(window, item)) {
        item->state = ITEM_WAITING;
        return;
    }
    if (job->error.status == ST_OK && !item->is_last_try)
        forecast_learn(&window->forecast, item->file.bytes.size, parts_capacity(&job->reply));
    size_t neighbours = neighbours_bytes(window, item);
    conclude(window, item);
    if (lacked_memory(item)) explain_lack(window, neighbours, &job->error);
    if (window->width < tasks_to_keep_busy(window->service, window->model)) window->width++;
}

/* The scheduler keeps a running item, so another gives its line. NULL if there is no memory. */
static struct item *replace_running(struct window *window, struct item *item) {
    struct item *fallback = calloc(1, sizeof *fallback);
    if (!fallback) return NULL;
    fallback->file.name = item->file.name;
    item->file.name = NULL;
    STAILQ_INSERT_AFTER(&window->items, item, fallback, link);
    STAILQ_REMOVE(&window->items, item, item, link);
    item->window = NULL;
    window->running--;
    window->held_bytes -= item->file.bytes.capacity;
    return fallback;
}

static void on_overtaken(struct task *task, const struct error *cause) {
    struct item *item = (struct item *)task;
    struct window *window = item->window;
    bool is_own = cause->status == ST_DEADLINE_EXCEEDED;
    if (is_own && item->state == ITEM_RUNNING) item = replace_running(window, item);
    if (!item) {
        (void)FAIL_MEMORY(&window->verdict);
    } else if (is_own) {
        item->task.job.error = *cause;
        conclude(window, item);
    } else {
        window->verdict = *cause;
    }
    window->on_change(window->context);
}

/* When streams contend for their share of the queue, the one that was just served asks last. */
static void on_finished(struct task *task) {
    struct item *item = (struct item *)task;
    struct streams *all = item->all;
    struct window *window = item->window;
    all->running--;
    if (window) {
        settle(window, item);
        TAILQ_REMOVE(&all->windows, window, link);
        TAILQ_INSERT_TAIL(&all->windows, window, link);
    } else {
        item_destroy(item);
    }
    if (all->some_wait) {
        all->some_wait = false;
        for (struct window *next = TAILQ_FIRST(&all->windows); (window = next);) {
            next = TAILQ_NEXT(window, link);
            window->on_change(window->context);
        }
    } else if (window) {
        window->on_change(window->context);
    }
}

static bool submit(struct window *window, struct item *item) {
    struct streams *all = streams_of(window);
    struct job *job = &item->task.job;
    if (all->running >= all->max_running) {
        all->some_wait = true;
        return false;
    }
    job_dispose(job);
    job_init(job, window->model);
    job->options = window->options;
    job->body = item->file.bytes;
    if (!item->is_last_try) job->body.allocator = &lender;
    item->live_bytes_at_start = pool_usage(window->connections->pool).live_bytes;
    item->attempt = attempt_begin(window->connections, item->file.bytes.capacity, true);
    if (task_submit(&item->task, window->connection) != ST_OK) {
        job->body = (struct buffer){0};
        return false;
    }
    if (item->is_last_try) window->held_bytes -= buffer_take(&item->file.bytes).capacity;
    item->state = ITEM_RUNNING;
    item->has_company = false;
    all->running++;
    window->running++;
    return true;
}

/* Two items whose results could be of any size may run together. */
static size_t result_bytes(const struct window *window, const struct item *item) {
    if (item->state == ITEM_DONE) return parts_capacity(&item->task.job.reply);
    return forecast_reply_bytes(&window->forecast, item->file.bytes.size,
                                streams_of(window)->window_bytes / 2);
}

/* The scheduler can replace only the items that it has. */
static void supersede_waiting(struct window *window) {
    struct item *item;
    STAILQ_FOREACH(item, &window->items, link) {
        if (item->state != ITEM_WAITING || !STAILQ_NEXT(item, link)) continue;
        error_set(&item->task.job.error, ST_SUPERSEDED,
                  "a newer file of this stream took its place, as latest asks; there is no need to "
                  "send it again");
        conclude(window, item);
    }
}

/* Finished items count against the width, so that a client who reads nothing stops the work. The
 * first item may be of any size, once the outbox is ready for it. */
void window_submit(struct window *window, struct surroundings around) {
    size_t bytes = around.outbox_bytes;
    int place = 0;
    struct item *item;
    window->around = around;
    if (*window->options.latest) supersede_waiting(window);
    STAILQ_FOREACH(item, &window->items, link) {
        if (is_superseded(item)) continue;
        bytes += result_bytes(window, item);
        if (item->state == ITEM_WAITING) {
            bool fits = place < window->width && bytes <= streams_of(window)->window_bytes;
            if ((!fits && (place || around.outbox_is_full)) || window->running >= window->width ||
                (item->retry_ns && clock_now_ns() < item->retry_ns) || !submit(window, item))
                break;
        }
        place++;
    }
    if (window->running < 2) return;
    STAILQ_FOREACH(item, &window->items, link) item->has_company = true;
}

enum status window_add(struct window *window, struct unpacked_file *file, struct error *error) {
    struct item *item = calloc(1, sizeof *item);
    if (!item) {
        unpacked_file_free(file);
        return FAIL_MEMORY(error);
    }
    item->task.service = window->service;
    item->task.finished = on_finished;
    item->task.overtaken = on_overtaken;
    item->task.job.options.timeout_ms = window->options.timeout_ms;
    item->task.job.error = file->error;
    item->file = *file;
    item->window = window;
    item->all = streams_of(window);
    item->state = file->error.status == ST_OK ? ITEM_WAITING : ITEM_DONE;
    if (item->state == ITEM_WAITING)
        task_await(&item->task, clock_now_ns(), window->options.timeout_ms);
    STAILQ_INSERT_TAIL(&window->items, item, link);
    window->count++;
    window->held_bytes += file->bytes.capacity;
    /* At once, or a backlog of frames would pass only one window's worth at each tick. */
    if (*window->options.latest) supersede_waiting(window);
    return ST_OK;
}

struct item *window_pop(struct window *window) {
    struct item *item = STAILQ_FIRST(&window->items);
    if (!item || item->state != ITEM_DONE) return NULL;
    STAILQ_REMOVE_HEAD(&window->items, link);
    window->count--;
    window->superseded -= is_superseded(item);
    window->held_bytes -= parts_capacity(&item->task.job.reply);
    return item;
}

/* As many wait as may run, so that a batch that ends is replaced at once. Under `latest` there is
 * room for one more, which replaces the one that waits. */
static int most_items(const struct window *window) {
    return 2 * window->width + (*window->options.latest ? 1 : 0);
}

enum status window_check(const struct window *window, struct error *error) {
    if (window->verdict.status != ST_OK) *error = window->verdict;
    return window->verdict.status;
}

bool window_has_room(const struct window *window) {
    return window->count - window->superseded < most_items(window) &&
           window->superseded < MAX_SUPERSEDED &&
           window->held_bytes < streams_of(window)->window_bytes;
}

bool window_is_empty(const struct window *window) {
    return !window->count;
}

size_t window_held_bytes(const struct window *window) {
    return window->held_bytes;
}

size_t windows_held_bytes(const struct streams *all) {
    size_t bytes = 0;
    const struct window *window;
    TAILQ_FOREACH(window, &all->windows, link)
    bytes += window->held_bytes + window->around.upload_bytes + window->around.outbox_bytes;
    return bytes;
}

void window_init(struct window *window, struct service *service, struct connection *connection,
                 const struct job *pattern, void (*on_change)(void *context), void *context) {
    struct connections *connections = connection_group(connection);
    *window = (struct window){.service = service,
                              .connection = connection,
                              .connections = connections,
                              .model = pattern->model,
                              .options = pattern->options,
                              .on_change = on_change,
                              .context = context,
                              .width = atomic_load(&pattern->model->verified.max_batch)};
    model_hold(&service->registry, window->model);
    STAILQ_INIT(&window->items);
    streams_count(&connections->streams, 1);
    TAILQ_INSERT_TAIL(&connections->streams.windows, window, link);
}

void window_clear(struct window *window) {
    for (struct item *item; (item = STAILQ_FIRST(&window->items));) {
        STAILQ_REMOVE_HEAD(&window->items, link);
        item->window = NULL;
        if (item->state == ITEM_RUNNING)
            task_cancel(&item->task);
        else
            item_destroy(item);
    }
    window->count = window->running = window->superseded = 0;
    window->held_bytes = 0;
}

void window_dispose(struct window *window) {
    window_clear(window);
    TAILQ_REMOVE(&streams_of(window)->windows, window, link);
    streams_count(streams_of(window), -1);
    model_release(&window->service->registry, window->model);
}
