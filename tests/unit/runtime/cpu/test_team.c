#include "runtime/cpu/team.h"
#include "tests/unit/unit.h"

enum { THREADS = 4, TASKS = 40 };

static int current_thread, done_by[TASKS], runs[TASKS];

/* The last thread goes first, and would take every task if it were let. */
static void run_backwards(int threads, void (*work)(void *, int), void *context) {
    for (current_thread = threads; current_thread--;) work(context, current_thread);
}

static void note_task(const void *plan, size_t task, float *scratch) {
    (void)plan;
    (void)scratch;
    done_by[task] = current_thread;
    runs[task]++;
}

static void expect_all_done_by(struct team_yield yield, int thread) {
    team_share((struct team){THREADS, run_backwards, &yield}, TASKS, note_task, NULL, NULL, 0);
    for (int task = 0; task < TASKS; task++) {
        ck_assert_int_eq(runs[task], 1);
        ck_assert_int_eq(done_by[task], thread);
    }
}

TEST(threads_that_yield_leave_their_tasks_to_the_others) {
    expect_all_done_by((struct team_yield){2, UINT64_MAX}, 1);
}

TEST(the_first_thread_never_yields) {
    expect_all_done_by((struct team_yield){THREADS, UINT64_MAX}, 0);
}

TEST(a_yield_ends_at_its_time) {
    expect_all_done_by((struct team_yield){2, 1}, THREADS - 1);
}
