/* Makes the scheduler, the registry and what watches them from the settings, and joins them up.
 * Routes and commands may read its members; the members know nothing of it. Loop thread only. */
#ifndef SACCADE_SERVER_SERVICE_H
#define SACCADE_SERVER_SERVICE_H

#include "model/load/models.h"
#include "runtime/os/budget.h"
#include "server/monitoring/watchdog.h"
#include "server/registry/registry.h"
#include "server/request/dispatcher.h"

#include <pthread.h>
#include <uv.h>

struct service {
    /* The owner's part. */
    bool keeps_notes; /* in each model, in place of logging them and its failure */
    /* Called once, when the first loads end, unless a drain has begun. It may use the scheduler. */
    void (*on_started)(void *context, const struct error *outcome);
    /* Called when a GPU has failed for good. */
    void (*on_gpu_lost)(void *context, const struct error *cause);
    /* Called after tasks, loads or scans have finished. */
    void (*on_progress)(void *context);
    void *context;

    const struct settings *settings;
    struct budget budget;
    struct scheduler_config config;
    struct error why_no_gpu;     /* under --device auto, if none was found */
    struct scheduler *scheduler; /* NULL until libtorch is open */
    struct models *models;       /* likewise */
    struct registry registry;
    struct watchdog watchdog;
    struct dispatcher dispatcher;
    uv_loop_t *loop;       /* of a daemon, which has clients even if it fails to start */
    struct access *access; /* these two are made by a daemon, and are otherwise NULL */
    struct metrics *metrics;
    bool is_reload_pending;

    /* What other threads leave for the loop. */
    uv_async_t wake;
    pthread_mutex_t lock;
    struct error gpu_loss;
    const struct engine *opened_engine;
};

/* Works out threads, kernels and memory from the settings, and starts nothing. The service must be
 * zeroed, apart from the owner's part. service_dispose is due whatever the outcome. */
enum status service_configure(struct service *service, const struct settings *settings,
                              struct error *error);

/* Other threads open libtorch, find the models and load them. */
enum status service_start(struct service *service, uv_loop_t *loop, struct error *error);

/* ST_OK, or why only a restart is likely to help. */
enum status service_check_live(const struct service *service, struct error *error);
/* ST_OK, or why a request that has arrived would be refused now. A drain still serves those. */
enum status service_check_ready(const struct service *service, struct error *error);
/* ST_OK, or why clients should send their requests elsewhere. */
enum status service_check_accepting(const struct service *service, struct error *error);
/* ST_OK once the models are known. A hang does not keep them from being listed. */
enum status service_check_started(const struct service *service, struct error *error);

/* Reads the tokens and the models again. */
void service_reload(struct service *service);

/* Whether another thread still works for it. */
bool service_is_busy(const struct service *service);

/* Once it is not busy, as in on_started. The loop must then run until its handles close. */
void service_stop(struct service *service);
void service_dispose(struct service *service);

#endif
