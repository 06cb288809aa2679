#include "server/registry/registry.h"

#include "runtime/log/log.h"
#include "runtime/os/clock.h"
#include "server/timer.h"

/* The owner keeps this clock going after on_work. */
static uint64_t unpaused_ms(void) {
    return clock_unpaused_ns() / NS_PER_MS;
}

void waiter_begin(struct registry *registry, struct waiter *waiter, const char *name,
                  const char *version) {
    double limit_s = registry->table.settings->hang_timeout_s;
    snprintf(waiter->name, sizeof waiter->name, "%s", name);
    snprintf(waiter->version, sizeof waiter->version, "%s", version ? version : "");
    waiter->has_version = version != NULL;
    waiter->is_waiting = true;
    waiter->deadline_ms = unpaused_ms() + (uint64_t)(limit_s * 1000);
    waiter->round = registry->waiter_round;
    TAILQ_INSERT_TAIL(&registry->waiters, waiter, link);
    registry->hooks->on_work(registry->context);
    registry_advance_within(registry, 0);
}

void waiter_cancel(struct registry *registry, struct waiter *waiter) {
    if (waiter->is_waiting) TAILQ_REMOVE(&registry->waiters, waiter, link);
    waiter->is_waiting = false;
}

static bool wait_is_over(struct registry *registry, struct waiter *waiter, struct error *outcome) {
    uint64_t now_ms = unpaused_ms();
    *outcome = (struct error){ST_OK};
    if (registry->hooks->check_ready(registry->context, outcome) != ST_OK ||
        waiter->is_over(registry, waiter, outcome))
        return true;
    if (now_ms < waiter->deadline_ms) {
        registry_advance_within(registry, waiter->deadline_ms - now_ms);
        return false;
    }
    error_set(outcome, ST_NOT_READY,
              "the model is still %s after %g s, the most that --hang-timeout-s lets a request "
              "wait; retry later",
              waiter->activity, registry->table.settings->hang_timeout_s);
    return true;
}

/* A callback may add and remove any waiter, so they are taken from the front, and not walked. */
static void answer_waiters(struct registry *registry) {
    uint64_t round = ++registry->waiter_round;
    struct waiter *waiter;
    while ((waiter = TAILQ_FIRST(&registry->waiters)) && waiter->round != round) {
        struct error outcome;
        TAILQ_REMOVE(&registry->waiters, waiter, link);
        waiter->round = round;
        waiter->is_waiting = !wait_is_over(registry, waiter, &outcome);
        if (waiter->is_waiting)
            TAILQ_INSERT_TAIL(&registry->waiters, waiter, link);
        else
            waiter->on_over(waiter->context, &outcome);
    }
}

static struct entry *next_load(const struct registry *registry) {
    struct entry *first = NULL;
    if (registry->table.start_failure.status != ST_OK) return NULL;
    for (EACH_ENTRY(entry, &registry->table)) {
        if (!entry->is_due) continue;
        if (entry->is_awaited) return entry;
        if (!first && !registry->is_draining) first = entry;
    }
    return first;
}

static bool has_loads(const struct registry *registry) {
    return registry->loader.entry || next_load(registry);
}

static void advance_loader(struct registry *registry) {
    struct loader *loader = &registry->loader;
    if (loader->background.is_busy || registry->has_lost_gpu) return;
    /* Unloads come first, as they make room. */
    for (EACH_RETIRED(model, &registry->table)) {
        if (model->references.count) continue;
        loader_unload(loader, model, !registry->is_stopping);
        registry->hooks->on_work(registry->context);
        return;
    }
    struct entry *entry = next_load(registry);
    if (!entry || registry->is_stopping) return;
    entry->is_due = false;
    if (loader_load(loader, entry, registry->table.has_started || !next_load(registry)))
        registry->hooks->on_work(registry->context);
    else
        registry_advance_within(registry, 0);
}

static void advance_scanner(struct registry *registry) {
    struct scanner *scanner = &registry->scanner;
    const struct model_table *table = &registry->table;
    if (scanner->background.is_busy || registry->is_stopping) return;
    if (registry->is_summary_pending && !registry_is_reloading(registry)) {
        log_line("saccade: reload finished: %d loaded, %d failing", table->counts.loaded,
                 table->counts.failing);
        registry->is_summary_pending = false;
    }
    /* The start is judged on the files that its own scan found. */
    if (!scanner->begun || table->has_started)
        registry_advance_within(registry, scanner_advance(scanner));
}

static void report_start(struct registry *registry) {
    struct model_table *table = &registry->table;
    struct error *outcome = &table->start_failure;
    int count = registry->scanner.latest.count;
    if (registry->has_reported_start || registry->is_draining || registry_is_busy(registry) ||
        has_loads(registry) || (outcome->status == ST_OK && !registry->scanner.finished))
        return;
    if (outcome->status == ST_OK && count && table->counts.failing == count)
        error_set(outcome, ST_BAD_MODEL, "none of the %d models could be loaded", count);
    registry->has_reported_start = true;
    table->has_started = outcome->status == ST_OK;
    registry->hooks->on_started(registry->context, outcome);
}

void registry_advance(struct registry *registry) {
    if (!registry->is_open) return;
    table_sweep(&registry->table);
    report_start(registry);
    if (!registry->is_open) return;
    answer_waiters(registry);
    if (registry->table.has_started && !registry->is_draining)
        registry_advance_within(registry, table_retire_idle(&registry->table));
    advance_loader(registry);
    advance_scanner(registry);
    registry->hooks->on_progress(registry->context);
}

static void on_timer(uv_timer_t *timer) {
    registry_advance(timer->data);
}

void registry_advance_within(struct registry *registry, uint64_t delay_ms) {
    if (registry->is_open && delay_ms != UINT64_MAX)
        timer_start_within(&registry->timer, on_timer, delay_ms);
}

static void on_scanned(void *owner) {
    struct registry *registry = owner;
    struct model_table *table = &registry->table;
    struct error error;
    scanner_finish(&registry->scanner);
    enum status status = registry->is_stopping ? ST_OK : scanner_apply(&registry->scanner, &error);
    if (status != ST_OK && !table->has_started) table->start_failure = error;
    if (status == ST_OK && registry->scanner.running.reload && table->has_started)
        registry->is_summary_pending = true;
    registry_advance(registry);
}

static void on_loader_done(void *owner) {
    struct registry *registry = owner;
    loader_finish(&registry->loader);
    if (registry->loader.outcome.status == ST_DEVICE_LOST && registry->table.has_started)
        registry_lose_gpu(registry, &registry->loader.outcome);
    registry_advance(registry);
}

static void on_backend_open(void *owner) {
    struct registry *registry = owner;
    struct error *outcome = &registry->loader.outcome;
    registry->loader.background.on_done = on_loader_done;
    registry->hooks->on_open(registry->context, outcome);
    if (outcome->status == ST_OK)
        registry->scanner.pending =
            (struct scan_reasons){.reload = true, .poll = registry->table.settings->watch};
    else
        registry->table.start_failure = *outcome;
    registry_advance(registry);
}

enum status registry_open(struct registry *registry, const struct settings *settings,
                          bool keeps_notes, uv_loop_t *loop, const struct registry_hooks *hooks,
                          void *context, struct error *error) {
    struct model_table *table = &registry->table;
    *registry = (struct registry){
        .hooks = hooks,
        .context = context,
        .table = {settings, loop, keeps_notes},
        .scanner = {table, .background = {on_scanned, registry}},
        .loader = {table, &hooks->backend, context, .background = {on_backend_open, registry}},
        .is_open = true};
    TAILQ_INIT(&table->entries);
    TAILQ_INIT(&registry->waiters);
    uv_timer_init(loop, &registry->timer);
    registry->timer.data = registry;
    TRY(background_task_open(&registry->scanner.background, loop, "saccade-scan", error));
    TRY(background_task_open(&registry->loader.background, loop, "saccade-place", error));
    loader_open_backend(&registry->loader);
    return ST_OK;
}

void registry_reload(struct registry *registry) {
    registry->scanner.pending.reload = true;
    registry_advance_within(registry, 0);
}

bool registry_is_reloading(const struct registry *registry) {
    const struct scanner *scanner = &registry->scanner;
    return scanner->pending.reload || (scanner->background.is_busy && scanner->running.reload) ||
           has_loads(registry);
}

void registry_lose_gpu(struct registry *registry, const struct error *cause) {
    registry->has_lost_gpu = true;
    registry->hooks->on_gpu_lost(registry->context, cause);
    registry_advance_within(registry, 0);
}

void registry_unload_all(struct registry *registry) {
    registry->is_stopping = true;
    for (EACH_ENTRY(entry, &registry->table)) table_retire(&registry->table, entry, NULL);
    registry_advance_within(registry, 0);
}

bool registry_is_busy(const struct registry *registry) {
    return registry->loader.background.is_busy || registry->scanner.background.is_busy ||
           !LIST_EMPTY(&registry->table.retired);
}

void registry_close(struct registry *registry) {
    background_task_close(&registry->loader.background);
    scanner_close(&registry->scanner);
    if (registry->is_open) uv_close((uv_handle_t *)&registry->timer, NULL);
    registry->is_open = false;
}
