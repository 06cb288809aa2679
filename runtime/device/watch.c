#include "runtime/device/watch.h"

#include "runtime/os/thread.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

struct watch {
    struct device *device;
    void (*arrived)(void *context);
    void *context;
    pthread_t thread;
    sem_t due; /* posted for each addition, and to stop */
    atomic_bool stopping;
    uint64_t added;
    struct device_event *events[MAX_FLIGHTS];
    bool recorded[MAX_FLIGHTS];
};

/* Errors are left to the worker, which meets the same ones when it collects the batch. */
static void *run_watch(void *argument) {
    struct watch *watch = argument;
    struct device *device = watch->device;
    struct error ignored;
    pthread_setname_np(pthread_self(), "saccade-watch");
    device->enter(device, &ignored);
    for (int next = 0;; next = (next + 1) % MAX_FLIGHTS) {
        semaphore_wait(&watch->due);
        if (atomic_load(&watch->stopping)) return NULL;
        if (watch->recorded[next]) device->event_wait(device, watch->events[next], &ignored);
        watch->arrived(watch->context);
    }
}

static void destroy(struct watch *watch) {
    for (int i = 0; i < MAX_FLIGHTS; i++)
        watch->device->event_destroy(watch->device, watch->events[i]);
    sem_destroy(&watch->due);
    free(watch);
}

static enum status take_resources(struct watch *watch, struct error *error) {
    for (int i = 0; i < MAX_FLIGHTS; i++)
        TRY(watch->device->event_create(watch->device, EVENT_FOR_THREAD, &watch->events[i], error));
    return thread_start(&watch->thread, run_watch, watch, error);
}

enum status watch_start(struct device *device, void (*arrived)(void *context), void *context,
                        struct watch **started, struct error *error) {
    struct watch *watch = malloc(sizeof *watch);
    if (!watch) return FAIL_MEMORY(error);
    *watch = (struct watch){.device = device, .arrived = arrived, .context = context};
    sem_init(&watch->due, 0, 0);
    enum status status = take_resources(watch, error);
    if (status == ST_OK)
        *started = watch;
    else
        destroy(watch);
    return status;
}

void watch_add(struct watch *watch) {
    struct device *device = watch->device;
    struct error ignored;
    uint64_t next = watch->added++ % MAX_FLIGHTS;
    watch->recorded[next] =
        device->event_record(device, watch->events[next], LANE_OUT, &ignored) == ST_OK;
    sem_post(&watch->due);
}

void watch_stop(struct watch *watch) {
    if (!watch) return;
    atomic_store(&watch->stopping, true);
    sem_post(&watch->due);
    pthread_join(watch->thread, NULL);
    destroy(watch);
}
