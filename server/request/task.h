/* Jobs whose ends are reported on the loop thread, and the deadlines of the clients that wait for
 * them. Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_REQUEST_TASK_H
#define SACCADE_SERVER_REQUEST_TASK_H

#include "model/job.h"

#include <pthread.h>
#include <sys/queue.h>
#include <uv.h>

struct connection;
struct service;

/* The owner sets the first part and zeroes the rest. */
struct task {
    struct job job; /* first, so that it converts to the task */
    struct service *service;
    void (*finished)(struct task *task);
    /* The client must be answered now: its deadline has passed, or tasks_give_up was called. The
     * task has been cancelled. If it is submitted, its job is still the scheduler's. */
    void (*overtaken)(struct task *task, const struct error *cause);
    /* NULL if it is a whole request. Otherwise the request's tasks share one, and their owner calls
     * metrics_count_request. */
    struct tally *tally;
    uint64_t deadline_ns; /* set by task_await, or by an owner that awaits another in its place */

    bool is_submitted, is_awaited;
    TAILQ_ENTRY(task) link;
};

TAILQ_HEAD(task_list, task);

/* All of a service's tasks. */
struct tasks {
    int count;            /* submitted and not yet finished */
    uint64_t submissions; /* since the start */

    struct task_list timed, untimed; /* those that are awaited; the nearest deadline is first */
    uv_timer_t timer;
    uv_idle_t round_end; /* after the sockets that were ready together, and before any sleep */
    uv_async_t wake;
    pthread_mutex_t lock;
    struct job_queue finished; /* left by other threads */
};

enum status tasks_open(struct service *service, uv_loop_t *loop, struct error *error);
/* Once none is left and the scheduler has stopped. Safe if they were never opened. */
void tasks_close(struct service *service);

/* For when a model hangs: every client that waits for a task is answered now, with this error. The
 * tasks are cancelled, and count until the scheduler gives them back. */
void tasks_give_up(struct service *service, const struct error *cause);

/* A client waits for it from now until task_cancel or task->overtaken, submitted or not.
 * The timeout counts from began_ns; 0 is none. */
void task_await(struct task *task, uint64_t began_ns, uint64_t timeout_ms);

/* No client waits for it any more. If it is submitted, what is left of its work is skipped, and
 * task->finished still follows. Due before an awaited task is freed, and safe on any other. */
void task_cancel(struct task *task);

/* ST_OK: task->finished is called once, later, and the task holds its model until then. Otherwise
 * task->job.error says why it never will be. */
enum status task_submit(struct task *task, const struct connection *connection);

/* How many items one client must have submitted to keep the model's devices and the codec threads
 * busy. Any more would only lengthen other clients' wait. */
int tasks_to_keep_busy(const struct service *service, const struct model *model);

#endif
