/* Names, versions, loading on demand and waiting for it. */
#include "tests/unit/server/registry/fixture.h"

static void start_lazily(void) {
    write_test_file("a.pt", "a1");
    write_test_file("b.pt", "b1");
    fx.settings.lazy = true;
    ck_assert_int_eq(start(), ST_OK);
}

/* Leaves the client waiting, and the load unable to end. */
static void begin_blocked_load(struct client *client, const char *name) {
    block_loads();
    ck_assert_int_eq(acquire(client, name, NULL), ST_OK);
    RUN_UNTIL(fx.registry.loader.entry);
    ck_assert(!client->ref.model && !client->answers);
}

TEST(a_name_may_be_left_out_only_while_there_is_one) {
    write_test_file("a/1/model.pt", "a1");
    write_test_file("a/2/model.pt", "a2");
    ck_assert_int_eq(start(), ST_OK);
    ck_assert_str_eq(served(NULL, NULL), "a2");
    write_test_file("b.pt", BROKEN);
    reload();
    ASSERT_HAS(served(NULL, NULL), "there are several models");
    stop();
}

TEST(no_version_means_the_highest_that_works) {
    write_test_file("a/9/model.pt", "a9");
    write_test_file("a/10/model.pt", "a10");
    write_test_file("a/11/model.pt", BROKEN);
    ck_assert_int_eq(start(), ST_OK);
    ck_assert_str_eq(served("a", NULL), "a10");
    ck_assert_str_eq(served("a", "9"), "a9");
    ASSERT_HAS(served("a", "11"), "could not be loaded");
    ck_assert_str_eq(served("a", "1"), "the model has no version '1'; it has version 10");
    stop();
}

TEST(a_request_does_not_wait_for_a_new_version_unless_it_names_it) {
    struct client any, exact;
    write_test_file("a/1/model.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    write_test_file("a/2/model.pt", "a2");
    block_loads();
    registry_reload(&fx.registry);
    RUN_UNTIL(fx.registry.loader.entry);
    ck_assert_int_eq(acquire(&any, "a", NULL), ST_OK);
    ck_assert_int_eq(acquire(&exact, "a", "2"), ST_OK);
    ck_assert(any.ref.model && !exact.ref.model);
    unblock_loads();
    ck_assert_int_eq(answer_to(&exact), ST_OK);
    ck_assert_str_eq(any.ref.model->digest, "a1");
    ck_assert_str_eq(exact.ref.model->digest, "a2");
    release(&any);
    release(&exact);
    stop();
}

TEST(a_lazy_model_is_loaded_at_its_first_use) {
    start_lazily();
    ck_assert_str_eq(state_of("b"), "unloaded");
    ck_assert_str_eq(served("b", NULL), "b1");
    run_until_idle();
    ck_assert_str_eq(fx.events, "+b1 ");
    stop();
}

TEST(a_wait_falls_to_the_next_version_if_the_highest_fails) {
    write_test_file("c/1/model.pt", "c1");
    write_test_file("c/2/model.pt", BROKEN);
    start_lazily();
    ck_assert_str_eq(served("c", NULL), "c1");
    stop();
}

TEST(a_failed_load_on_demand_is_tried_again_only_after_a_while) {
    struct client client;
    struct entry *entry;
    write_test_file("c.pt", TOO_LARGE);
    start_lazily();
    ck_assert_int_eq(acquire(&client, "c", NULL), ST_OK);
    ck_assert_int_eq(answer_to(&client), ST_OUT_OF_MEMORY);
    write_test_file("c.pt", "c1");
    ck_assert_int_eq(acquire(&client, "c", NULL), ST_OUT_OF_MEMORY);
    ck_assert_int_eq(model_ref_find(&fx.registry, "c", NULL, &entry, &client.outcome), ST_OK);
    entry->failed_ms -= 10000;
    ck_assert_str_eq(served("c", NULL), "c1");
    stop();
}

TEST(waiters_share_one_load_and_are_answered_in_order_unless_cancelled) {
    struct client first, cancelled, last;
    start_lazily();
    begin_blocked_load(&first, "a");
    ck_assert_int_eq(acquire(&cancelled, "a", NULL), ST_OK);
    ck_assert_int_eq(acquire(&last, "a", NULL), ST_OK);
    release(&cancelled);
    unblock_loads();
    run_until_idle();
    ck_assert(first.place == 1 && last.place == 2 && !cancelled.answers);
    ck_assert(first.ref.model && first.ref.model == last.ref.model && !cancelled.ref.model);
    ck_assert_int_eq(first.ref.model->references.count, 2);
    ck_assert_str_eq(fx.events, "+a1 ");
    release(&first);
    release(&last);
    stop();
}

static void release_other(void *context, const struct error *outcome) {
    ck_assert_int_eq(outcome->status, ST_OK);
    release(context);
}

TEST(an_answer_may_cancel_the_next_waiter) {
    struct client first, second;
    start_lazily();
    first = (struct client){.ref = {release_other, &second}};
    ck_assert_int_eq(model_ref_acquire(&fx.registry, &first.ref, "a", NULL, &first.outcome), ST_OK);
    ck_assert_int_eq(acquire(&second, "a", NULL), ST_OK);
    run_until_idle();
    ck_assert(first.ref.model && !second.ref.model && !second.answers);
    release(&first);
    stop();
}

TEST(a_wait_has_a_time_limit_and_the_load_goes_on) {
    struct client client;
    fx.settings.hang_timeout_s = 0.002;
    start_lazily();
    block_loads();
    ck_assert_int_eq(acquire(&client, "a", NULL), ST_OK);
    ck_assert_int_eq(answer_to(&client), ST_NOT_READY);
    ASSERT_HAS(client.outcome.message, "the model is still loading after 0.002 s");
    unblock_loads();
    run_until_idle();
    ck_assert(client.answers == 1 && !client.ref.model);
    ck_assert_str_eq(state_of("a"), "ready");
    stop();
}

TEST(a_wait_ends_when_the_owner_is_not_ready) {
    struct client client;
    start_lazily();
    begin_blocked_load(&client, "a");
    fx.refusal = (struct error){ST_MODEL_HUNG, "a model hangs"};
    registry_advance(&fx.registry);
    ck_assert_int_eq(client.outcome.status, ST_MODEL_HUNG);
    unblock_loads();
    stop();
}

TEST(a_model_that_is_waited_for_is_loaded_first) {
    struct client client;
    write_test_file("a.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    write_test_file("b.pt", "b1");
    write_test_file("c.pt", "c1");
    write_test_file("d.pt", "d1");
    block_loads();
    registry_reload(&fx.registry);
    RUN_UNTIL(fx.registry.loader.entry && source_is(&fx.registry.loader.entry->source, "b", NULL));
    ck_assert_int_eq(acquire(&client, "d", NULL), ST_OK);
    unblock_loads();
    run_until_idle();
    ck_assert_str_eq(fx.events, "+a1 +b1 +d1 +c1 ");
    release(&client);
    stop();
}

TEST(a_drain_still_loads_what_a_request_waits_for) {
    start_lazily();
    fx.registry.is_draining = true;
    ck_assert_str_eq(served("a", NULL), "a1");
    stop();
}

TEST(an_idle_model_is_unloaded_but_never_one_that_is_held) {
    struct client client;
    fx.settings.idle_unload_s = 0.002;
    start_lazily();
    ck_assert_int_eq(acquire(&client, "a", NULL), ST_OK);
    ck_assert_int_eq(answer_to(&client), ST_OK);
    run_for_ms(3);
    registry_advance(&fx.registry);
    ck_assert_str_eq(state_of("a"), "ready");

    release(&client);
    registry_advance(&fx.registry); /* The loop's clock has not moved since the release. */
    ck_assert_str_eq(state_of("a"), "ready");
    RUN_UNTIL(fx.registry.table.counts.unloads);
    ck_assert_str_eq(state_of("a"), "unloaded");
    ck_assert_str_eq(served("a", NULL), "a1");
    ck_assert_str_eq(fx.events, "+a1 -a1 +a1 ");
    stop();
}

TEST(an_idle_model_stays_if_its_file_has_gone_bad) {
    struct client client;
    fx.settings.idle_unload_s = 0.001;
    start_lazily();
    ck_assert_int_eq(acquire(&client, "a", NULL), ST_OK);
    ck_assert_int_eq(answer_to(&client), ST_OK);
    write_test_file("a.pt", BROKEN);
    reload();
    release(&client);
    run_for_ms(2);
    registry_advance(&fx.registry);
    ck_assert_str_eq(served("a", NULL), "a1");
    stop();
}
