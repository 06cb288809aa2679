/* Loading and unloading by name. */
#include "tests/unit/server/registry/fixture.h"

static struct client client;

static void start_with_control(void) {
    write_test_file("a.pt", "a1");
    fx.settings.allow_control = true;
    ck_assert_int_eq(start(), ST_OK);
}

static enum status load_and_wait(const char *name, const char *version) {
    ck_assert_int_eq(load_by_name(&client, name, version), ST_OK);
    ck_assert_int_eq(client.answers, 0);
    return answer_to(&client);
}

static void unload_and_wait(const char *name, const char *version) {
    ck_assert_int_eq(unload_by_name(&client, name, version), ST_OK);
    ck_assert_int_eq(answer_to(&client), ST_OK);
}

TEST(control_needs_its_flag_and_a_ready_owner) {
    write_test_file("a.pt", "a1");
    ck_assert_int_eq(start(), ST_OK);
    ck_assert_int_eq(load_by_name(&client, "a", NULL), ST_CONTROL_NOT_ALLOWED);
    ck_assert_int_eq(unload_by_name(&client, "a", NULL), ST_CONTROL_NOT_ALLOWED);
    fx.settings.allow_control = true;
    fx.refusal = (struct error){ST_MODEL_HUNG, "a model hangs"};
    ck_assert_int_eq(unload_by_name(&client, "a", NULL), ST_MODEL_HUNG);
    ck_assert_str_eq(state_of("a"), "ready");
    stop();
}

TEST(a_load_finds_a_new_file_and_touches_no_other_name) {
    start_with_control();
    write_test_file("a.pt", "a2");
    write_test_file("b.pt", "b1");
    write_test_file("c.pt", "c1");
    ck_assert_int_eq(load_and_wait("b", NULL), ST_OK);
    ck_assert_str_eq(state_of("b"), "ready");
    run_until_idle();
    ck_assert_str_eq(fx.events, "+a1 +b1 ");
    stop();
}

TEST(a_load_does_not_trust_a_scan_that_began_before_it) {
    struct client earlier;
    start_with_control();
    ck_assert_int_eq(load_by_name(&earlier, "a", NULL), ST_OK);
    registry_advance(&fx.registry);
    /* The scan ends, but the loop has yet to see that. */
    while (!atomic_load(&fx.registry.scanner.background.has_ended)) uv_sleep(1);
    write_test_file("b.pt", "b1");
    ck_assert_int_eq(load_and_wait("b", NULL), ST_OK);
    ck_assert_int_eq(answer_to(&earlier), ST_OK);
    stop();
}

TEST(a_load_reports_an_unknown_name_or_a_bad_file) {
    char long_name[MODEL_NAME_BYTES + 1] = "";
    memset(long_name, 'a', MODEL_NAME_BYTES);
    start_with_control();
    ck_assert_int_eq(load_and_wait("b", NULL), ST_UNKNOWN_MODEL);
    ck_assert_int_eq(load_by_name(&client, long_name, NULL), ST_UNKNOWN_MODEL);
    ck_assert_int_eq(unload_by_name(&client, "b", NULL), ST_UNKNOWN_MODEL);
    write_test_file("a.pt", BROKEN);
    ck_assert_int_eq(load_and_wait("a", NULL), ST_BAD_MODEL);
    ASSERT_HAS(client.outcome.message, "/a.pt: it is " BROKEN);
    ck_assert_str_eq(served("a", NULL), "a1");
    stop();
}

TEST(an_unload_is_answered_once_the_model_is_out_of_memory) {
    struct client user;
    start_with_control();
    ck_assert_int_eq(acquire(&user, "a", NULL), ST_OK);
    ck_assert_int_eq(unload_by_name(&client, "a", NULL), ST_OK);
    ASSERT_HAS(served("a", NULL), "the model has been unloaded");
    run_until_idle();
    ck_assert_int_eq(client.answers, 0);
    release(&user);
    registry_advance(&fx.registry); /* This begins the unload, and the next comes during it. */
    registry_advance(&fx.registry);
    ck_assert_int_eq(client.answers, 0);
    ck_assert_int_eq(answer_to(&client), ST_OK);
    ck_assert_str_eq(fx.events, "+a1 -a1 ");
    stop();
}

TEST(only_a_load_by_name_undoes_an_unload) {
    start_with_control();
    unload_and_wait("a", NULL);
    write_test_file("a/2/model.pt", "a2");
    reload();
    ck_assert_str_eq(state_of("a"), "disabled");
    ck_assert_str_eq(fx.events, "+a1 -a1 ");
    ck_assert_int_eq(load_and_wait("a", NULL), ST_OK);
    ck_assert_int_eq(fx.registry.table.counts.loaded, 2);
    stop();
}

TEST(one_version_can_be_unloaded_and_loaded) {
    write_test_file("b/1/model.pt", "b1");
    write_test_file("b/2/model.pt", "b2");
    start_with_control();
    unload_and_wait("b", "2");
    ck_assert_str_eq(served("b", NULL), "b1");
    ck_assert_int_eq(load_and_wait("b", "2"), ST_OK);
    ck_assert_str_eq(served("b", NULL), "b2");
    stop();
}

TEST(an_unload_during_a_load_wins) {
    struct client loader;
    start_with_control();
    write_test_file("b.pt", "b1");
    block_loads();
    ck_assert_int_eq(load_by_name(&loader, "b", NULL), ST_OK);
    RUN_UNTIL(fx.registry.loader.entry);
    ck_assert_int_eq(unload_by_name(&client, "b", NULL), ST_OK);
    unblock_loads();
    ck_assert_int_eq(answer_to(&client), ST_OK);
    ck_assert_str_eq(fx.events, "+a1 +b1 -b1 ");
    ck_assert_int_eq(answer_to(&loader), ST_UNKNOWN_MODEL);
    stop();
}

TEST(cancelling_ends_the_wait_and_not_the_unload) {
    start_with_control();
    ck_assert_int_eq(unload_by_name(&client, "a", NULL), ST_OK);
    control_cancel(&fx.registry, &client.control);
    run_until_idle();
    ck_assert_int_eq(client.answers, 0);
    ck_assert_str_eq(fx.events, "+a1 -a1 ");
    stop();
}
