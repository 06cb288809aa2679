#include "server/request/offload.h"

enum { MAX_RUNNING = 2 };

void offloads_open(struct offloads *all, uv_loop_t *loop) {
    *all = (struct offloads){loop};
    TAILQ_INIT(&all->waiting);
}

bool offload_withdraw(struct offload *offload) {
    if (!offload->waits) return false;
    offload->waits = false;
    TAILQ_REMOVE(&offload->all->waiting, offload, link);
    return true;
}

static void run(uv_work_t *work) {
    struct offload *offload = work->data;
    offload->run(offload->context);
}

static void start_next(struct offloads *all);

static void on_ran(uv_work_t *work, int cancelled) {
    (void)cancelled;
    struct offload *offload = work->data;
    offload->all->running--;
    start_next(offload->all);
    offload->on_done(offload->context);
}

static void start_next(struct offloads *all) {
    struct offload *offload = TAILQ_FIRST(&all->waiting);
    if (!offload || all->running == MAX_RUNNING) return;
    offload_withdraw(offload);
    all->running++;
    offload->work.data = offload;
    uv_queue_work(all->loop, &offload->work, run, on_ran);
}

void offload_submit(struct offloads *all, struct offload *offload) {
    offload->all = all;
    offload->waits = true;
    TAILQ_INSERT_TAIL(&all->waiting, offload, link);
    start_next(all);
}
