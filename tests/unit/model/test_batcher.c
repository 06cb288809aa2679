#include "model/batcher.h"
#include "proto/image.h"
#include "tests/unit/unit.h"

static struct model model = {.places = 1, .max_batch = 3};
static struct taker taker = {.self = 1};
static struct batcher batcher = {.max_pixels = 1000};
static struct job jobs[16];
static int job_count;

static struct job *make_job(int side) {
    struct job *job = &jobs[job_count++];
    job_init(job, &model);
    job->input = (struct model_input){.finite = true, .tensors.count = 1};
    job->input.tensors.items[0] =
        (struct engine_input){.tensor = image_layout(DT_UINT8, side, side, 3), .is_image = true};
    model.proved_kind = input_kind(&job->input);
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
    if (!batcher_take(&batcher, taker, now_ns, &batch, &wake_ns))
        ck_assert_uint_eq(wake_ns, expected_wake_ns);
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
    static struct model other = {.places = 1, .max_batch = 3};
    for (int i = 0; i < 6; i++) make_job(8);
    jobs[1].model = &other;
    jobs[2].input.finite = false;
    jobs[3].input.tensors.items->tensor.dtype = DT_FLOAT32;
    jobs[4].input.tensors.items->is_image = false;
    for (int i = 0; i < 6; i++) batcher_add(&batcher, &jobs[i], 1);
    expect(1, "05", 0);
    for (int i = 1; i < 5; i++) expect(1, (char[]){(char)('0' + i), '\0'}, 0);
}

TEST(inputs_of_a_kind_that_was_not_proved_go_alone) {
    add(8, 1);
    add(8, 1);
    model.proved_kind++;
    expect(1, "0", 0);
    expect(1, "1", 0);
}

TEST(a_worker_takes_only_its_own_models_and_leaves_work_to_idle_ones) {
    static struct model on_gpus = {.manifest.head = &head_raw, .places = 6, .max_batch = 3};
    make_job(8)->model = &on_gpus;
    batcher_add(&batcher, &jobs[0], 1);
    expect(1, "", 0);
    add(8, 1);
    taker = (struct taker){.self = 2, .leaves_to = 4};
    expect(1, "", 0);
    taker.leaves_to = 1;
    expect(1, "0", 0);
    expect(1, "", 0);
}

TEST(on_a_gpu_items_share_a_batch_only_if_one_run_of_the_head_serves_them) {
    static const int64_t requests[][2] = {{1024, 4}, {7, 4}, {1025, 4}, {1024, 3}, {2048, 4}};
    model.manifest.head = &head_keypoints;
    fields_set_initial(head_keypoints.options, &model.manifest.head_options);
    model.places = taker.self = 2;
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
