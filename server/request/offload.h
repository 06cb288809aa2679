/* Long pieces of work for a request, such as reading a tensor's JSON, done on libuv's pool. They
 * take only half of its threads, since uploads and spill files need it too. Loop thread only. */
#ifndef SACCADE_SERVER_REQUEST_OFFLOAD_H
#define SACCADE_SERVER_REQUEST_OFFLOAD_H

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

/* The owner sets the first part. */
struct offload {
    void (*run)(void *context);     /* on another thread */
    void (*on_done)(void *context); /* never from inside a call to this module */
    void *context;

    struct offloads *all;
    uv_work_t work;
    bool waits;
    TAILQ_ENTRY(offload) link;
};

/* No more wait than there are connections. */
struct offloads {
    uv_loop_t *loop;
    TAILQ_HEAD(, offload) waiting;
    int running;
};

void offloads_open(struct offloads *all, uv_loop_t *loop);

/* First come, first served. The offload must not move until it is done. */
void offload_submit(struct offloads *all, struct offload *offload);
/* True if it was still waiting, and so will never run or be done. */
bool offload_withdraw(struct offload *offload);

#endif
