/* Divides tasks among the caller's threads. Each starts on a run of neighbours that is its own, so
 * that layer after layer it reads what it wrote itself. Then it helps with the others' runs, so
 * that a core which the system borrows delays nobody. */
#include "runtime/cpu/team.h"

#include "runtime/cpu/counting.h"
#include "runtime/os/clock.h"

#include <stdatomic.h>

enum { MAX_SHARES = 64 };

struct share {
    _Alignas(KERNEL_ALIGNMENT) atomic_size_t next;
    size_t end;
};

struct task_set {
    struct team team;
    task_fn *run;
    const void *plan;
    float *scratch;
    size_t thread_floats, count;
    struct share *shares;
};

static int working_threads(const struct team *team) {
    uint64_t until_ns = team->yield ? __atomic_load_n(&team->yield->until_ns, __ATOMIC_RELAXED) : 0;
    if (!until_ns || clock_now_ns() >= until_ns) return team->threads;
    return max_int(team->threads - __atomic_load_n(&team->yield->threads, __ATOMIC_RELAXED), 1);
}

static void take_tasks(void *context, int thread) {
    const struct task_set set = *(const struct task_set *)context;
    float *scratch = set.scratch ? set.scratch + thread * set.thread_floats : NULL;
    for (size_t i = 0; i < set.count; i++) {
        struct share *share = &set.shares[(thread + i) % set.count];
        size_t task;
        while ((!thread || thread < working_threads(&set.team)) &&
               (task = atomic_fetch_add_explicit(&share->next, 1, memory_order_relaxed)) <
                   share->end)
            set.run(set.plan, task, scratch);
    }
}

void team_share(struct team team, size_t tasks, task_fn *run, const void *plan, float *scratch,
                size_t thread_floats) {
    if (tasks == 1 || working_threads(&team) == 1) {
        for (size_t task = 0; task < tasks; task++) run(plan, task, scratch);
        return;
    }
    struct share shares[MAX_SHARES];
    size_t count = min_size(min_size(team.threads, tasks), MAX_SHARES);
    for (size_t i = 0; i < count; i++) {
        atomic_init(&shares[i].next, tasks * i / count);
        shares[i].end = tasks * (i + 1) / count;
    }
    team.run(team.threads, take_tasks,
             &(struct task_set){team, run, plan, scratch, thread_floats, count, shares});
}
