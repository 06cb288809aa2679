#include "server/cli/settings.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static struct settings settings;
static struct error error;

#define READ(...)                                                                                  \
    settings_read(LENGTH(((char *[]){__VA_ARGS__})), (char *[]){__VA_ARGS__}, &settings, &error)
#define ASSERT_REFUSED(cause, ...)                                                                 \
    do {                                                                                           \
        ck_assert_int_eq(READ(__VA_ARGS__), ST_BAD_SETTING);                                       \
        ASSERT_HAS(error.message, cause);                                                          \
    } while (0)

TEST(the_defaults_are_loopback_and_no_waiting) {
    clearenv();
    ck_assert_int_eq(settings_read(0, NULL, &settings, &error), ST_OK);
    ck_assert_int_eq(settings.listen.count, 1);
    ck_assert_str_eq(settings.listen.items[0], "127.0.0.1:8000");
    ck_assert(!settings.public && settings.max_wait_ms == 0 && settings.path_count == 0);
}

TEST(a_flag_beats_a_variable_which_beats_the_file) {
    clearenv();
    setenv(
        "SACCADE_CONFIG",
        write_test_file("s.json",
                        "{\"threads\": 1, \"max_batch\": 1, \"max_body\": \"1K\", \"public\": true,"
                        " \"listen\": [\"a:1\", \"b:2\"]}"),
        1);
    setenv("SACCADE_THREADS", "2", 1);
    setenv("SACCADE_MAX_BATCH", "2", 1);
    setenv("SACCADE_PORT", "tcp://set-by-kubernetes", 1);
    ck_assert_int_eq(READ("--threads=3", "m.pt"), ST_OK);
    ck_assert(settings.threads == 3 && settings.max_batch == 2 && settings.max_body == 1024);
    ck_assert(settings.public && settings.listen.count == 2 && settings.path_count == 1);
    ck_assert_int_eq(READ("--public=false"), ST_OK);
    ck_assert(!settings.public);
}

TEST(a_list_comes_whole_from_one_source) {
    clearenv();
    setenv("SACCADE_LISTEN", "a:1, b:2,c:3", 1);
    ck_assert_int_eq(READ("--public"), ST_OK);
    ck_assert_int_eq(settings.listen.count, 3);
    ck_assert_str_eq(settings.listen.items[1], "b:2");
    ck_assert_int_eq(READ("--listen", "d:4", "--listen=e:5", "--", "--odd.pt"), ST_OK);
    ck_assert_int_eq(settings.listen.count, 2);
    ck_assert_str_eq(settings.paths[0], "--odd.pt");
}

TEST(a_mistake_is_named_as_it_was_spelt) {
    clearenv();
    ASSERT_REFUSED("no flag --thread (did you mean \"--threads\"?);", "--thread", "2");
    ASSERT_REFUSED("--threads needs a value", "--threads");
    ASSERT_REFUSED("--ready-file needs a value", "--ready-file", "--public");
    ASSERT_REFUSED("--threads must be a whole number from 1 to 1024, or auto, not '0'",
                   "--threads=0");
    ASSERT_REFUSED("--kernels must be auto, off, portable, neon, avx2 or avx512", "--kernels=sse");
    ASSERT_REFUSED("No such file", "--config", "/no/such.json");
    char *path = (char *)write_test_file("s.json", "{\"max-batch\": 2}");
    ASSERT_REFUSED("\"max-batch\" is unknown (did you mean \"max_batch\"?); the keys are listen, ",
                   "--config", path);
    ASSERT_REFUSED("not 'flaot16' (did you mean \"float16\"?)", "--precision=flaot16");
    ASSERT_REFUSED("not 'Auto' (did you mean \"auto\"?)", "--threads=Auto");
    write_test_file("s.json", "{\"threads\": true}");
    ASSERT_REFUSED("\"threads\" must be", "--threads=1", "--config", path);
    setenv("SACCADE_MAX_BODY", "lots", 1);
    ASSERT_REFUSED("SACCADE_MAX_BODY must be a size", "--public");
}

TEST(a_list_holds_long_paths) {
    clearenv();
    char path[1026] = "";
    memset(path, 'x', 1024);
    ck_assert_int_eq(READ("--op-library", path, "--op-library", path), ST_OK);
    ck_assert_str_eq(settings.op_library.items[1], path);
    path[1024] = 'x';
    ASSERT_REFUSED("1 to 1024 bytes", "--op-library", path);
}
