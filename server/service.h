/* The models and their pipeline, as the loop thread sees them. Loop thread only. */
#ifndef SACCADE_SERVER_SERVICE_H
#define SACCADE_SERVER_SERVICE_H

#include "model/pipeline.h"
#include "runtime/budget.h"
#include "server/settings.h"

#include <pthread.h>
#include <uv.h>

enum service_state { SERVICE_LOADING, SERVICE_READY, SERVICE_DRAINING };

/* A job whose end is reported on the loop thread. */
struct task {
    struct job job; /* first, so that it converts to the task */
    struct service *service;
    void (*finished)(struct task *task);
};

struct service {
    enum service_state state;
    struct budget budget;
    struct pipeline_config config; /* its fleet part has the models, threads, kernels and pool */
    struct error why_no_gpu;       /* under --device auto, if none was found */
    const struct text_list *operators; /* the settings' */
    struct pipeline *pipeline;
    bool loading;
    int tasks; /* submitted and not yet finished */

    /* Called once, when loading ends. */
    void (*on_loaded)(void *context, const struct error *outcome);
    /* Called when a GPU has failed for good. */
    void (*on_lost)(void *context, const struct error *cause);
    /* Called after tasks have finished. */
    void (*on_progress)(void *context);
    void *context;

    /* What other threads leave for the loop. */
    uv_async_t wake;
    pthread_mutex_t lock;
    struct job_queue finished;
    bool load_ended;
    struct error load_outcome, loss;
};

/* Works out threads, kernels, memory and model names from the settings, and starts nothing. The
 * service must be zeroed, apart from its callbacks. service_dispose is due whatever the outcome. */
enum status service_configure(struct service *service, const struct settings *settings,
                              struct error *error);

/* Blocks while libtorch is opened; the models then load on other threads. */
enum status service_start(struct service *service, uv_loop_t *loop, struct error *error);

/* ST_OK, or the reason why a request would be refused now. */
enum status service_check_ready(const struct service *service, struct error *error);

/* name may be NULL when there is one model, and version always. */
enum status service_find_model(const struct service *service, const char *name, const char *version,
                               struct model **model, struct error *error);

/* ST_OK: task->finished is called once, later. Otherwise task->job.error says why it never will be.
 */
enum status service_submit(struct task *task);

/* Once loading has ended and no task is left. The loop must then run until its handles close. */
void service_stop(struct service *service);
void service_dispose(struct service *service);

#endif
