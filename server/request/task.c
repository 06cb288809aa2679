#include "server/request/task.h"

#include "runtime/device/event_waiter.h"
#include "runtime/os/clock.h"
#include "server/http/connection.h"
#include "server/monitoring/metrics.h"
#include "server/registry/model_ref.h"
#include "server/service.h"

static void on_jobs_done(struct job_queue jobs) {
    struct tasks *tasks = &((struct task *)jobs.first)->service->tasks;
    pthread_mutex_lock(&tasks->lock);
    for (struct job *job; (job = job_queue_pop(&jobs));) job_queue_push(&tasks->finished, job);
    pthread_mutex_unlock(&tasks->lock);
    uv_async_send(&tasks->wake);
}

static void finish(struct task *task) {
    struct service *service = task->service;
    struct model *model = task->job.model;
    service->tasks.count--;
    task->is_submitted = false;
    metrics_count_item(service->metrics, &task->job, task->tally);
    task->finished(task);
    model_release(&service->registry, model);
}

static void on_wake(uv_async_t *wake) {
    struct service *service = wake->data;
    pthread_mutex_lock(&service->tasks.lock);
    struct job_queue finished = service->tasks.finished;
    service->tasks.finished = (struct job_queue){0};
    pthread_mutex_unlock(&service->tasks.lock);
    /* Before any reply, so that a client who sees a GPU's failure also finds the server unready. */
    service_poll_gpu_loss(service);
    for (struct task *task; (task = (struct task *)job_queue_pop(&finished));) finish(task);
    service->on_progress(service->context);
}

static struct task_list *list_of(const struct task *task) {
    struct tasks *tasks = &task->service->tasks;
    return task->deadline_ns ? &tasks->timed : &tasks->untimed;
}

void task_cancel(struct task *task) {
    if (task->is_awaited) TAILQ_REMOVE(list_of(task), task, link);
    task->is_awaited = false;
    if (task->is_submitted) scheduler_cancel(task->service->scheduler, &task->job);
}

static void overtake(struct task *task, const struct error *cause) {
    task_cancel(task);
    task->overtaken(task, cause);
}

static void on_deadline(uv_timer_t *timer);

/* The timer may fire for a task that has gone, or early, as the loop's clock is coarse. */
static void set_timer(struct tasks *tasks) {
    const struct task *first = TAILQ_FIRST(&tasks->timed);
    if (!first) return;
    uint64_t now_ns = clock_now_ns();
    uint64_t left_ns = first->deadline_ns > now_ns ? first->deadline_ns - now_ns : 0;
    uv_timer_start(&tasks->timer, on_deadline, left_ns / NS_PER_MS + 1, 0);
}

static void on_deadline(uv_timer_t *timer) {
    struct tasks *tasks = timer->data;
    uint64_t now_ns = clock_now_ns();
    for (struct task *task; (task = TAILQ_FIRST(&tasks->timed)) && task->deadline_ns <= now_ns;) {
        struct error error;
        job_explain_deadline(&task->job, &error);
        overtake(task, &error);
    }
    set_timer(tasks);
}

/* Most clients of a daemon use one timeout, so the search from the end is short. */
void task_await(struct task *task, uint64_t began_ns, uint64_t timeout_ms) {
    task->deadline_ns = timeout_ms ? began_ns + timeout_ms * NS_PER_MS : 0;
    task->is_awaited = true;
    struct task_list *list = list_of(task);
    struct task *earlier = TAILQ_LAST(list, task_list);
    while (earlier && earlier->deadline_ns > task->deadline_ns)
        earlier = TAILQ_PREV(earlier, task_list, link);
    if (earlier) {
        TAILQ_INSERT_AFTER(list, earlier, task, link);
        return;
    }
    TAILQ_INSERT_HEAD(list, task, link);
    if (timeout_ms) set_timer(&task->service->tasks);
}

static void on_round_ended(uv_idle_t *round_end) {
    uv_idle_stop(round_end);
    scheduler_flush(((struct service *)round_end->data)->scheduler);
}

enum status tasks_open(struct service *service, uv_loop_t *loop, struct error *error) {
    int failure = uv_async_init(loop, &service->tasks.wake, on_wake);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start: %s", uv_strerror(failure));
    service->tasks.wake.data = service;
    uv_timer_init(loop, &service->tasks.timer);
    service->tasks.timer.data = &service->tasks;
    uv_idle_init(loop, &service->tasks.round_end);
    service->tasks.round_end.data = service;
    TAILQ_INIT(&service->tasks.timed);
    TAILQ_INIT(&service->tasks.untimed);
    pthread_mutex_init(&service->tasks.lock, NULL);
    return ST_OK;
}

void tasks_close(struct service *service) {
    if (!service->tasks.wake.data) return;
    uv_close((uv_handle_t *)&service->tasks.wake, NULL);
    uv_close((uv_handle_t *)&service->tasks.timer, NULL);
    uv_close((uv_handle_t *)&service->tasks.round_end, NULL);
    pthread_mutex_destroy(&service->tasks.lock);
}

void tasks_give_up(struct service *service, const struct error *cause) {
    struct tasks *tasks = &service->tasks;
    for (struct task *task;
         (task = TAILQ_FIRST(&tasks->timed)) || (task = TAILQ_FIRST(&tasks->untimed));)
        overtake(task, cause);
}

enum status task_submit(struct task *task, const struct connection *connection) {
    struct service *service = task->service;
    task->job.sender = connection_id(connection);
    task->job.done = on_jobs_done;
    task->job.deadline_ns = task->deadline_ns;
    TRY(scheduler_submit(service->scheduler, &task->job));
    uv_idle_start(&service->tasks.round_end, on_round_ended);
    model_hold(&service->registry, task->job.model);
    service->tasks.count++;
    service->tasks.submissions++;
    task->is_submitted = true;
    return ST_OK;
}

/* One batch forms behind those that each device runs, and each codec thread has an item coming and
 * one going. */
int tasks_to_keep_busy(const struct service *service, const struct model *model) {
    int threads = service->config.threads;
    int codecs = threads < MAX_CODEC_THREADS ? threads : MAX_CODEC_THREADS;
    int batches = (model_is_on_gpu(model) ? MAX_IN_FLIGHT : 1) + 1;
    return __builtin_popcountll(model->placed.devices) * batches *
               atomic_load(&model->verified.max_batch) +
           2 * codecs;
}
