/* A request of many items, whose results leave while others arrive. */
#include "runtime/os/clock.h"
#include "tests/unit/server/request/harness.h"

static struct remote peer, other;

static void serve(int count) {
    while (count--) end_job(begin_job(), ST_OK);
}

/* The reply has these, in this order. */
#define EXPECT_REPLY(peer, ...) expect_reply(peer, (const char *[]){__VA_ARGS__, NULL})

static void expect_reply(struct remote *reader, const char *const *parts) {
    ck_assert_int_eq(await_reply(reader), 200);
    for (const char *rest = reader->reply; *parts; rest = strstr(rest, *parts++) + 1)
        ASSERT_HAS(rest, *parts);
}

TEST(results_leave_in_order_whichever_job_ends_first) {
    harness_open(64);
    post_tar(&peer, "abc");
    struct job *jobs[3];
    for (int i = 0; i < 3; i++) jobs[i] = begin_job();
    end_job(jobs[2], ST_OK);
    end_job(jobs[1], ST_BAD_IMAGE);
    ck_assert_int_eq(peer.status, 0);
    end_job(jobs[0], ST_OK);
    EXPECT_REPLY(&peer, "\"a\"", "bad_image", "\"c\"", "\"done\":true,\"items\":3,\"failed\":1");
    harness_close();
}

TEST(a_result_leaves_before_the_body_has_ended) {
    harness_open(64);
    send_head(&peer, 0);
    send_members(&peer, "a");
    serve(1);
    PUMP_UNTIL(&peer, strstr(peer.reply, "\"a\""));
    ck_assert(!peer.request.owes_results);
    send_tar_end(&peer);
    EXPECT_REPLY(&peer, "\"done\":true,\"items\":1");
    harness_close();
}

TEST(streams_take_turns_in_their_half_of_the_queue) {
    harness_open(2);
    post_tar(&peer, "abc");
    struct job *job = begin_job();
    post_tar(&other, "xyz");
    PUMP_UNTIL(NULL, other.request.owes_results);
    char order[7] = {0};
    for (int i = 0; i < 6; i++) {
        if (i) job = begin_job();
        ck_assert_int_eq(dispatcher.task_count, 1);
        order[i] = *job->body.data;
        end_job(job, ST_OK);
    }
    ck_assert_str_eq(order, "abxcyz"); /* a new stream joins at the back */
    EXPECT_REPLY(&peer, "\"items\":3,\"failed\":0");
    EXPECT_REPLY(&other, "\"items\":3,\"failed\":0");
    harness_close();
}

TEST(a_client_may_leave_with_jobs_running_waiting_and_done) {
    harness_open(64);
    send_head(&peer, 0);
    send_members(&peer, "abcdefghijklmnopqrstuvwxyz");
    serve(1);
    struct job *running = begin_job();
    serve(1);
    leave(&peer);
    PUMP_UNTIL(NULL, dispatcher.task_count == 1);
    ck_assert(running->cancelled);
    ck_assert_mem_eq(running->body.data, "b", 1);
    end_job(running, ST_OK);
    harness_close();
}

TEST(a_client_may_leave_while_its_body_is_being_unpacked) {
    harness_open(64);
    post_tar(&peer, "abc");
    leave(&peer);
    harness_close();
    ck_assert_uint_eq(dispatcher.submissions, 0);
}

TEST(each_item_has_a_deadline_of_its_own) {
    harness_open(64);
    peer.timeout_ms = 60000;
    send_head(&peer, 0);
    const struct window *window = peer.request.responder.context;
    peer.request.exchange.began_ns -= 60 * NS_PER_S;
    send_members(&peer, "ab");
    struct job *late = begin_job();
    TAILQ_FIRST(&window->items)->deadline_ns = clock_now_ns();
    PUMP_UNTIL(&peer, strstr(peer.reply, "deadline_exceeded"));
    ck_assert(late->cancelled);
    serve(1);
    send_tar_end(&peer);
    EXPECT_REPLY(&peer, "deadline_exceeded", "\"b\"", "\"done\":true,\"items\":2,\"failed\":1");
    end_job(late, ST_OK);
    harness_close();
}

TEST(under_latest_only_the_newest_that_waits_is_run) {
    harness_open(64);
    peer.latest = "camera";
    send_head(&peer, 0);
    send_members(&peer, "a");
    struct job *running = begin_job();
    send_members(&peer, "bcd");
    send_tar_end(&peer);
    const struct window *window = peer.request.responder.context;
    PUMP_UNTIL(NULL, window->superseded == 2);
    end_job(running, ST_OK);
    serve(1);
    EXPECT_REPLY(&peer, "\"a\"", "superseded", "superseded", "\"d\"", "\"done\":true");
    harness_close();
}

TEST(a_client_that_reads_nothing_stops_the_work_until_it_does) {
    enum { RESULT_BYTES = 300 << 10 };
    harness_open(64);
    peer.reads_nothing = true;
    post_tar(&peer, "abcdefghijklmnopqrstuvwxyz");
    int served = 0;
    do {
        end_job_with_bytes(begin_job(), RESULT_BYTES);
    } while (++served < 26 && dispatcher.task_count);
    ck_assert_int_lt(served, 26);
    ck_assert_uint_lt(pool_usage(dispatcher.config->pool).live_bytes, MAX_MEMORY / 4);
    peer.reads_nothing = false;
    for (; served < 26; served++) {
        PUMP_UNTIL(&peer, dispatcher.task_count);
        end_job_with_bytes(begin_job(), RESULT_BYTES);
    }
    ck_assert_int_eq(await_reply(&peer), 200);
    harness_close();
}

TEST(an_item_that_lacked_memory_runs_alone_and_keeps_its_place) {
    harness_open(64);
    post_tar(&peer, "ab");
    end_job(begin_job(), ST_OUT_OF_MEMORY);
    serve(1);
    struct job *again = begin_job();
    ck_assert(again->is_exclusive);
    end_job(again, ST_OK);
    EXPECT_REPLY(&peer, "\"a\"", "\"b\"", "\"failed\":0");
    harness_close();
}

TEST(a_drain_ends_the_stream_with_the_index_to_send_again) {
    harness_open(64);
    send_head(&peer, 0);
    send_members(&peer, "ab");
    serve(1);
    dispatcher.streams.drain_began_ns = clock_now_ns();
    EXPECT_REPLY(&peer, "\"a\"", "\"done\":false,\"items\":1,\"failed\":0,\"index\":1", "draining");
    harness_close();
}
