/* Starting, reloading and stopping. */
#include "tests/unit/server/registry/fixture.h"

static const struct model_counts *const counts = &fx.registry.table.counts;

TEST(the_start_is_reported_once_every_model_is_loaded) {
    write_test_file("a.pt", "a1");
    write_test_file("b.pt", "b1");
    ck_assert_int_eq(start(), ST_OK);
    ck_assert_str_eq(fx.events, "+a1 +b1 ");
    ck_assert(counts->loaded == 2 && counts->usable == 2 && counts->failing == 0);
    ck_assert_str_eq(served("a", NULL), "a1");
    ck_assert_str_eq(served("b", NULL), "b1");
    stop();
}

TEST(a_bad_model_does_not_stop_the_others) {
    write_test_file("a.pt", BROKEN);
    write_test_file("b.pt", "b1");
    ck_assert_int_eq(start(), ST_OK);
    ck_assert(counts->loaded == 1 && counts->usable == 1 && counts->failing == 1);
    ck_assert_str_eq(state_of("a"), "failed");
    ck_assert_str_eq(served("a", NULL), "the model could not be loaded: it is " BROKEN);
    ck_assert_str_eq(served("b", NULL), "b1");
    stop();
}

TEST(a_strict_start_ends_at_the_first_bad_model) {
    write_test_file("a.pt", "a1");
    write_test_file("b.pt", BROKEN);
    write_test_file("c.pt", "c1");
    fx.settings.strict = true;
    ck_assert_int_eq(start(), ST_BAD_MODEL);
    ASSERT_HAS(fx.start_outcome.message, "/b.pt: it is " BROKEN);
    run_until_idle();
    ck_assert_str_eq(fx.events, "+a1 ");
    stop();
}

TEST(the_only_model_gives_the_start_its_own_failure) {
    write_test_file("a.pt", TOO_LARGE);
    ck_assert_int_eq(start(), ST_OUT_OF_MEMORY);
    ASSERT_HAS(fx.start_outcome.message, "/a.pt: " TOO_LARGE);
    stop();
}

TEST(the_start_fails_if_no_model_can_be_loaded) {
    write_test_file("a.pt", BROKEN);
    write_test_file("b.pt", TOO_LARGE);
    ck_assert_int_eq(start(), ST_BAD_MODEL);
    ck_assert_str_eq(fx.start_outcome.message, "none of the 2 models could be loaded");
    stop();
}

TEST(an_empty_folder_fails_the_start) {
    ck_assert_int_eq(start(), ST_BAD_MODEL);
    ASSERT_HAS(fx.start_outcome.message, "the folder holds no NAME.pt");
    stop();
}

TEST(an_empty_folder_is_accepted_where_models_may_arrive) {
    fx.settings.allow_control = true;
    ck_assert_int_eq(start(), ST_OK);
    ASSERT_HAS(served(NULL, NULL), "there is no model at all");
    stop();
}

TEST(the_builtin_model_serves_only_until_the_first_model_arrives) {
    fx.settings.builtin_if_empty = true;
    ck_assert_int_eq(start(), ST_OK);
    ck_assert_str_eq(served(NULL, NULL), "built in");
    write_test_file("a.pt", "a1");
    reload();
    ck_assert_str_eq(served(NULL, NULL), "a1");
    remove_test_file("a.pt");
    reload();
    ASSERT_HAS(served(NULL, NULL), "there is no model at all");
    stop();
}

TEST(a_backend_that_cannot_open_ends_the_start_before_any_scan) {
    write_test_file("a.pt", "a1");
    fx.open_failure = (struct error){ST_BAD_SETTING, "no libtorch"};
    ck_assert_int_eq(start(), ST_BAD_SETTING);
    ck_assert_str_eq(fx.start_outcome.message, "no libtorch");
    ck_assert_int_eq(fx.registry.scanner.begun, 0);
    stop();
}

TEST(a_reload_replaces_a_model_and_unloads_the_old_one_after_its_last_reference) {
    struct client client;
    write_test_file("a.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    ck_assert_int_eq(acquire(&client, "a", NULL), ST_OK);
    struct model *old = client.ref.model;
    model_hold(&fx.registry, old);

    write_test_file("a.pt", "a2");
    reload();
    ck_assert_str_eq(served("a", NULL), "a2");
    release(&client);
    run_until_idle();
    ck_assert_str_eq(old->digest, "a1");
    ck_assert_str_eq(fx.events, "+a1 +a2 ");

    model_release(&fx.registry, old);
    run_until_idle();
    ck_assert_str_eq(fx.events, "+a1 +a2 -a1 ");
    stop();
}

TEST(the_old_model_serves_while_its_replacement_loads) {
    write_test_file("a.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    write_test_file("a.pt", "a2");
    block_loads();
    registry_reload(&fx.registry);
    RUN_UNTIL(fx.registry.loader.entry);
    ck_assert(registry_is_reloading(&fx.registry));
    ck_assert_str_eq(state_of("a"), "reloading");
    ck_assert_str_eq(served("a", NULL), "a1");
    unblock_loads();
    stop();
}

TEST(a_reload_loads_nothing_whose_bytes_are_the_same) {
    write_test_file("a.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    write_test_file("a.pt", "a1");
    reload();
    ck_assert_str_eq(fx.events, "+a1 ");
    ck_assert_int_eq(counts->loads, 1);
    stop();
}

TEST(a_failed_reload_keeps_the_old_model_until_one_succeeds) {
    write_test_file("a.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    write_test_file("a.pt", BROKEN);
    reload();
    ck_assert_str_eq(served("a", NULL), "a1");
    ck_assert(counts->failing == 1 && counts->failed_loads == 1 && counts->usable == 1);
    write_test_file("a.pt", "a2");
    reload();
    ck_assert_str_eq(served("a", NULL), "a2");
    ck_assert_int_eq(counts->failing, 0);
    stop();
}

TEST(a_reload_unloads_what_is_gone_before_it_loads_what_is_new) {
    write_test_file("a.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    remove_test_file("a.pt");
    write_test_file("b.pt", "b1");
    reload();
    ck_assert_str_eq(fx.events, "+a1 -a1 +b1 ");
    ASSERT_HAS(served("a", NULL), "there is no model 'a'");
    stop();
}

TEST(a_removed_version_serves_until_its_successor_is_loaded) {
    write_test_file("a/1/model.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    remove_test_file("a/1/model.pt");
    write_test_file("a/2/model.pt", "a2");
    reload();
    ck_assert_str_eq(fx.events, "+a1 +a2 -a1 ");
    stop();
}

TEST(a_version_that_the_policy_drops_serves_while_the_chosen_one_is_bad) {
    write_test_file("a/config.pbtxt", "backend: \"pytorch\"");
    write_test_file("a/1/model.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    write_test_file("a/2/model.pt", BROKEN);
    reload();
    ck_assert_str_eq(served("a", NULL), "a1");
    write_test_file("a/2/model.pt", "a2");
    reload();
    ck_assert_str_eq(fx.events, "+a1 +a2 -a1 ");
    stop();
}

/* The next poll is brought forward, so that the test need not wait for it. */
static void poll_now(void) {
    ck_assert_uint_ne(fx.registry.scanner.next_poll_ms, 0);
    fx.registry.scanner.next_poll_ms = 1;
    registry_advance(&fx.registry);
    run_until_idle();
}

TEST(watching_acts_only_on_what_two_polls_have_seen) {
    write_test_file("a.pt", "a1");
    fx.settings.watch = true;
    ck_assert_int_eq(start(), ST_OK);
    run_until_idle();
    write_test_file("a.pt", "half");
    poll_now();
    write_test_file("a.pt", "all of a2");
    poll_now();
    ck_assert_str_eq(served("a", NULL), "a1");
    poll_now();
    ck_assert_str_eq(served("a", NULL), "all of a2");

    remove_test_file("a.pt");
    poll_now();
    ck_assert_str_eq(served("a", NULL), "all of a2");
    poll_now();
    ASSERT_HAS(served("a", NULL), "there is no model 'a'");
    stop();
}

TEST(a_gpu_that_is_lost_in_a_reload_is_reported_and_ends_all_loading) {
    write_test_file("a.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    write_test_file("a.pt", LOSES_GPU);
    write_test_file("b.pt", "b1");
    registry_reload(&fx.registry);
    run_until_idle();
    ck_assert_int_eq(fx.gpu_losses, 1);
    ck_assert_str_eq(fx.events, "+a1 ");
    stop();
}

TEST(a_drain_during_the_start_loads_no_more_and_reports_no_start) {
    write_test_file("a.pt", "a1");
    write_test_file("b.pt", "b1");
    block_loads();
    open_registry();
    RUN_UNTIL(fx.registry.loader.entry);
    fx.registry.is_draining = true;
    unblock_loads();
    run_until_idle();
    ck_assert_str_eq(fx.events, "+a1 ");
    ck_assert_int_eq(fx.starts, 0);
    stop();
}

TEST(stopping_waits_for_the_references_that_are_held) {
    struct client client;
    write_test_file("a.pt", "a1");
    write_test_file("b.pt", "b1");
    ck_assert_int_eq(start(), ST_OK);
    ck_assert_int_eq(acquire(&client, "a", NULL), ST_OK);
    registry_unload_all(&fx.registry);
    run_until_idle();
    ck_assert_str_eq(fx.events, "+a1 +b1 -b1 ");
    ck_assert(registry_is_busy(&fx.registry));
    release(&client);
    run_until_idle();
    ck_assert_str_eq(fx.events, "+a1 +b1 -b1 -a1 ");
    ck_assert(!registry_is_busy(&fx.registry));
    stop();
}
