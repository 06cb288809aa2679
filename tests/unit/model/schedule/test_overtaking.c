#include "model/schedule/overtaking.h"
#include "proto/image/image.h"
#include "runtime/os/clock.h"
#include "tests/unit/unit.h"

enum { THREADS = 8, JOBS = 16, LARGE = 3000, MEDIUM = 1000, SMALL = 100 };

static struct model models[2];
static struct batcher batcher;
static struct overtaking overtaking = {.has_workers = true};
static struct job jobs[JOBS];
static struct batch_run runs[JOBS];
static struct team_yield yields[JOBS];
static int job_count;

static void prepare(void) {
    batcher = (struct batcher){.max_pixels = 1 << 20, .team_sizes = team_sizes_make(THREADS, 0)};
    for (int i = 0; i < LENGTH(models); i++)
        models[i] = (struct model){.placed.devices = 1,
                                   .verified.max_batch = 4,
                                   .schedule = {.is_reentrant = true, .pixel_ns = 50}};
}

static int add(int model, int side, int priority) {
    struct job *job = &jobs[job_count];
    job_init(job, &models[model]);
    job->options.priority = priority;
    job->input = (struct model_input){.finite = true, .tensors.count = 1};
    job->input.tensors.items[0] =
        (struct engine_input){.tensor = image_layout(DT_UINT8, side, side, 3), .is_image = true};
    models[model].verified.kind = input_kind(&job->input);
    batcher_add(&batcher, job, 0);
    return job_count++;
}

/* Begins the next batch as the queue would, and returns its first job's number, or -1. */
static int begin(void) {
    struct batch batch;
    struct batch_run run;
    uint64_t wake_ns = 0;
    if (overtaking.running
            ? !overtaking_plan(&overtaking, &batcher, 0, &batch, &run, &wake_ns)
            : !batcher_plan(&batcher, (struct consumer){1}, 0, &batch, &run, &wake_ns))
        return -1;
    int first = (int)(batch.jobs[0] - jobs);
    runs[first] = run;
    batcher_begin(&batcher, &batch);
    overtaking_begin(&overtaking, &batcher, &batch, &runs[first], &yields[first], 0);
    return first;
}

static void expect_to_begin(int job) {
    ck_assert_int_eq(begin(), job);
}

TEST(a_long_batch_yields_half_its_threads_until_soon_after_the_short_one) {
    prepare();
    expect_to_begin(add(0, LARGE, 0));
    add(0, LARGE, 0);
    expect_to_begin(-1);
    expect_to_begin(add(0, SMALL, 0));
    ck_assert_int_eq(runs[2].threads, THREADS / 2);
    ck_assert_int_eq(yields[0].threads, THREADS / 2);
    ck_assert_uint_eq(yields[0].until_ns, UINT64_MAX);
    ck_assert_uint_eq(yields[2].until_ns, 0);
    overtaking_end(&overtaking, &batcher, &runs[2], NS_PER_S);
    ck_assert(yields[0].until_ns > NS_PER_S && yields[0].until_ns < NS_PER_S + 20 * NS_PER_MS);
    overtaking_end(&overtaking, &batcher, &runs[0], NS_PER_S);
    ck_assert(runs[0].was_overtaken && !yields[0].until_ns && !overtaking.running);
}

TEST(a_batch_must_be_far_shorter_than_all_that_run_and_only_two_overtake) {
    prepare();
    expect_to_begin(add(0, LARGE, 0));
    expect_to_begin(add(0, MEDIUM, 0));
    add(0, MEDIUM * 2 / 3, 0);
    expect_to_begin(-1);
    expect_to_begin(add(0, MEDIUM / 2, 0));
    add(0, 1, 0);
    expect_to_begin(-1);
}

TEST(only_a_higher_priority_passes_a_batch_of_its_like) {
    prepare();
    for (int i = 0; i < 5; i++) add(0, 400, 0);
    expect_to_begin(0);
    expect_to_begin(-1);
    expect_to_begin(add(0, 400, 1));
}

TEST(a_lower_priority_passes_nothing_of_its_own_model) {
    prepare();
    expect_to_begin(add(0, LARGE, 1));
    add(0, SMALL, 0);
    expect_to_begin(-1);
    add(0, SMALL, 1);
    add(0, LARGE, 2);
    expect_to_begin(-1);
    expect_to_begin(add(1, SMALL, -100));
}

TEST(between_models_it_is_time_that_counts) {
    prepare();
    models[1].schedule.pixel_ns = 1;
    expect_to_begin(add(0, MEDIUM, 0));
    expect_to_begin(add(1, LARGE, 0));
}

TEST(a_brief_batch_is_waited_out) {
    prepare();
    expect_to_begin(add(0, SMALL, 0));
    add(0, 1, 0);
    expect_to_begin(-1);
}

TEST(a_model_with_state_never_runs_twice_at_once) {
    prepare();
    models[0].schedule.is_reentrant = false;
    expect_to_begin(add(0, LARGE, 0));
    add(0, SMALL, 0);
    expect_to_begin(-1);
}

TEST(an_item_that_needs_all_the_memory_is_left_alone) {
    prepare();
    jobs[add(0, LARGE, 0)].runs_alone = true;
    expect_to_begin(0);
    add(1, SMALL, 0);
    expect_to_begin(-1);
}
