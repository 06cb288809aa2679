#include "runtime/device/event_waiter.h"

#include "runtime/os/thread.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

struct event_waiter {
    struct device *device;
    void (*arrived)(void *context);
    void *context;
    pthread_t thread;
    sem_t due; /* posted for each addition, and to stop */
    atomic_bool stopping;
    uint64_t added;
    struct device_event *events[MAX_IN_FLIGHT];
    bool recorded[MAX_IN_FLIGHT];
};

/* Errors are left to the worker, which meets the same ones when it collects the batch. */
static void *run_waiter(void *argument) {
    struct event_waiter *waiter = argument;
    struct device *device = waiter->device;
    struct error ignored;
    pthread_setname_np(pthread_self(), "saccade-watch");
    device->enter(device, &ignored);
    for (int next = 0;; next = (next + 1) % MAX_IN_FLIGHT) {
        semaphore_wait(&waiter->due);
        if (atomic_load(&waiter->stopping)) return NULL;
        if (waiter->recorded[next]) device->event_wait(device, waiter->events[next], &ignored);
        waiter->arrived(waiter->context);
    }
}

static void destroy(struct event_waiter *waiter) {
    for (int i = 0; i < MAX_IN_FLIGHT; i++)
        waiter->device->event_destroy(waiter->device, waiter->events[i]);
    sem_destroy(&waiter->due);
    free(waiter);
}

static enum status take_resources(struct event_waiter *waiter, struct error *error) {
    for (int i = 0; i < MAX_IN_FLIGHT; i++)
        TRY(waiter->device->event_create(waiter->device, EVENT_FOR_THREAD, &waiter->events[i],
                                         error));
    return thread_start(&waiter->thread, run_waiter, waiter, error);
}

enum status event_waiter_start(struct device *device, void (*arrived)(void *context), void *context,
                               struct event_waiter **started, struct error *error) {
    struct event_waiter *waiter = malloc(sizeof *waiter);
    if (!waiter) return FAIL_MEMORY(error);
    *waiter = (struct event_waiter){.device = device, .arrived = arrived, .context = context};
    sem_init(&waiter->due, 0, 0);
    enum status status = take_resources(waiter, error);
    if (status == ST_OK)
        *started = waiter;
    else
        destroy(waiter);
    return status;
}

void event_waiter_add(struct event_waiter *waiter) {
    struct device *device = waiter->device;
    struct error ignored;
    uint64_t next = waiter->added++ % MAX_IN_FLIGHT;
    waiter->recorded[next] =
        device->event_record(device, waiter->events[next], STREAM_OUT, &ignored) == ST_OK;
    sem_post(&waiter->due);
}

void event_waiter_stop(struct event_waiter *waiter) {
    if (!waiter) return;
    atomic_store(&waiter->stopping, true);
    sem_post(&waiter->due);
    pthread_join(waiter->thread, NULL);
    destroy(waiter);
}
