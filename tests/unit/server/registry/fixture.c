#include "tests/unit/server/registry/fixture.h"

#include <math.h>
#include <unistd.h>

enum { MAX_TICKS = 20000 };

struct fixture fx = {.settings = {.idle_unload_s = NAN, .hang_timeout_s = 300}};

static uv_loop_t loop;
static uv_timer_t tick;
static pthread_mutex_t load_gate = PTHREAD_MUTEX_INITIALIZER;
static int in_memory, answers;

static void read_text(const char *path, char text[MEMBER_SIZE(struct model, digest)]) {
    FILE *file = path ? fopen(path, "r") : NULL;
    if (!file || !fgets(text, MEMBER_SIZE(struct model, digest), file))
        snprintf(text, MEMBER_SIZE(struct model, digest), "%s", path ? BROKEN : "built in");
    if (file) fclose(file);
}

static uint64_t fingerprint_of(const char *text) {
    uint64_t hash = 0;
    while (*text) hash = hash * 131 + (unsigned char)*text++;
    return hash;
}

static void record(char sign, const struct model *model) {
    size_t length = strlen(fx.events);
    snprintf(fx.events + length, sizeof fx.events - length, "%c%s ", sign, model->digest);
}

static enum status fake_open(void *context, struct error *error) {
    (void)context;
    *error = fx.open_failure;
    return error->status;
}

static bool fake_has_fingerprint(void *context, const char *path, uint64_t fingerprint) {
    (void)context;
    char text[MEMBER_SIZE(struct model, digest)];
    read_text(path, text);
    return fingerprint_of(text) == fingerprint;
}

static enum status fake_load(void *context, struct model *model, struct error *error) {
    (void)context;
    pthread_mutex_lock(&load_gate);
    pthread_mutex_unlock(&load_gate);
    read_text(model->path, model->digest);
    model->fingerprint = fingerprint_of(model->digest);
    if (strcmp(model->digest, BROKEN) == 0) return FAIL(error, ST_BAD_MODEL, "it is " BROKEN);
    if (strcmp(model->digest, TOO_LARGE) == 0) return FAIL(error, ST_OUT_OF_MEMORY, TOO_LARGE);
    if (strcmp(model->digest, LOSES_GPU) == 0) {
        /* The registry leaves this one to the process's end. */
        static struct model *volatile lost;
        lost = model;
        return FAIL(error, ST_DEVICE_LOST, "%s " LOSES_GPU, lost->name);
    }
    in_memory++;
    record('+', model);
    return ST_OK;
}

static void fake_unload(void *context, struct model *model) {
    (void)context;
    in_memory--;
    record('-', model);
}

static enum status fake_settle(void *context, struct error *error) {
    (void)context, (void)error;
    return ST_OK;
}

static void on_open(void *context, struct error *outcome) {
    (void)context, (void)outcome;
}

static void on_started(void *context, const struct error *outcome) {
    (void)context;
    ck_assert(!registry_is_busy(&fx.registry));
    fx.starts++;
    fx.start_outcome = *outcome;
}

static void ignore(void *context) {
    (void)context;
}

static void on_gpu_lost(void *context, const struct error *cause) {
    (void)context;
    fx.gpu_losses++;
    fx.refusal = *cause;
}

static enum status check_ready(void *context, struct error *error) {
    (void)context;
    if (fx.refusal.status != ST_OK) *error = fx.refusal;
    return fx.refusal.status;
}

static void on_tick(uv_timer_t *timer) {
    (void)timer;
    static int ticks;
    if (++ticks > MAX_TICKS) ck_abort_msg("what the test waits for never happened");
}

void run_once(void) {
    uv_run(&loop, UV_RUN_ONCE);
}

static bool is_idle(const struct registry *registry) {
    bool is_due = uv_is_active((const uv_handle_t *)&registry->timer) &&
                  !uv_timer_get_due_in(&registry->timer);
    return !is_due && !registry->loader.background.is_busy && !registry->scanner.background.is_busy;
}

void run_until_idle(void) {
    RUN_UNTIL(is_idle(&fx.registry));
}

void run_for_ms(uint64_t duration_ms) {
    uint64_t end_ms = uv_now(&loop) + duration_ms;
    RUN_UNTIL(uv_now(&loop) > end_ms);
}

void open_registry(void) {
    static const struct registry_hooks hooks = {
        .backend = {fake_open, fake_has_fingerprint, fake_load, fake_unload, fake_settle},
        .on_open = on_open,
        .on_started = on_started,
        .on_work = ignore,
        .on_progress = ignore,
        .on_gpu_lost = on_gpu_lost,
        .check_ready = check_ready};
    struct error error;
    fx.settings.paths[0] = test_folder();
    fx.settings.path_count = 1;
    ck_assert_int_eq(uv_loop_init(&loop), 0);
    uv_timer_init(&loop, &tick);
    uv_timer_start(&tick, on_tick, 1, 1);
    ck_assert_int_eq(registry_open(&fx.registry, &fx.settings, true, &loop, &hooks, NULL, &error),
                     ST_OK);
}

enum status start(void) {
    open_registry();
    RUN_UNTIL(fx.starts);
    return fx.start_outcome.status;
}

void reload(void) {
    registry_reload(&fx.registry);
    ck_assert(registry_is_reloading(&fx.registry));
    run_until_idle();
    ck_assert(!registry_is_reloading(&fx.registry));
}

void remove_test_file(const char *name) {
    ck_assert_int_eq(unlink(write_test_file(name, "")), 0);
}

void block_loads(void) {
    pthread_mutex_lock(&load_gate);
}

void unblock_loads(void) {
    pthread_mutex_unlock(&load_gate);
}

void stop(void) {
    fx.registry.is_draining = true;
    run_until_idle();
    registry_unload_all(&fx.registry);
    if (!fx.gpu_losses) {
        RUN_UNTIL(!registry_is_busy(&fx.registry));
        ck_assert_int_eq(in_memory, 0);
        ck_assert_int_eq(fx.registry.table.counts.unloads, fx.registry.table.counts.loads);
    }
    ck_assert_int_eq(fx.registry.table.counts.loaded, 0);
    ck_assert_int_le(fx.starts, 1);
    registry_close(&fx.registry);
    uv_close((uv_handle_t *)&tick, NULL);
    uv_run(&loop, UV_RUN_NOWAIT);
    ck_assert_int_eq(uv_loop_close(&loop), 0);
    table_dispose(&fx.registry.table);
}

static void on_answer(void *context, const struct error *outcome) {
    struct client *client = context;
    client->answers++;
    client->place = ++answers;
    client->outcome = *outcome;
}

enum status acquire(struct client *client, const char *name, const char *version) {
    *client = (struct client){.ref = {on_answer, client}};
    return model_ref_acquire(&fx.registry, &client->ref, name, version, &client->outcome);
}

enum status load_by_name(struct client *client, const char *name, const char *version) {
    *client = (struct client){.control = {on_answer, client}};
    return control_load(&fx.registry, &client->control, name, version, &client->outcome);
}

enum status unload_by_name(struct client *client, const char *name, const char *version) {
    *client = (struct client){.control = {on_answer, client}};
    return control_unload(&fx.registry, &client->control, name, version, &client->outcome);
}

enum status answer_to(struct client *client) {
    if (!client->answers) ck_assert_int_eq(client->outcome.status, ST_OK);
    RUN_UNTIL(client->answers);
    ck_assert_int_eq(client->answers, 1);
    return client->outcome.status;
}

void release(struct client *client) {
    model_ref_release(&fx.registry, &client->ref);
}

const char *served(const char *name, const char *version) {
    static struct client client;
    if (acquire(&client, name, version) == ST_OK && !client.ref.model) answer_to(&client);
    if (client.ref.model) error_set(&client.outcome, ST_OK, "%s", client.ref.model->digest);
    release(&client);
    return client.outcome.message;
}

const char *state_of(const char *name) {
    struct entry *entry;
    struct error error;
    ck_assert_int_eq(model_ref_find(&fx.registry, name, NULL, &entry, &error), ST_OK);
    return entry_state(entry);
}
