#include "model/schedule/decode_queue.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static struct model model = {.placed.devices = 1, .verified.max_batch = 1},
                    other = {.placed.devices = 1, .verified.max_batch = 1};
static struct decode_queue decode_queue = {.batch_pixels = 1000};
static struct batcher batcher;
static struct job jobs[64];
static int job_count;

static struct job *make(struct model *owner, const char *latest) {
    struct job *job = &jobs[job_count++];
    job_init(job, owner);
    snprintf(job->options.latest, sizeof job->options.latest, "%s", latest);
    return job;
}

static struct job *add(const char *latest) {
    return decode_queue_add(&decode_queue, make(&model, latest));
}

static struct job *decode_next(void) {
    struct job *job = decode_queue_take(&decode_queue);
    if (job) ck_assert_ptr_null(decode_queue_pass_on(job, &batcher, 1));
    return job;
}

TEST(decoding_stops_a_little_ahead_except_for_a_higher_priority_or_another_model) {
    for (int i = 0; i < 20; i++) add("");
    for (int i = 0; i < 16; i++) ck_assert_ptr_eq(decode_next(), &jobs[i]);
    ck_assert(!decode_queue_has_work(&decode_queue));
    make(&model, "")->options.priority = 1;
    decode_queue_add(&decode_queue, &jobs[20]);
    ck_assert_ptr_eq(decode_next(), &jobs[20]);
    decode_queue_add(&decode_queue, make(&other, ""));
    ck_assert_ptr_eq(decode_next(), &jobs[21]);
    batcher_remove(&batcher, &jobs[20]);
    ck_assert_ptr_null(decode_next());
    batcher_remove(&batcher, &jobs[0]);
    ck_assert_ptr_eq(decode_next(), &jobs[16]);
}

TEST(fewer_are_decoded_ahead_if_they_are_large) {
    for (int i = 0; i < 8; i++) {
        add("");
        jobs[i].input.tensors =
            (struct engine_inputs){.count = 1, .items[0].tensor = {.rank = 1, .shape = {2000}}};
    }
    while (decode_next()) continue;
    ck_assert_int_eq(model.schedule.ready.count, 4);
}

static struct job *add_sized(int64_t size) {
    struct job *job = make(&model, "");
    job->sent_bytes = (size_t)size;
    job->input.tensors =
        (struct engine_inputs){.count = 1, .items[0].tensor = {.rank = 1, .shape = {size}}};
    decode_queue_add(&decode_queue, job);
    return job;
}

TEST(a_few_small_files_are_decoded_out_of_turn_and_let_no_large_one_through) {
    model.schedule.is_reentrant = true;
    for (int i = 0; i < 8; i++) add_sized(2000);
    while (decode_next()) continue;
    struct job *small[] = {add_sized(10), add_sized(10), add_sized(10)};
    ck_assert(decode_queue_has_work(&decode_queue));
    for (int i = 0; i < 2; i++) ck_assert_ptr_eq(decode_next(), small[i]);
    ck_assert(!decode_queue_has_work(&decode_queue) && !decode_next());
    batcher_remove(&batcher, small[0]);
    ck_assert_ptr_eq(decode_next(), small[2]);
    add_sized(10);
    for (int i = 0; i < 3; i++) batcher_remove(&batcher, &jobs[i]);
    ck_assert_ptr_eq(decode_next(), &jobs[4]);
}

TEST(models_take_turns_to_decode) {
    for (int i = 0; i < 3; i++) add("");
    for (int i = 0; i < 2; i++) decode_queue_add(&decode_queue, make(&other, ""));
    static const int order[] = {0, 3, 1, 4, 2};
    for (int i = 0; i < LENGTH(order); i++) ck_assert_ptr_eq(decode_next(), &jobs[order[i]]);
    ck_assert_ptr_null(decode_queue.models);
}

TEST(a_newer_frame_takes_the_place_of_its_own_keys_and_no_others) {
    ck_assert(!add("a") && !add("b") && !add("") && !add(""));
    ck_assert_ptr_null(decode_queue_add(&decode_queue, make(&other, "a")));
    decode_queue_remove(&decode_queue, &jobs[4]);
    ck_assert(decode_queue_would_replace(&model, "a") && !decode_queue_would_replace(&model, ""));
    ck_assert_ptr_eq(add("a"), &jobs[0]);
    ck_assert_ptr_eq(decode_next(), &jobs[5]);
    ck_assert_ptr_eq(decode_next(), &jobs[1]);
}

TEST(a_ready_frame_stays_until_its_successor_is_ready_which_waits_for_no_room) {
    add("camera");
    for (int i = 0; i < 20; i++) add("");
    while (decode_next()) continue;
    ck_assert_ptr_null(add("camera"));
    struct job *damaged = decode_queue_take(&decode_queue);
    ck_assert_ptr_eq(damaged, &jobs[21]);
    decode_queue_remove(&decode_queue, damaged);
    ck_assert_ptr_eq(model.schedule.ready.first, &jobs[0]);
    add("camera");
    ck_assert_ptr_eq(decode_queue_pass_on(decode_queue_take(&decode_queue), &batcher, 2), &jobs[0]);
    ck_assert_ptr_eq(model.schedule.ready.first, &jobs[22]);
}

TEST(a_frame_that_decodes_later_than_a_newer_one_is_superseded) {
    add("camera");
    struct job *slow = decode_queue_take(&decode_queue);
    add("camera");
    batcher_remove(&batcher, decode_next());
    ck_assert_ptr_eq(decode_queue_pass_on(slow, &batcher, 1), slow);
    ck_assert_int_eq(model.schedule.ready.count + model.schedule.decoding.count, 0);
}

TEST(a_camera_that_always_has_a_newer_frame_leaves_turns_for_others) {
    add("camera");
    decode_next();
    add("");
    add("camera");
    ck_assert_ptr_eq(decode_queue_take(&decode_queue), &jobs[2]);
    add("camera");
    ck_assert_ptr_eq(decode_queue_take(&decode_queue), &jobs[1]);
}
