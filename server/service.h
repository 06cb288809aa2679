/* The models and their scheduler, as the loop thread sees them. Loop thread only. */
#ifndef SACCADE_SERVER_SERVICE_H
#define SACCADE_SERVER_SERVICE_H

#include "model/load/models.h"
#include "runtime/os/budget.h"
#include "server/cli/settings.h"
#include "server/monitoring/watchdog.h"
#include "server/registry/loader.h"
#include "server/registry/scanner.h"
#include "server/registry/waiter.h"
#include "server/request/task.h"

#include <pthread.h>
#include <uv.h>

enum service_state { SERVICE_LOADING, SERVICE_READY, SERVICE_DRAINING };

struct service {
    const struct settings *settings;
    enum service_state state;
    struct budget budget;
    struct scheduler_config config;
    struct error why_no_gpu;     /* under --device auto, if none was found */
    struct scheduler *scheduler; /* NULL until libtorch is open */
    struct registry registry;
    struct scanner scanner;
    struct loader loader;
    struct waiters waiters;
    struct watchdog watchdog;
    struct tasks tasks;
    struct model_counts {
        uint64_t loads, failed_loads, unloads; /* since the start */
        int failing; /* models whose files could not be loaded at the last try */
    } model_counts;
    struct access *access;
    struct metrics *metrics;

    struct error start_failure;
    bool has_reported_start, has_started; /* the second if that went well */
    bool is_reload_pending, has_lost_gpu, is_stopping;

    /* The owner's part. */
    bool is_daemon; /* otherwise it loads every model once, and a failure never stops the others */
    bool keeps_notes; /* in each model, in place of logging them and its failure */
    /* Called once, when the first loads end, unless a drain has begun. It may use the scheduler. */
    void (*on_loaded)(void *context, const struct error *outcome);
    /* Called when a GPU has failed for good. */
    void (*on_lost)(void *context, const struct error *cause);
    /* Called after tasks, loads or scans have finished. */
    void (*on_progress)(void *context);
    void *context;

    /* What other threads leave for the loop. */
    uv_async_t wake;
    pthread_mutex_t lock;
    struct error loss;
    const struct engine *opened_engine;
};

/* Works out threads, kernels and memory from the settings, and starts nothing. The
 * service must be zeroed, apart from the owner's part. service_dispose is due whatever the outcome.
 */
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

/* Reads the tokens and the models again. */
void service_reload(struct service *service);
/* Whether the models that such a call may change have yet to be scanned or loaded. */
bool service_is_reloading(const struct service *service);

/* Acts on what other threads have left for the loop. */
void service_poll_gpu_loss(struct service *service);

/* Visits each model that is loaded, and with is_current false each that only finishes its requests
 * after being replaced. */
void service_each_model(const struct service *service,
                        void (*visit)(void *context, struct model *model, bool is_current),
                        void *context);

/* For the registry and the loader. */
void service_notice_start(struct service *service);
/* Whether this failure of one model ends the start, which then reports it. */
bool service_fails_start(struct service *service, const struct error *failure);
void service_lose_gpu(struct service *service, const struct error *cause);

/* Once no request can come: begins to unload every model. */
void service_unload_all(struct service *service);
/* Whether another thread still works for it. */
bool service_is_busy(const struct service *service);

/* Once it is not busy, as in on_loaded. The loop must then run until its handles close. */
void service_stop(struct service *service);
void service_dispose(struct service *service);

#endif
