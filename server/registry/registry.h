/* Keeps the models in memory in line with the operator's paths and with what requests ask for. It
 * drives the scanner and the loader, and answers the requests that wait for them. model_ref.h and
 * control.h are the requests' side of it. Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_REGISTRY_REGISTRY_H
#define SACCADE_SERVER_REGISTRY_REGISTRY_H

#include "server/registry/loader.h"
#include "server/registry/scanner.h"

struct registry;

/* A request that waits for the registry to change. Its owner sets the first part and zeroes the
 * rest. It must not move while it waits. */
struct waiter {
    /* True if the wait is over, and then it sets the outcome unless that is ST_OK. */
    bool (*is_over)(struct registry *registry, struct waiter *waiter, struct error *outcome);
    void (*on_over)(void *context, const struct error *outcome);
    void *context;
    const char *activity; /* for the error after too long a wait, as in "loading" */

    char name[MODEL_NAME_BYTES], version[MODEL_VERSION_BYTES];
    bool has_version, is_waiting;
    uint64_t deadline_ms, round;
    TAILQ_ENTRY(waiter) link;
};

/* What the registry needs of its owner. All but the backend run on the loop thread. */
struct registry_hooks {
    struct model_backend backend;
    /* After the backend's open. If it leaves a failure in the outcome, that ends the start. */
    void (*on_open)(void *context, struct error *outcome);
    /* Once, when the first loads end, unless a drain has begun. The loader is idle meanwhile, and
     * it may close the registry. */
    void (*on_started)(void *context, const struct error *outcome);
    /* Something has begun that may run a model, or that is timed by clock_unpaused_ns. */
    void (*on_work)(void *context);
    /* Scans, loads, unloads or waits may have ended. It may close the registry. */
    void (*on_progress)(void *context);
    void (*on_gpu_lost)(void *context, const struct error *cause);
    /* ST_OK, or why no request may wait for the registry now. */
    enum status (*check_ready)(void *context, struct error *error);
};

/* Others may read it. Zeroed, it is closed and empty. */
struct registry {
    const struct registry_hooks *hooks;
    void *context;
    struct model_table table;
    struct scanner scanner;
    struct loader loader;
    TAILQ_HEAD(, waiter) waiters;
    uint64_t waiter_round;
    uv_timer_t timer;

    bool is_open, has_reported_start, is_summary_pending, has_lost_gpu;
    bool is_draining; /* set by the owner, after which it loads only what a request waits for */
    bool is_stopping;
};

/* Begins to open the backend, find the models and load them. The registry must be zeroed, and the
 * settings and hooks must outlive it. With keeps_notes, each model keeps its notes and its failure
 * in place of logging them. registry_close is due whatever the outcome. */
enum status registry_open(struct registry *registry, const struct settings *settings,
                          bool keeps_notes, uv_loop_t *loop, const struct registry_hooks *hooks,
                          void *context, struct error *error);

/* After on_open. Has every model's files looked at again, and what has changed or failed loaded. */
void registry_reload(struct registry *registry);
/* Whether the models that such a call may change have yet to be scanned or loaded. */
bool registry_is_reloading(const struct registry *registry);

/* Nothing is loaded or unloaded from now on. It calls on_gpu_lost. */
void registry_lose_gpu(struct registry *registry, const struct error *cause);

/* Once no request can come: unloads each model as its last reference is released. */
void registry_unload_all(struct registry *registry);
/* Whether one of its threads is working, or a retired model has yet to be unloaded. */
bool registry_is_busy(const struct registry *registry);

/* Once it is not busy. The loop must then run until its handles close. The owner unloads what is
 * still loaded, and then calls table_dispose. */
void registry_close(struct registry *registry);

/* Does whatever has become possible, and may call any waiter and any hook. */
void registry_advance(struct registry *registry);
/* Has that happen from the loop, at the latest after this long. UINT64_MAX is never. */
void registry_advance_within(struct registry *registry, uint64_t delay_ms);

/* on_over follows from the loop, within --hang-timeout-s, unless waiter_cancel comes first. Waits
 * that end together end in the order in which they began. version may be NULL. Both must fit. */
void waiter_begin(struct registry *registry, struct waiter *waiter, const char *name,
                  const char *version);
/* Safe on one that does not wait. */
void waiter_cancel(struct registry *registry, struct waiter *waiter);

static inline const char *waiter_version(const struct waiter *waiter) {
    return waiter->has_version ? waiter->version : NULL;
}

#endif
