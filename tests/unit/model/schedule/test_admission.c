#include "model/schedule/admission.h"
#include "tests/unit/unit.h"

enum { ROOM = 6400, SMALL = ROOM / 64 };

static struct admission admission;
static struct model models[2];
static struct job jobs[16];

/* The job is let in, or waits. */
static bool offer(int index, size_t bytes) {
    struct job *job = &jobs[index];
    if (!admission.max_bytes) admission_init(&admission, (size_t)4 * ROOM);
    if (!job->model) job->model = models;
    job->reservation.wanted_bytes = bytes;
    if (admission_reserve(&admission, job)) return true;
    admission_wait(&admission, job);
    return false;
}

/* Ends the job, and returns the one that is let in, or -1. */
static int end(int index) {
    admission_release(&admission, &jobs[index]);
    struct job *next = admission_take(&admission);
    return next ? (int)(next - jobs) : -1;
}

TEST(large_jobs_wait_in_order_and_small_ones_pass_them) {
    ck_assert(offer(0, ROOM / 2));
    ck_assert(!offer(1, (size_t)10 * ROOM));
    ck_assert(!offer(2, SMALL + 1));
    ck_assert(offer(3, SMALL));
    ck_assert_int_eq(end(0), 1);
    ck_assert_int_eq(end(3), -1);
    ck_assert_int_eq(end(1), 2);
}

TEST(two_jobs_that_both_need_more_do_not_wait_for_each_other) {
    ck_assert(offer(0, ROOM / 2) && offer(1, ROOM / 2));
    ck_assert(!offer(0, ROOM) && !offer(1, ROOM));
    ck_assert_ptr_eq(admission_take(&admission), &jobs[0]);
    ck_assert_int_eq(end(0), 1);
}

TEST(an_exclusive_job_runs_with_no_other) {
    jobs[1].is_exclusive = true;
    ck_assert(offer(0, 1));
    ck_assert(!offer(1, 1) && !offer(2, 1));
    ck_assert_int_eq(end(0), 1);
    ck_assert(!admission_has_ready(&admission));
    ck_assert_int_eq(end(1), 2);
}

TEST(an_exclusive_job_that_is_withdrawn_holds_up_nothing) {
    jobs[1].is_exclusive = true;
    ck_assert(offer(0, 1) && !offer(1, 1));
    admission_withdraw(&admission, &jobs[1]);
    ck_assert(offer(2, 1));
}

TEST(an_image_that_was_scaled_down_gives_back_the_rest) {
    ck_assert(offer(0, ROOM) && !offer(1, ROOM / 2));
    admission_lower(&admission, &jobs[0], ROOM / 2);
    ck_assert_ptr_eq(admission_take(&admission), &jobs[1]);
    admission_lower(&admission, &jobs[0], ROOM);
    ck_assert_uint_eq(admission.bytes, ROOM);
    end(0);
    end(1);
    ck_assert(!admission.bytes && !admission.holders);
}

TEST(a_priority_passes_only_its_own_models_jobs) {
    jobs[1].model = &models[1];
    jobs[3].options.priority = 1;
    for (int i = 0; i < 4; i++) ck_assert(offer(i, ROOM) == !i);
    ck_assert_int_eq(end(0), 1);
    ck_assert_int_eq(end(1), 3);
    ck_assert_int_eq(end(3), 2);
}

TEST(a_low_priority_does_not_starve) {
    ck_assert(offer(0, ROOM) && !offer(1, ROOM));
    int running = 0, turns = 0;
    for (; running != 1 && turns < LENGTH(jobs) - 2; turns++) {
        jobs[2 + turns].options.priority = 1;
        ck_assert(!offer(2 + turns, ROOM));
        running = end(running);
    }
    ck_assert_int_eq(turns, TURNS_PER_OLDEST);
}
