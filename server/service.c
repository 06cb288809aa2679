#include "server/service.h"

#include "model/repository/files.h"
#include "proto/core/text.h"
#include "runtime/os/file.h"
#include "runtime/os/host.h"
#include "server/access/access.h"
#include "server/monitoring/metrics.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DEFAULT_MAX_BATCH = 8, DEFAULT_MAX_BATCH_PIXELS = 1300000 };

/* Under auto, the lack of a GPU is no failure. */
static enum status choose_gpus(struct service *service, const char *name, struct error *error) {
    struct scheduler_config *config = &service->config;
    int64_t ordinal = EVERY_GPU;
    if (strcmp(name, "cpu") == 0) return ST_OK;
    if (strcmp(name, "auto") == 0) {
        struct error cause;
        if (gpus_find(EVERY_GPU, &config->gpus, &cause) != ST_OK) service->why_no_gpu = cause;
        return ST_OK;
    }
    if (strcmp(name, "cuda") != 0 &&
        (strncmp(name, "cuda:", 5) != 0 || !text_to_integer(name + 5, 0, INT_MAX, &ordinal)))
        return FAIL(error, ST_BAD_SETTING, "--device must be auto, cpu, cuda or cuda:N, not '%s'",
                    name);
    config->gpus_chosen = true;
    if (gpus_find((int)ordinal, &config->gpus, error) == ST_OK) return ST_OK;
    error_prefix(error, "cannot use --device %s: ", name);
    return error->status;
}

static enum status choose_tuning(const struct settings *settings, struct tuning *tuning,
                                 struct error *error) {
    bool named = settings->kernels >= KERNELS_FIRST_TIER;
    *tuning = (struct tuning){
        .kernels = settings->kernels != KERNELS_OFF,
        .kernels_chosen = named,
        .tier = named ? (enum tier)(settings->kernels - KERNELS_FIRST_TIER) : tier_best(),
        .max_batch = settings->max_batch ? (int)settings->max_batch : DEFAULT_MAX_BATCH,
        .max_batch_chosen = settings->max_batch != 0,
        .precision = (enum precision)settings->precision,
        .bfloat16 = host_has_bfloat16()          ? BFLOAT16_NATIVE
                    : settings->emulate_bfloat16 ? BFLOAT16_EMULATED
                                                 : BFLOAT16_ABSENT};
    if (settings->emulate_bfloat16 && tuning->precision != PRECISION_BFLOAT16)
        return FAIL(error, ST_BAD_SETTING, "--emulate-bfloat16 needs --precision bfloat16");
    if (tier_available(tuning->tier)) return ST_OK;
    return FAIL(error, ST_BAD_SETTING,
                "this processor cannot run the %s kernels; use --kernels auto",
                tier_name(tuning->tier));
}

/* On a worker's thread. */
static void report_gpu_loss(void *context, const struct error *cause) {
    struct service *service = context;
    pthread_mutex_lock(&service->lock);
    service->gpu_loss = *cause;
    uv_async_send(&service->wake);
    pthread_mutex_unlock(&service->lock);
}

/* Also before any reply, so that a client who sees a GPU's failure finds the server unready. */
static void poll_gpu_loss(void *context) {
    struct service *service = context;
    pthread_mutex_lock(&service->lock);
    struct error loss = service->gpu_loss;
    service->gpu_loss.status = ST_OK;
    pthread_mutex_unlock(&service->lock);
    if (loss.status != ST_OK) registry_lose_gpu(&service->registry, &loss);
}

static void on_wake(uv_async_t *wake) {
    struct service *service = wake->data;
    poll_gpu_loss(service);
    service->on_progress(service->context);
}

enum status service_configure(struct service *service, const struct settings *settings,
                              struct error *error) {
    pthread_mutex_init(&service->lock, NULL);
    service->settings = settings;
    service->budget = budget_detect();
    /* The last quarter is for libtorch's code, the decoders' own buffers and the sockets. */
    size_t memory =
        settings->max_memory ? (size_t)settings->max_memory : service->budget.memory_bytes / 4 * 3;
    service->config = (struct scheduler_config){
        .pool = pool_create(memory, settings->cache_memory),
        .process_bytes =
            memory > service->budget.memory_bytes ? SIZE_MAX : service->budget.memory_bytes,
        .threads = settings->threads ? (int)settings->threads : service->budget.cpus,
        .workers = (int)settings->workers,
        .pinned_bytes = settings->pinned_memory,
        .hardware_jpeg = settings->hardware_jpeg,
        .allows_device_asserts = settings->allow_device_asserts,
        .max_batch_pixels =
            settings->max_batch_pixels ? settings->max_batch_pixels : DEFAULT_MAX_BATCH_PIXELS,
        .max_batch_pixels_chosen = settings->max_batch_pixels != 0,
        .max_wait_ns = (uint64_t)(settings->max_wait_ms * 1e6),
        .lost = report_gpu_loss,
        .context = service,
        .limits = {settings->max_pixels, settings->max_body},
        .max_jobs = (int)settings->max_queue};
    if (!service->config.pool) return FAIL_MEMORY(error);
    service->config.pinned = pinned_create(pool_allocator(service->config.pool));
    if (!service->config.pinned) return FAIL_MEMORY(error);
    TRY(choose_gpus(service, settings->device, error));
    return choose_tuning(settings, &service->config.tuning, error);
}

/* It sets variables, so the loop must read none until on_open. */
static enum status open_libraries(void *context, struct error *error) {
    struct service *service = context;
    const struct scheduler_config *config = &service->config;
    TRY(engine_open(pool_allocator(config->pool), config->gpus.count > 0, config->tuning.precision,
                    &service->opened_engine, error));
    for (int i = 0; i < service->settings->op_library.count; i++) {
        const char *path = service->settings->op_library.items[i];
        char cause[FILE_FAILURE_BYTES];
        int failure = file_check(path);
        if (failure < 0) /* dlopen would wait for it, and explains any other failure */
            return FAIL(error, ST_BAD_SETTING, "cannot load the --op-library %s: %s", path,
                        file_explain(failure, 0, cause));
        TRY(service->opened_engine->load_operators(path, error));
    }
    return ST_OK;
}

static bool has_fingerprint(void *context, const char *path, uint64_t fingerprint) {
    const struct service *service = context;
    return files_have_fingerprint(path, pool_usage(service->config.pool).limit_bytes, fingerprint);
}

static enum status load(void *context, struct model *model, struct error *error) {
    return models_load(((struct service *)context)->models, model, error);
}

static void unload(void *context, struct model *model) {
    models_unload(((struct service *)context)->models, model);
}

static enum status settle(void *context, struct error *error) {
    return models_settle(((struct service *)context)->models, error);
}

static void on_open(void *context, struct error *outcome) {
    struct service *service = context;
    service->config.engine = service->opened_engine;
    if (outcome->status == ST_OK)
        outcome->status = scheduler_start(&service->config, &service->scheduler, outcome);
    if (outcome->status == ST_OK)
        outcome->status = models_start(service->scheduler, &service->models, outcome);
    service->watchdog.scheduler = service->dispatcher.scheduler = service->scheduler;
    if (service->is_reload_pending) service_reload(service);
}

static void on_started(void *context, const struct error *outcome) {
    const struct service *service = context;
    service->on_started(service->context, outcome);
}

static void on_work(void *context) {
    watchdog_arm(&((struct service *)context)->watchdog);
}

static void on_progress(void *context) {
    const struct service *service = context;
    if (service->scheduler)
        scheduler_expect_models(service->scheduler, service->registry.table.counts.usable);
    service->on_progress(service->context);
}

static void on_gpu_lost(void *context, const struct error *cause) {
    const struct service *service = context;
    service->on_gpu_lost(service->context, cause);
}

static enum status check_ready(void *context, struct error *error) {
    return service_check_ready(context, error);
}

static void on_hang(void *context, const struct error *hang) {
    struct service *service = context;
    dispatcher_fail_all(&service->dispatcher, hang);
    registry_advance(&service->registry);
}

enum status service_start(struct service *service, uv_loop_t *loop, struct error *error) {
    static const struct registry_hooks hooks = {
        {open_libraries, has_fingerprint, load, unload, settle},
        on_open,
        on_started,
        on_work,
        on_progress,
        on_gpu_lost,
        check_ready};
    int failure = uv_async_init(loop, &service->wake, on_wake);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start: %s", uv_strerror(failure));
    service->wake.data = service;
    service->watchdog =
        (struct watchdog){service->settings->hang_timeout_s, &service->registry, on_hang, service};
    watchdog_open(&service->watchdog, loop);
    struct dispatcher *dispatcher = &service->dispatcher;
    dispatcher->config = &service->config;
    dispatcher->registry = &service->registry;
    dispatcher->watchdog = &service->watchdog;
    dispatcher->metrics = service->metrics;
    dispatcher->before_results = poll_gpu_loss;
    dispatcher->after_results = on_progress;
    dispatcher->context = service;
    TRY(dispatcher_open(dispatcher, service->settings, service->budget.memory_bytes, loop, error));
    tzset(); /* or the first Date header would read TZ while libtorch is being opened */
    return registry_open(&service->registry, service->settings, service->keeps_notes, loop, &hooks,
                         service, error);
}

enum status service_check_live(const struct service *service, struct error *error) {
    if (!watchdog_sees_hang(&service->watchdog)) return ST_OK;
    *error = service->watchdog.hang;
    return error->status;
}

enum status service_check_accepting(const struct service *service, struct error *error) {
    TRY(service_check_live(service, error));
    if (service->registry.is_draining)
        return FAIL(error, ST_DRAINING, "the server is shutting down; retry when it is back");
    if (service->registry.table.has_started) return ST_OK;
    return FAIL(error, ST_NOT_READY, "the models are still loading; retry shortly");
}

enum status service_check_ready(const struct service *service, struct error *error) {
    if (service->registry.table.has_started && !service->registry.has_lost_gpu)
        return service_check_live(service, error);
    return service_check_accepting(service, error);
}

enum status service_check_started(const struct service *service, struct error *error) {
    return service->registry.table.has_started ? ST_OK : service_check_accepting(service, error);
}

void service_reload(struct service *service) {
    if (service->registry.is_draining) return;
    service->is_reload_pending = !service->scheduler;
    if (service->is_reload_pending) return;
    access_reload(service->access, service->wake.loop);
    registry_reload(&service->registry);
}

bool service_is_busy(const struct service *service) {
    return service->dispatcher.task_count || registry_is_busy(&service->registry);
}

void service_stop(struct service *service) {
    registry_close(&service->registry);
    /* The senders are joined before their handle closes. */
    models_stop(service->models);
    if (service->scheduler) scheduler_stop(service->scheduler);
    service->models = NULL;
    service->scheduler = service->watchdog.scheduler = NULL;
    dispatcher_close(&service->dispatcher);
    watchdog_close(&service->watchdog);
    if (service->wake.data) uv_close((uv_handle_t *)&service->wake, NULL);
}

void service_dispose(struct service *service) {
    struct scheduler_config *config = &service->config;
    access_destroy(service->access);
    metrics_destroy(service->metrics);
    table_dispose(&service->registry.table);
    pinned_destroy(config->pinned);
    /* Once libtorch has the pool, it keeps blocks of it for good. */
    if (config->pool && !config->engine) pool_destroy(config->pool);
    pthread_mutex_destroy(&service->lock);
}
