#include "server/request/out_of_memory.h"

#include "server/request/stream/window.h"

static size_t waiting_bytes(const struct connections *all) {
    return all->backlog.bytes + windows_held_bytes(&all->streams);
}

/* Loads and verifications take memory too. */
static bool does_own_work(const struct service *service) {
    return service->registry.loader.background.is_busy ||
           scheduler_longest_run(service->scheduler).began_ns;
}

struct attempt attempt_begin(struct connections *all, size_t own_bytes, bool is_task) {
    const struct tasks *tasks = &all->service->tasks;
    size_t waiting = waiting_bytes(all);
    return (struct attempt){.refusals = pool_usage(all->pool).refusals,
                            .submissions = tasks->submissions + is_task,
                            .added_bytes = all->backlog.added_bytes,
                            .others_bytes = waiting > own_bytes ? waiting - own_bytes : 0,
                            .has_company = tasks->count > 0 || does_own_work(all->service)};
}

/* Any refusal since it began may be its own, so the least of them must show it. */
static bool could_never_fit(const struct attempt *attempt, struct connections *all) {
    struct pool_refusal least = pool_least_refusal(all->pool, attempt->refusals);
    if (least.block_bytes > pool_usage(all->pool).limit_bytes) return true;
    bool was_alone = !attempt->has_company && !all->service->registry.loader.background.is_busy &&
                     all->service->tasks.submissions == attempt->submissions;
    uint64_t others = attempt->others_bytes + (all->backlog.added_bytes - attempt->added_bytes);
    return was_alone && least.shortfall_bytes > pool_most_charged(others);
}

void attempt_explain(const struct attempt *attempt, struct connections *all, struct error *error) {
    if (error->status != ST_OUT_OF_MEMORY) return;
    if (could_never_fit(attempt, all)) {
        pool_explain_excess(all->pool, error);
        return;
    }
    pool_explain_refusal(all->pool, error);
    connections_hurry(all);
}

void attempt_explain_job(const struct attempt *attempt, struct connections *all,
                         const struct job *job, struct error *error) {
    if (error->status != ST_OUT_OF_MEMORY) return;
    attempt_explain(attempt, all, error);
    struct error plain = *error;
    if (job_shrinks_with_max_side(job))
        error_set(error, plain.status, "%s, or scale it down with max_side", plain.message);
}

enum status memory_check_backlog(struct connection *connection, const struct model *model,
                                 size_t bytes, struct error *error) {
    struct connections *all = connection_group(connection);
    enum status status = backlog_check(&all->backlog, connection_share(connection), bytes,
                                       !atomic_load(&model->schedule.accepted), error);
    if (status != ST_OK) connections_hurry(all);
    return status;
}
