#include "model/schedule/thread_tuner.h"
#include "runtime/os/clock.h"
#include "tests/unit/unit.h"

enum { PIXELS = 1000, LEVELS = 3 };

static struct thread_tuner tuner;
static enum tuner_goal goal = GOAL_LATENCY;
static uint64_t pixels = PIXELS, now_ns;
static bool is_noisy;
static int changes;

static const double idle[] = {1, 1.7, 3};

/* Any time is off by up to a tenth, and one in ten is five times as long. */
static double measured_ns(double ms) {
    static uint32_t state = 1;
    state = state * 1664525U + 1013904223U;
    double jitter = 0.9 + (state >> 24) / 1280.0;
    double factor = (state >> 8 & 0xffff) % 10 ? jitter : 5;
    return ms * NS_PER_MS * (is_noisy ? factor : 1);
}

/* On a budget of four threads. */
static void start_with(const struct example_times *times, bool is_reentrant) {
    struct team_sizes team_sizes = team_sizes_make(4, 0);
    thread_tuner_start(&tuner, &team_sizes, times, is_reentrant);
}

static struct example_times time_example(const double ms[LEVELS]) {
    struct example_times times = {PIXELS, LEVELS, TUNER_SAMPLES, .small_pixels = PIXELS};
    for (int level = 0; level < LEVELS; level++)
        for (int round = 0; round < TUNER_SAMPLES; round++)
            times.ns[level][round] = measured_ns(ms[level]);
    return times;
}

static int start(const double ms[LEVELS]) {
    struct example_times times = time_example(ms);
    start_with(&times, true);
    return thread_tuner_level(&tuner, GOAL_LATENCY, PIXELS);
}

/* A batch every 10 ms. Returns how many ran on the level. */
static int serve(const double ms[LEVELS], int batches, int counted_level) {
    int count = 0;
    for (int i = 0; i < batches; i++) {
        int level = thread_tuner_level(&tuner, goal, pixels);
        count += level == counted_level;
        now_ns += 10 * NS_PER_MS;
        changes +=
            thread_tuner_record(&tuner, goal, pixels, level, measured_ns(ms[level]), now_ns) > 0;
    }
    return count;
}

TEST(the_example_gets_the_narrowest_team_that_is_nearly_the_fastest) {
    ck_assert_int_eq(start(idle), 0);
    ck_assert_int_eq(start((double[]){1, 1, 1}), 2);
    ck_assert_int_eq(start((double[]){1, 1.1, 1.21}), 1);
    ck_assert_int_eq(start((double[]){9, 1, 1.5}), 1);
}

TEST(two_bad_times_of_five_do_not_change_that) {
    struct example_times times = time_example(idle);
    times.ns[0][0] = times.ns[0][3] = 50 * NS_PER_MS;
    times.ns[2][1] = times.ns[2][2] = 1;
    start_with(&times, true);
    ck_assert_int_eq(thread_tuner_level(&tuner, GOAL_LATENCY, PIXELS), 0);
}

TEST(batches_much_larger_than_the_example_start_on_every_thread) {
    start((double[]){1, 1, 1});
    ck_assert_int_eq(thread_tuner_level(&tuner, GOAL_LATENCY, 1), 2);
    ck_assert_int_eq(thread_tuner_level(&tuner, GOAL_LATENCY, UINT64_C(2) * PIXELS), 2);
    ck_assert_int_eq(thread_tuner_level(&tuner, GOAL_LATENCY, UINT64_C(5) * PIXELS), 0);
    ck_assert_int_eq(thread_tuner_level(&tuner, GOAL_LATENCY, UINT64_MAX), 0);
}

TEST(an_idle_machine_keeps_the_team) {
    start(idle);
    ck_assert_int_eq(serve(idle, 1000, 0), 1000);
}

TEST(noise_does_not_flip_a_clear_choice) {
    start(idle);
    is_noisy = true;
    int on_widest = serve(idle, 10000, 0);
    ck_assert_int_eq(changes, 0);
    ck_assert_int_ge(on_widest, 9900);
    ck_assert_int_lt(on_widest, 10000); /* so the noise did cause tries */
}

TEST(a_neighbour_narrows_the_team_and_its_leaving_widens_it) {
    static const double crowded[] = {30, 20, 3.5};
    start(idle);
    is_noisy = true;
    serve(idle, 100, 0);
    serve(crowded, 40, 2);
    ck_assert_int_ge(serve(crowded, 10000, 2), 9950);
    serve(idle, 13000, 0);
    ck_assert_int_ge(serve(idle, 100, 0), 95);
}

TEST(slow_inputs_cost_one_short_try_of_fewer_threads) {
    start(idle);
    ck_assert_int_eq(serve((double[]){5, 8, 15}, 1000, 1), 3);
}

TEST(in_a_noisy_tie_the_narrower_team_stays) {
    static const double even[] = {1, 1, 1};
    start(even);
    is_noisy = true;
    ck_assert_int_ge(serve(even, 10000, 2), 9950);
    ck_assert_int_eq(changes, 0);
}

TEST(so_it_does_where_the_wider_gains_microseconds) {
    start((double[]){0.04, 0.04, 0.04});
    ck_assert_int_ge(serve((double[]){0.01, 0.01, 0.04}, 10000, 2), 9950);
}

TEST(real_requests_overrule_the_example_and_each_size_has_its_own_team) {
    start((double[]){1, 1, 1});
    serve(idle, 500, 0);
    pixels = PIXELS / 16;
    serve((double[]){0.2, 0.2, 0.2}, 500, 2);
    ck_assert_int_eq(tuner.choices[GOAL_LATENCY][4].level, 0);
    ck_assert_int_eq(tuner.choices[GOAL_LATENCY][2].level, 2);
}

TEST(a_queue_stays_on_the_most_workers_in_a_noisy_tie) {
    start(idle);
    goal = GOAL_THROUGHPUT;
    is_noisy = true;
    ck_assert_int_ge(serve((double[]){1, 1, 1}, 10000, 2), 9950);
    ck_assert_int_eq(changes, 0);
}

TEST(a_queue_goes_to_fewer_workers_while_they_are_clearly_faster) {
    static const double bound_by_memory[] = {1, 1.5, 2.5};
    start(idle);
    goal = GOAL_THROUGHPUT;
    is_noisy = true;
    serve(bound_by_memory, 1000, 0);
    ck_assert_int_ge(serve(bound_by_memory, 10000, 0), 9950);
    serve((double[]){1, 0.9, 0.8}, 13000, 2);
    ck_assert_int_ge(serve((double[]){1, 0.9, 0.8}, 1000, 2), 985);
}

TEST(a_model_that_is_slow_or_has_state_gets_one_worker_and_none_gets_over_sixteen) {
    struct example_times times = time_example(idle);
    start_with(&times, false);
    ck_assert_int_eq(thread_tuner_level(&tuner, GOAL_THROUGHPUT, PIXELS), 0);
    struct team_sizes many = team_sizes_make(64, 0);
    thread_tuner_start(&tuner, &many, &times, true);
    ck_assert_int_eq(many.levels[thread_tuner_level(&tuner, GOAL_THROUGHPUT, PIXELS)].workers, 16);
    start((double[]){200, 390, 770});
    ck_assert_int_eq(thread_tuner_level(&tuner, GOAL_THROUGHPUT, PIXELS), 0);
}

TEST(a_model_that_is_slow_only_at_its_usual_size_still_gets_workers) {
    struct example_times times = time_example((double[]){200, 390, 770});
    times.small_pixels = PIXELS / 6;
    start_with(&times, true);
    ck_assert_int_eq(thread_tuner_level(&tuner, GOAL_THROUGHPUT, PIXELS), 2);
}
