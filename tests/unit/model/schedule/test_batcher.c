#include "model/schedule/batcher.h"
#include "proto/image/image.h"
#include "runtime/os/clock.h"
#include "tests/unit/unit.h"

#include <string.h>

static struct model model = {.placed.devices = 1, .verified.max_batch = 3};
static struct consumer consumer = {.self = 1};
static struct batcher batcher = {.max_pixels = 1000, .team_sizes = {1, 1, {{1, 1}}}};
static struct batch_run run;
static bool keeps_running;
static uint64_t pixel_ns = 1;
static struct job jobs[40];
static int job_count;

static struct job *make_job(int side) {
    struct job *job = &jobs[job_count++];
    job_init(job, &model);
    job->ticket = job_count;
    job->input = (struct model_input){.finite = true, .tensors.count = 1};
    job->input.tensors.items[0] =
        (struct engine_input){.tensor = image_layout(DT_UINT8, side, side, 3), .is_image = true};
    model.verified.kind = input_kind(&job->input);
    return job;
}

static void add(int side, uint64_t now_ns) {
    batcher_add(&batcher, make_job(side), now_ns);
}

/* The next batch, as the order in which its jobs were added. */
static const char *take(uint64_t now_ns, uint64_t expected_wake_ns) {
    static char order[BATCH_MAX_ITEMS + 1];
    struct batch batch;
    uint64_t wake_ns;
    if (batcher_plan(&batcher, consumer, now_ns, &batch, &run, &wake_ns)) {
        batcher_begin(&batcher, &batch);
        if (!keeps_running) batcher_end(&batcher, &run, run.pixels * pixel_ns);
    } else {
        ck_assert_uint_eq(wake_ns, expected_wake_ns);
    }
    for (int i = 0; i < batch.count; i++) order[i] = (char)('0' + (batch.jobs[i] - jobs));
    order[batch.count] = '\0';
    return order;
}

static void expect(uint64_t now_ns, const char *order, uint64_t wake_ns) {
    ck_assert_str_eq(take(now_ns, wake_ns), order);
}

TEST(an_idle_device_takes_a_lone_job_at_once) {
    expect(5, "", 0);
    add(8, 5);
    expect(5, "0", 0);
    expect(5, "", 0);
}

TEST(like_jobs_run_as_they_came_whichever_is_decoded_first) {
    struct job *slow = make_job(8);
    for (int i = 0; i < 3; i++) add(8, 1);
    batcher_add(&batcher, slow, 2);
    expect(2, "012", 0);
    expect(2, "3", 0);
}

TEST(shapes_batch_apart_and_take_turns) {
    for (int i = 0; i < 5; i++) add(8, 1);
    add(9, 2);
    add(9, 2);
    expect(3, "012", 0);
    add(8, 3);
    expect(3, "56", 0);
    expect(3, "347", 0);
    expect(3, "", 0);
}

TEST(pixels_limit_a_batch_but_never_refuse_an_item) {
    for (int i = 0; i < 3; i++) add(20, 1);
    add(100, 1);
    add(100, 1);
    expect(1, "01", 0);
    expect(1, "3", 0);
    expect(1, "2", 0);
    expect(1, "4", 0);
}

TEST(other_models_types_and_non_finite_inputs_do_not_mix) {
    static struct model other = {.placed.devices = 1, .verified.max_batch = 3};
    for (int i = 0; i < 6; i++) make_job(8);
    jobs[1].model = &other;
    jobs[2].input.finite = false;
    jobs[3].input.tensors.items->tensor.dtype = DT_FLOAT32;
    jobs[4].input.tensors.items->is_image = false;
    for (int i = 0; i < 6; i++) batcher_add(&batcher, &jobs[i], 1);
    expect(1, "05", 0);
    for (int i = 1; i < 5; i++) expect(1, (char[]){(char)('0' + i), '\0'}, 0);
}

TEST(inputs_of_a_kind_that_was_not_verified_go_alone) {
    add(8, 1);
    add(8, 1);
    model.verified.kind++;
    expect(1, "0", 0);
    expect(1, "1", 0);
}

TEST(a_worker_takes_only_its_own_models_and_leaves_work_to_idle_ones) {
    static struct model on_gpus = {
        .manifest.head = &head_raw, .placed.devices = 6, .verified.max_batch = 3};
    make_job(8)->model = &on_gpus;
    batcher_add(&batcher, &jobs[0], 1);
    expect(1, "", 0);
    add(8, 1);
    consumer = (struct consumer){.self = 2, .leaves_to = 4};
    expect(1, "", 0);
    consumer.leaves_to = 1;
    expect(1, "0", 0);
    expect(1, "", 0);
}

TEST(on_a_gpu_items_share_a_batch_only_if_one_run_of_the_head_serves_them) {
    static const int64_t requests[][2] = {{1024, 4}, {7, 4}, {1025, 4}, {1024, 3}, {2048, 4}};
    model.manifest.head = &head_keypoints;
    fields_set_initial(head_keypoints.options, &model.manifest.head_options);
    model.placed.devices = consumer.self = 2;
    for (int i = 0; i < LENGTH(requests); i++) {
        struct keypoints_options *options = &make_job(8)->options.head.keypoints;
        options->max_keypoints = requests[i][0];
        options->nms_radius = requests[i][1];
        batcher_add(&batcher, &jobs[i], 1);
    }
    expect(1, "01", 0);
    expect(1, "24", 0);
    expect(1, "3", 0);
}

TEST(a_chosen_wait_runs_from_the_oldest_job_and_ends_when_full) {
    batcher.max_wait_ns = 100;
    add(8, 10);
    add(9, 20);
    add(8, 90);
    expect(109, "", 110);
    add(9, 109);
    add(9, 109);
    expect(109, "134", 0);
    expect(110, "02", 0);
}

static void add_at_priority(int priority) {
    struct job *job = make_job(8);
    job->options.priority = priority;
    batcher_add(&batcher, job, 1);
}

TEST(higher_priorities_go_first_and_share_no_batch_with_lower_ones) {
    static const int priorities[] = {0, 5, -1, 0, 5};
    for (int i = 0; i < LENGTH(priorities); i++) add_at_priority(priorities[i]);
    expect(1, "14", 0);
    expect(1, "03", 0);
    expect(1, "2", 0);
}

TEST(the_oldest_job_gets_one_turn_in_eight_however_many_outrank_it) {
    add_at_priority(-3);
    add_at_priority(-2);
    for (int low = 0; low < 2; low++) {
        for (int i = 0; i < TURNS_PER_OLDEST - 1; i++) {
            if (!model.schedule.ready.first || model.schedule.ready.first->options.priority < 9)
                add_at_priority(9);
            ck_assert_int_eq(jobs[*take(1, 0) - '0'].options.priority, 9);
        }
        add_at_priority(9);
        ck_assert_int_eq(*take(1, 0) - '0', low);
    }
}

TEST(models_share_time_and_not_turns_and_an_idle_one_saves_up_none) {
    static struct model light = {.placed.devices = 1, .verified.max_batch = 1};
    model.verified.max_batch = 1;
    for (int i = 0; i < 5; i++) add(4, 1);
    for (int i = 0; i < 3; i++) take(1, 0);
    for (int i = 0; i < 9; i++) {
        make_job(2)->model = &light;
        batcher_add(&batcher, &jobs[job_count - 1], 1);
    }
    /* One of the first model's items takes as long as four of these. */
    char order[12] = "";
    for (int i = 0; i < 11; i++) order[i] = *take(1, 0) - '0' < 5 ? 'H' : 'l';
    ck_assert_str_eq(order, "llllHllllHl");
}

static void add_for(struct model *owner, int side, int count, uint64_t now_ns) {
    for (int i = 0; i < count; i++) {
        make_job(side)->model = owner;
        batcher_add(&batcher, &jobs[job_count - 1], now_ns);
    }
}

static void expect_turns(const char *expected) {
    for (; *expected; expected++)
        ck_assert_int_eq(jobs[*take(1, 0) - '0'].model == &model ? 'M' : 'o', *expected);
}

TEST(time_on_a_gpu_does_not_count_against_a_newcomer_to_the_cpu) {
    static struct model on_gpu = {
        .manifest.head = &head_raw, .placed.devices = 2, .verified.max_batch = 1};
    static struct model other = {.placed.devices = 1, .verified.max_batch = 1};
    model.verified.max_batch = 1;
    add_for(&model, 4, 6, 1);
    add_for(&on_gpu, 100, 2, 1);
    consumer.self = 2;
    expect_turns("oo");
    consumer.self = 1;
    add_for(&other, 2, 8, 1);
    expect_turns("MooooM");
}

TEST(a_model_that_could_not_use_its_share_saves_up_none) {
    static struct model other = {.placed.devices = 1, .verified.max_batch = 1};
    model.verified.max_batch = 1;
    add_for(&model, 4, 10, 1);
    keeps_running = true;
    expect_turns("M");
    struct batch_run long_run = run;
    keeps_running = false;
    add_for(&other, 4, 10, 1);
    expect_turns("oooooo");
    batcher_end(&batcher, &long_run, long_run.pixels);
    expect_turns("MMoMo");
}

TEST(batches_are_kept_short_for_a_while_after_another_model_has_used_the_cpu) {
    static struct model other = {.placed.devices = 1, .verified.max_batch = 1};
    batcher.max_shared_ns = UINT64_C(2) * 8 * 8;
    add_for(&model, 8, 8, 1);
    expect(1, "012", 0);
    expect(1, "345", 0);
    add_for(&other, 2, 1, 1);
    expect(1, "8", 0);
    add_for(&model, 8, 1, 1);
    expect(1, "67", 0);
    expect(1, "9", 0);
    add_for(&model, 8, 3, 61 * NS_PER_S);
    ck_assert_uint_eq(strlen(take(61 * NS_PER_S, 0)), 3);
}

static void expect_team(const char *order, int threads) {
    expect(1, order, 0);
    ck_assert_int_eq(run.threads, threads);
}

TEST(a_queue_is_split_among_as_many_workers_as_it_can_occupy) {
    batcher.team_sizes = team_sizes_make(8, 0);
    model.schedule.workers = 4;
    model.schedule.tuner.last_levels[GOAL_THROUGHPUT] = 2;
    pixel_ns = 10000;
    add(8, 1);
    expect_team("0", 8);
    for (int i = 0; i < 3; i++) add(8, 1);
    expect_team("12", 4);
    expect_team("3", 8);
    keeps_running = true;
    for (int i = 0; i < 6; i++) add(8, 1);
    expect_team("45", 2);
    expect_team("67", 2);
    expect_team("8", 2);
    expect_team("9", 2);
    add(8, 1);
    expect(1, "", 0);
}

TEST(a_queue_is_split_no_further_than_the_tuner_allows) {
    batcher.team_sizes = team_sizes_make(8, 0);
    model.schedule.workers = 4;
    model.schedule.tuner.last_levels[GOAL_THROUGHPUT] = 1;
    for (int i = 0; i < 6; i++) add(8, 1);
    expect_team("012", 4);
    ck_assert(run.has_backlog && run.split_level == 1);
}

TEST(brief_batches_stay_with_one_worker_until_it_falls_behind) {
    batcher.team_sizes = team_sizes_make(2, 0);
    model.schedule.workers = 2;
    model.schedule.tuner.last_levels[GOAL_THROUGHPUT] = 1;
    model.schedule.tuner.example_level = 1;
    add(8, 1);
    take(1, 0);
    keeps_running = true;
    for (int i = 0; i < 4; i++) add(8, 1);
    expect_team("123", 1);
    expect(1, "", 0);
    add(8, 3 * NS_PER_MS);
    expect(3 * NS_PER_MS, "45", 0);
}

TEST(large_items_and_those_that_lacked_memory_get_every_thread) {
    pixel_ns = 10000;
    batcher.team_sizes = team_sizes_make(2, 0);
    model.schedule.workers = 2;
    model.schedule.tuner.last_levels[GOAL_THROUGHPUT] = 1;
    for (int i = 0; i < 2; i++) add(30, 1);
    for (int i = 0; i < 3; i++) add(8, 1);
    jobs[2].runs_alone = true;
    expect_team("0", 2);
    expect_team("2", 2);
    expect_team("34", 1);
}
