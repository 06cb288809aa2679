/* A request of one item. */
#include "tests/unit/server/request/harness.h"

static struct remote first, second, third;

static int references(void) {
    struct entry *entry;
    ck_assert_int_eq(model_ref_find(&fx.registry, "a", NULL, &entry, &(struct error){0}), ST_OK);
    return entry->model->references.count;
}

TEST(a_body_that_comes_byte_by_byte_is_one_item) {
    harness_open(8);
    send_head(&first, 5);
    for (int i = 0; i < 5; i++) send_bytes(&first, &"hello"[i], 1);
    ck_assert_int_eq(dispatcher.task_count, 0);
    send_end(&first);
    end_job(begin_job(), ST_OK);
    ck_assert_int_eq(await_reply(&first), 200);
    ck_assert_str_eq(first.reply, "{\"echo\":\"hello\"}\n");
    ck_assert_int_eq(references(), 0);
    harness_close();
}

TEST(a_failure_reaches_only_its_own_client) {
    harness_open(8);
    post(&first, "bad");
    post(&second, "good");
    end_job(begin_job(), ST_BAD_IMAGE);
    ck_assert_int_eq(await_reply(&first), status_http(ST_BAD_IMAGE));
    ck_assert(!second.has_ended);
    end_job(begin_job(), ST_OK);
    ASSERT_HAS(second.reply, "good");
    harness_close();
}

TEST(a_body_that_is_cut_short_runs_nothing) {
    harness_open(8);
    send_head(&first, 5000);
    send_bytes(&first, "half", 4);
    request_end_body(&first.request, &(struct error){ST_BAD_REQUEST});
    ck_assert_int_eq(await_reply(&first), 400);
    ck_assert_uint_eq(dispatcher.submissions, 0);
    harness_close();
}

TEST(a_client_that_leaves_gives_up_its_place_in_a_full_queue) {
    harness_open(1);
    post(&first, "waits");
    post(&second, "refused");
    ck_assert_int_eq(await_reply(&second), 503);
    ASSERT_HAS(second.reply, "queue_full");
    leave(&first);
    PUMP_UNTIL(NULL, !dispatcher.task_count);
    post(&third, "served");
    end_job(begin_job(), ST_OK);
    ASSERT_HAS(third.reply, "served");
    harness_close();
}

TEST(a_running_job_keeps_its_body_and_model_after_its_client_has_left) {
    harness_open(8);
    post(&first, "running");
    struct job *job = begin_job();
    leave(&first);
    ck_assert(job->cancelled);
    ck_assert_int_eq(references(), 1);
    ck_assert_uint_gt(pool_usage(dispatcher.config->pool).live_bytes, 0);
    ck_assert_mem_eq(job->body.data, "running", 7);
    end_job(job, ST_OK);
    ck_assert_int_eq(references(), 0);
    harness_close();
}

TEST(a_deadline_is_answered_while_the_job_still_runs) {
    harness_open(8);
    first.timeout_ms = 60000;
    post(&first, "slow");
    struct job *job = begin_job();
    /* A short timeout could end it before it began, so time is moved on instead. */
    first.request.exchange.began_ns -= 59999 * UINT64_C(1000000);
    inference_advance(first.request.responder.context);
    ck_assert_int_eq(await_reply(&first), 504);
    ck_assert(job->cancelled);
    end_job(job, ST_OK);
    harness_close();
}

TEST(a_deadline_covers_the_upload) {
    harness_open(8);
    first.timeout_ms = 5;
    send_head(&first, 5000);
    ck_assert_int_eq(await_reply(&first), 504);
    ck_assert_uint_eq(dispatcher.submissions, 0);
    harness_close();
}

TEST(a_wait_for_the_model_ends_with_its_load_a_deadline_or_the_client) {
    fx.settings.lazy = true;
    harness_open(8);
    block_loads();
    second.timeout_ms = 5;
    send_head(&first, 4);
    send_head(&second, 4);
    send_head(&third, 4);
    ck_assert_int_eq(await_reply(&second), 504);
    leave(&third);
    ck_assert(!first.was_asked_for_body && !second.was_asked_for_body);
    unblock_loads();
    PUMP_UNTIL(NULL, first.was_asked_for_body);
    send_bytes(&first, "late", 4);
    send_end(&first);
    end_job(begin_job(), ST_OK);
    ASSERT_HAS(first.reply, "late");
    harness_close();
}

TEST(a_hang_answers_every_client_at_once) {
    harness_open(8);
    post(&first, "hangs");
    struct job *job = begin_job();
    post(&second, "waits");
    send_head(&third, 5000);
    dispatcher_fail_all(&dispatcher, &(struct error){ST_MODEL_HUNG});
    ck_assert(first.has_ended && second.has_ended && third.has_ended);
    ck_assert_int_eq(third.status, status_http(ST_MODEL_HUNG));
    end_job(job, ST_OK);
    harness_close();
}

TEST(an_item_that_lacked_memory_runs_once_more_alone) {
    harness_open(8);
    post(&first, "again");
    end_job(begin_job(), ST_OUT_OF_MEMORY);
    struct job *job = begin_job();
    ck_assert(job->is_exclusive);
    end_job(job, ST_OK);
    ASSERT_HAS(first.reply, "again");
    post(&second, "twice");
    end_job(begin_job(), ST_OUT_OF_MEMORY);
    end_job(begin_job(), ST_OUT_OF_MEMORY);
    ck_assert_int_eq(await_reply(&second), 503);
    harness_close();
}

TEST(an_item_that_could_never_fit_is_not_tried_again) {
    harness_open(8);
    post(&first, "huge");
    struct job *job = begin_job();
    struct allocator *allocator = job->model->allocator;
    ck_assert_ptr_null(allocator->allocate(allocator, MAX_MEMORY + 1));
    end_job(job, ST_OUT_OF_MEMORY);
    ck_assert_int_eq(await_reply(&first), 413);
    ck_assert_uint_eq(dispatcher.submissions, 1);
    harness_close();
}

TEST(bodies_that_wait_are_kept_to_their_part_of_the_memory) {
    static struct remote peers[5];
    static const char start[2048] = "text";
    harness_open(8);
    for (int i = 0; i < LENGTH(peers); i++) {
        send_head(&peers[i], MAX_MEMORY / 10);
        send_bytes(&peers[i], start, sizeof start);
        ck_assert_int_eq(peers[i].status, i < 3 ? 0 : 503);
    }
    leave(&peers[0]);
    send_head(&first, MAX_MEMORY / 10);
    send_bytes(&first, start, sizeof start);
    leave(&first);
    leave(&peers[1]);
    leave(&peers[2]);
    harness_close();
}
