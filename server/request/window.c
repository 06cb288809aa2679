#include "server/request/window.h"

#include "runtime/device/event_waiter.h"
#include "runtime/os/clock.h"

#include <stdlib.h>

enum {
    MIN_BATCH_WIDTH = 64,
    MAX_SUPERSEDED = 1024, /* whose lines wait behind an item that runs */
};

static bool is_stream(const struct window *window) {
    return window->subscriber.is_stream;
}

/* How many items may be submitted at once. A stream gets enough to keep the devices and the codec
 * threads busy, since more would only lengthen other clients' wait: one batch forms behind those
 * that each device runs, and each codec thread has an item coming and one going. A batch request
 * has all of its items at hand, and gets more unless that would crowd the queue. */
static int width_of(const struct window *window) {
    const struct model *model = window->model;
    int threads = window->dispatcher->config->threads;
    int batches = (model_is_on_gpu(model) ? MAX_IN_FLIGHT : 1) + 1;
    int width = __builtin_popcountll(model->placed.devices) * batches *
                    atomic_load(&model->verified.max_batch) +
                2 * (threads < MAX_CODEC_THREADS ? threads : MAX_CODEC_THREADS);
    if (is_stream(window)) return width;
    if (width > window->dispatcher->streams.max_tasks)
        width = window->dispatcher->streams.max_tasks;
    return width > MIN_BATCH_WIDTH ? width : MIN_BATCH_WIDTH;
}

static bool is_superseded(const struct item *item) {
    return item->file.error.status == ST_SUPERSEDED;
}

static size_t reply_bytes(const struct item *item) {
    return item->file.error.status == ST_OK ? parts_capacity(&item->task.job.reply) : 0;
}

/* Once neither the scheduler nor another try can need it. */
static void free_file(struct item *item) {
    item->window->held_bytes -= item->file.bytes.capacity;
    buffer_free(&item->file.bytes);
}

static void conclude(struct item *item, const struct error *outcome) {
    struct window *window = item->window;
    item->state = ITEM_DONE;
    if (outcome->status != ST_OK) item->file.error = *outcome;
    window->superseded += is_superseded(item);
    window->held_bytes += reply_bytes(item);
    if (item->is_submitted)
        scheduler_cancel(window->dispatcher->scheduler, &item->task.job);
    else
        free_file(item);
}

void item_drop(struct item *item) {
    item->is_dropped = true;
    if (item->is_submitted) return;
    job_dispose(&item->task.job);
    unpacked_file_free(&item->file);
    free(item);
}

static void count_job(const struct item *item) {
    metrics_count_item(item->window->dispatcher->metrics, &item->task.job, item->window->tally);
}

static void on_job_done(struct task *task) {
    struct item *item = (struct item *)task;
    struct window *window = item->window;
    struct job *job = &task->job;
    item->is_submitted = false;
    window->submitted--;
    if (item->state == ITEM_DONE) {
        count_job(item);
        job_dispose(job);
        free_file(item);
        if (item->is_dropped) item_drop(item);
    } else if (job->error.status == ST_OUT_OF_MEMORY) {
        item->state = ITEM_REFUSED;
        tries_fail(&item->tries, window->dispatcher, job);
    } else {
        count_job(item);
        if (job->error.status == ST_OK && item->file.bytes.size)
            forecast_learn(&window->forecast, item->file.bytes.size, parts_capacity(&job->reply));
        conclude(item, &job->error);
    }
    window->subscriber.on_wake(&window->subscriber, NULL);
}

/* A source that is no stream's has reserved for the items too. */
size_t window_held_bytes(const struct window *window) {
    return window->source_bytes + (is_stream(window) ? window->held_bytes + window->sink_bytes : 0);
}

static struct holdings holdings_of(const struct item *item) {
    const struct window *window = item->window;
    return (struct holdings){is_stream(window), item->file.bytes.capacity,
                             window_held_bytes(window), window->sink_bytes};
}

static enum status submit(struct item *item, struct error *error) {
    struct window *window = item->window;
    struct job *job = &item->task.job;
    bool gives_file = item->tries.mode == RUN_LAST_TRY;
    job_init(job, window->model);
    job->options = window->options;
    job->sender = window->sender;
    job->deadline_ns = is_stream(window) ? item->deadline_ns : window->deadline_ns;
    job->is_exclusive = item->tries.mode != RUN_SHARED;
    job->body = gives_file ? item->file.bytes : buffer_borrow(&item->file.bytes);
    job->frame = item->file.frame;
    job->given = item->given;
    if (window->fill) window->fill(window, item->index, job);
    tries_begin(&item->tries, window->dispatcher, holdings_of(item));
    if (dispatcher_submit(window->dispatcher, &window->subscriber, &item->task, error) != ST_OK) {
        job->body = (struct buffer){0};
        job_dispose(job);
        return error->status;
    }
    if (gives_file) window->held_bytes -= buffer_take(&item->file.bytes).capacity;
    item->state = ITEM_RUNNING;
    item->is_submitted = true;
    window->submitted++;
    return ST_OK;
}

static void review_refusal(struct item *item) {
    struct job *job = &item->task.job;
    enum remedy remedy =
        tries_review(&item->tries, item->window->dispatcher, holdings_of(item), job);
    if (remedy == REMEDY_RUN) item->state = ITEM_WAITING;
    if (remedy != REMEDY_NONE) return;
    count_job(item);
    conclude(item, &job->error);
}

/* Two items whose results could be of any size may run together. */
static size_t expected_bytes(const struct item *item) {
    const struct window *window = item->window;
    if (item->state == ITEM_DONE) return reply_bytes(item);
    return forecast_reply_bytes(&window->forecast, item->file.bytes.size,
                                window->dispatcher->streams.window_bytes / 2);
}

/* A stream's items are in the order of their deadlines. */
static void expire(struct window *window) {
    uint64_t now_ns = clock_now_ns();
    struct error late;
    for (struct item *item = TAILQ_FIRST(&window->items); item && item->deadline_ns <= now_ns;
         item = TAILQ_NEXT(item, link)) {
        if (item->state == ITEM_DONE) continue;
        job_explain_deadline(&window->options, &late);
        conclude(item, &late);
    }
}

uint64_t window_next_deadline_ns(const struct window *window) {
    const struct item *item = window->options.timeout_ms ? TAILQ_FIRST(&window->items) : NULL;
    while (item && item->state == ITEM_DONE) item = TAILQ_NEXT(item, link);
    return item ? item->deadline_ns : 0;
}

/* Finished items count against the width, so that a client who reads nothing stops the work. The
 * first item may be of any size, once the sink is ready for it. */
enum status window_advance(struct window *window, struct error *error) {
    if (is_stream(window) && window->options.timeout_ms) expire(window);
    int width = width_of(window), ahead = 0;
    size_t bytes = window->sink_bytes;
    for (struct item *item = TAILQ_FIRST(&window->items); item; item = TAILQ_NEXT(item, link)) {
        if (item->state == ITEM_REFUSED) review_refusal(item);
        if (item->state == ITEM_REFUSED) break;
        if (is_superseded(item)) continue;
        bytes += is_stream(window) ? expected_bytes(item) : 0;
        bool is_first = !ahead++;
        if (item->state != ITEM_WAITING) continue;
        bool fits = ahead <= width && bytes <= window->dispatcher->streams.window_bytes;
        if (!fits && (!is_first || window->is_sink_full)) break;
        struct error refusal;
        if (submit(item, &refusal) == ST_OK) continue;
        /* An item of its own that ends will make room. */
        if (is_stream(window) || !is_first) break;
        *error = refusal;
        return error->status;
    }
    return ST_OK;
}

void window_explain_superseded(struct error *error) {
    error_set(error, ST_SUPERSEDED,
              "a newer file of this stream took its place, as latest asks; there is no need to "
              "send it again");
}

/* The scheduler can replace only the items that it has. */
static void supersede_waiting(struct window *window) {
    struct error replaced;
    for (struct item *item = TAILQ_FIRST(&window->items); item; item = TAILQ_NEXT(item, link)) {
        if (item->state != ITEM_WAITING && item->state != ITEM_REFUSED) continue;
        window_explain_superseded(&replaced);
        conclude(item, &replaced);
    }
}

enum status window_add(struct window *window, struct unpacked_file *file, struct error *error) {
    struct item *item = calloc(1, sizeof *item);
    if (!item) {
        unpacked_file_free(file);
        return FAIL_MEMORY(error);
    }
    if (*window->options.latest) supersede_waiting(window);
    item->task.on_done = on_job_done;
    item->file = *file;
    item->index = window->added++;
    item->window = window;
    if (is_stream(window) && window->options.timeout_ms)
        item->deadline_ns = clock_now_ns() + window->options.timeout_ms * NS_PER_MS;
    TAILQ_INSERT_TAIL(&window->items, item, link);
    window->count++;
    window->held_bytes += file->bytes.capacity;
    if (file->error.status != ST_OK) conclude(item, &file->error);
    return ST_OK;
}

static struct item *take_out(struct window *window, struct item *item) {
    TAILQ_REMOVE(&window->items, item, link);
    window->count--;
    window->superseded -= is_superseded(item);
    window->held_bytes -= reply_bytes(item);
    return item;
}

struct item *window_pop(struct window *window) {
    struct item *item = TAILQ_FIRST(&window->items);
    return item && item->state == ITEM_DONE ? take_out(window, item) : NULL;
}

/* As many wait as may run, so that a batch that ends is replaced at once. Under `latest` there is
 * room for one more, which replaces the one that waits. */
bool window_has_room(const struct window *window) {
    int most = 2 * width_of(window) + (*window->options.latest ? 1 : 0);
    return window->count - window->superseded < most && window->superseded < MAX_SUPERSEDED &&
           (!is_stream(window) || !window->count ||
            window->held_bytes < window->dispatcher->streams.window_bytes);
}

bool window_has_unsubmitted(const struct window *window) {
    return window->count && TAILQ_LAST(&window->items, items)->state == ITEM_WAITING;
}

void window_open(struct window *window) {
    TAILQ_INIT(&window->items);
    dispatcher_subscribe(window->dispatcher, &window->subscriber);
}

void window_clear(struct window *window) {
    static const struct error cancelled = {ST_CANCELLED};
    for (struct item *item = TAILQ_FIRST(&window->items), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        if (item->state != ITEM_DONE) conclude(item, &cancelled);
        item_drop(take_out(window, item));
    }
}
