#include "server/service.h"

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

static void on_gpu_lost(void *context, const struct error *cause) {
    struct service *service = context;
    pthread_mutex_lock(&service->lock);
    service->loss = *cause;
    uv_async_send(&service->wake);
    pthread_mutex_unlock(&service->lock);
}

void service_poll_gpu_loss(struct service *service) {
    pthread_mutex_lock(&service->lock);
    struct error loss = service->loss;
    service->loss.status = ST_OK;
    pthread_mutex_unlock(&service->lock);
    if (loss.status != ST_OK) service_lose_gpu(service, &loss);
}

void service_lose_gpu(struct service *service, const struct error *cause) {
    service->has_lost_gpu = true;
    service->on_lost(service->context, cause);
    registry_advance_within(service, 0);
}

static void on_wake(uv_async_t *wake) {
    struct service *service = wake->data;
    service_poll_gpu_loss(service);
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
        .lost = on_gpu_lost,
        .context = service,
        .limits = {settings->max_pixels, settings->max_body},
        .max_jobs = (int)settings->max_queue};
    if (!service->config.pool) return FAIL_MEMORY(error);
    service->config.pinned = pinned_create(pool_allocator(service->config.pool));
    if (!service->config.pinned) return FAIL_MEMORY(error);
    TRY(metrics_create(&service->metrics, error));
    TRY(choose_gpus(service, settings->device, error));
    return choose_tuning(settings, &service->config.tuning, error);
}

static enum status open_libraries(struct service *service, struct error *error) {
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

/* On the loader's thread. It sets variables, so the loop must read none until on_engine_open. */
static void open_engine(void *context) {
    struct service *service = context;
    struct error *outcome = &service->loader.outcome;
    outcome->status = open_libraries(service, outcome);
}

static void on_engine_open(void *context) {
    struct service *service = context;
    struct error error = service->loader.outcome;
    service->config.engine = service->opened_engine;
    if (error.status != ST_OK ||
        scheduler_start(&service->config, &service->scheduler, &error) != ST_OK)
        service->start_failure = error;
    if (service->is_reload_pending) service_reload(service);
    registry_advance(service);
}

enum status service_start(struct service *service, uv_loop_t *loop, struct error *error) {
    int failure = uv_async_init(loop, &service->wake, on_wake);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start: %s", uv_strerror(failure));
    service->wake.data = service;
    TAILQ_INIT(&service->waiters.list);
    registry_open(service, loop);
    watchdog_open(service, loop);
    TRY(tasks_open(service, loop, error));
    TRY(scanner_open(service, loop, error));
    TRY(background_task_open(&service->loader.background, loop, "saccade-place", error));
    tzset(); /* or the first Date header would read TZ */
    background_task_begin(&service->loader.background, open_engine, on_engine_open, service);
    return ST_OK;
}

bool service_fails_start(struct service *service, const struct error *failure) {
    if (service->has_started) return false;
    bool is_fatal = (service->is_daemon && service->settings->strict) ||
                    service->scanner.latest.count == 1 || failure->status == ST_DEVICE_LOST;
    if (is_fatal && service->start_failure.status == ST_OK) service->start_failure = *failure;
    return is_fatal;
}

void service_notice_start(struct service *service) {
    struct error *outcome = &service->start_failure;
    int count = service->scanner.latest.count;
    if (service->has_reported_start || service->state == SERVICE_DRAINING ||
        service_is_busy(service) || loader_has_loads(service) ||
        (outcome->status == ST_OK && !service->scanner.finished))
        return;
    if (outcome->status == ST_OK && count && service->model_counts.failing == count)
        error_set(outcome, ST_BAD_MODEL, "none of the %d models could be loaded", count);
    service->has_reported_start = true;
    service->has_started = outcome->status == ST_OK;
    service->on_loaded(service->context, outcome);
}

enum status service_check_live(const struct service *service, struct error *error) {
    if (service->watchdog.hang.status == ST_OK) return ST_OK;
    *error = service->watchdog.hang;
    return error->status;
}

enum status service_check_accepting(const struct service *service, struct error *error) {
    TRY(service_check_live(service, error));
    if (service->state == SERVICE_LOADING)
        return FAIL(error, ST_NOT_READY, "the models are still loading; retry shortly");
    if (service->state == SERVICE_DRAINING)
        return FAIL(error, ST_DRAINING, "the server is shutting down; retry when it is back");
    return ST_OK;
}

enum status service_check_ready(const struct service *service, struct error *error) {
    return service->has_started && !service->has_lost_gpu ? service_check_live(service, error)
                                                          : service_check_accepting(service, error);
}

void service_reload(struct service *service) {
    if (service->state == SERVICE_DRAINING) return;
    service->is_reload_pending = !service->scheduler;
    if (service->is_reload_pending) return;
    access_reload(service->access, service->wake.loop);
    scanner_reload(service);
}

bool service_is_reloading(const struct service *service) {
    const struct scanner *scanner = &service->scanner;
    return scanner->pending.reload || (scanner->background.is_busy && scanner->running.reload) ||
           loader_has_loads(service) || access_is_reloading(service->access);
}

void service_each_model(const struct service *service,
                        void (*visit)(void *context, struct model *model, bool is_current),
                        void *context) {
    for (EACH_ENTRY(entry, &service->registry))
        if (entry->model) visit(context, entry->model, true);
    for (struct model *model = LIST_FIRST(&service->registry.retired); model;
         model = LIST_NEXT(model, references.among_retired))
        visit(context, model, false);
}

void service_unload_all(struct service *service) {
    service->is_stopping = true;
    for (EACH_ENTRY(entry, &service->registry)) registry_retire(service, entry, NULL);
}

bool service_is_busy(const struct service *service) {
    return service->tasks.count || service->loader.background.is_busy ||
           service->scanner.background.is_busy || !LIST_EMPTY(&service->registry.retired);
}

void service_stop(struct service *service) {
    background_task_close(&service->loader.background);
    scanner_close(&service->scanner);
    /* The senders are joined before their handle closes. */
    if (service->scheduler) {
        models_unload_all(service->scheduler);
        scheduler_stop(service->scheduler);
    }
    service->scheduler = NULL;
    tasks_close(service);
    watchdog_close(&service->watchdog);
    registry_close(&service->registry);
    if (service->wake.data) uv_close((uv_handle_t *)&service->wake, NULL);
}

void service_dispose(struct service *service) {
    struct scheduler_config *config = &service->config;
    access_destroy(service->access);
    metrics_destroy(service->metrics);
    registry_dispose(&service->registry);
    pinned_destroy(config->pinned);
    /* Once libtorch has the pool, it keeps blocks of it for good. */
    if (config->pool && !config->engine) pool_destroy(config->pool);
    pthread_mutex_destroy(&service->lock);
}
