#include "model/schedule/team_tuner.h"
#include "runtime/os/clock.h"
#include "tests/unit/unit.h"

enum { PIXELS = 1000 };

/* Timed at load as 1 ms on the first of three levels. */
static struct team_tuner tuner = {.level_count = 3, .pixels = PIXELS, .cost = 1000};
static uint64_t now_ns;

/* A request every 10 ms. Returns how many ran on the level. */
static int serve(const double ms_on_level[3], int requests, int counted_level) {
    int count = 0;
    for (int i = 0; i < requests; i++) {
        int level = team_tuner_level(&tuner, PIXELS);
        count += level == counted_level;
        now_ns += 10 * NS_PER_MS;
        team_tuner_record(&tuner, PIXELS, level, (uint64_t)(ms_on_level[level] * NS_PER_MS),
                          now_ns);
    }
    return count;
}

static const double idle[] = {1, 1.7, 3};

TEST(an_idle_machine_keeps_the_team) {
    ck_assert_int_eq(serve(idle, 1000, 0), 1000);
}

TEST(a_neighbour_narrows_the_team_and_its_leaving_widens_it) {
    static const double crowded[] = {30, 20, 3.5};
    serve(idle, 100, 0);
    serve(crowded, 30, 2);
    ck_assert_int_ge(serve(crowded, 10000, 2), 9950);
    serve(idle, 13000, 0);
    ck_assert_int_eq(serve(idle, 100, 0), 100);
}

TEST(slow_inputs_cost_one_try_of_fewer_threads) {
    static const double slow[] = {5, 8, 15};
    ck_assert_int_eq(serve(slow, 1000, 1), TUNER_SAMPLES);
}

TEST(a_wider_team_that_gains_little_is_not_kept) {
    static const double even[] = {0.95, 0.95, 1};
    tuner.level = 2;
    ck_assert_int_ge(serve(even, 10000, 2), 9950);
}

TEST(nor_is_one_that_gains_microseconds) {
    static const double tiny[] = {0.01, 0.01, 0.04};
    tuner.level = 2;
    ck_assert_int_ge(serve(tiny, 10000, 2), 9950);
}

TEST(batches_much_larger_than_the_example_start_on_every_thread) {
    tuner.level = 2;
    ck_assert_int_eq(team_tuner_level(&tuner, 1), 2);
    ck_assert_int_eq(team_tuner_level(&tuner, UINT64_C(2) * PIXELS), 2);
    ck_assert_int_eq(team_tuner_level(&tuner, UINT64_C(5) * PIXELS), 0);
    ck_assert_int_eq(team_tuner_level(&tuner, UINT64_MAX), 0);
}
