/* What all inference requests share: the way into the scheduler and back to the loop, one timer,
 * and the limits on streams and on memory that waits. Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_REQUEST_DISPATCHER_H
#define SACCADE_SERVER_REQUEST_DISPATCHER_H

#include "server/monitoring/metrics.h"
#include "server/monitoring/watchdog.h"
#include "server/request/backlog.h"
#include "server/request/offload.h"
#include "server/request/stream/spill.h"

/* An inference request, as the dispatcher knows it. The owner sets the first member and zeroes the
 * rest. */
struct subscriber {
    /* With a failure, the client must be answered now. It may remove no other subscriber. */
    void (*on_wake)(struct subscriber *subscriber, const struct error *failure);

    uint64_t wake_ns; /* 0 for never */
    bool is_stream;
    TAILQ_ENTRY(subscriber) link, stream_link;
};

/* A job whose end is reported on the loop thread. The owner sets the first part. */
struct task {
    struct job job; /* first, so that it converts to the task */
    void (*on_done)(struct task *task);

    struct dispatcher *dispatcher;
    bool is_streams;
};

/* The owner sets the first part and zeroes the rest. Requests may read all of it. */
struct dispatcher {
    const struct scheduler_config *config;
    struct scheduler *scheduler; /* before the first request */
    struct registry *registry;
    struct watchdog *watchdog;
    struct metrics *metrics;
    /* Before and after each round of tasks' ends. The second may close the dispatcher. */
    void (*before_results)(void *context), (*after_results)(void *context);
    void *context;
    struct spill_space spill; /* before the first stream */

    uv_loop_t *loop;
    uint64_t client_timeout_ms;
    struct backlog backlog;
    struct offloads offloads;

    int task_count;       /* submitted and not yet done */
    uint64_t submissions; /* since the start */
    TAILQ_HEAD(, subscriber) subscribers;

    struct streams {
        int count, max_count;
        int task_count, max_tasks;
        size_t memory_bytes;
        size_t window_bytes; /* of files, and of results, for each; less when there are many */
        uint64_t grace_ns;   /* how long one may go on once the server is draining */
        uint64_t drain_began_ns;
        bool some_wait;                /* for task_count to fall */
        TAILQ_HEAD(, subscriber) list; /* the one that submitted longest ago is first */
    } streams;

    uv_timer_t timer;
    uint64_t timer_ns;
    uv_idle_t round_end; /* after the sockets that were ready together, and before any sleep */
    uv_async_t wake;
    pthread_mutex_t lock;
    struct job_queue finished; /* left by other threads */
};

/* process_bytes is the memory that the process may use. */
enum status dispatcher_open(struct dispatcher *dispatcher, const struct settings *settings,
                            size_t process_bytes, uv_loop_t *loop, struct error *error);
/* Once no task is left and the scheduler has stopped. Safe if it was never opened. */
void dispatcher_close(struct dispatcher *dispatcher);

void dispatcher_subscribe(struct dispatcher *dispatcher, struct subscriber *subscriber);
void dispatcher_unsubscribe(struct dispatcher *dispatcher, struct subscriber *subscriber);
/* Counts the subscriber among the streams. Fails with ST_TOO_MANY_CONNECTIONS. */
enum status dispatcher_add_stream(struct dispatcher *dispatcher, struct subscriber *subscriber,
                                  struct error *error);

/* Replaces the time at which the subscriber is woken, by clock_now_ns. */
void dispatcher_wake_at(struct dispatcher *dispatcher, struct subscriber *subscriber,
                        uint64_t wake_ns);

/* For when a model hangs: every subscriber is woken with this failure. */
void dispatcher_fail_all(struct dispatcher *dispatcher, const struct error *failure);

/* ST_OK: task->on_done is called once, later. ST_QUEUE_FULL: it never will be. A stream that has
 * met the streams' part of the queue is woken when there is room. */
enum status dispatcher_submit(struct dispatcher *dispatcher, struct subscriber *subscriber,
                              struct task *task, struct error *error);

#endif
