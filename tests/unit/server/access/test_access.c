#include "server/access/access.h"
#include "server/access/hosts.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <sys/stat.h>

#define OLD "old-0123456789abcdef"
#define NEW "new-0123456789abcdef"
#define ARGUMENTS(...)                                                                             \
    LENGTH(((char *[]){__VA_ARGS__})), (char *[]) {                                                \
        __VA_ARGS__                                                                                \
    }

static struct settings settings;
static struct error error;

static const struct settings *configured(int count, char **arguments) {
    clearenv();
    ck_assert_int_eq(settings_read(count, arguments, &settings, &error), ST_OK);
    return &settings;
}

static bool knows(const struct hosts *hosts, const char *text) {
    struct authority host;
    ck_assert(authority_parse(text, &host));
    return hosts_include(hosts, &host);
}

TEST(the_known_hosts_are_those_listened_on_or_allowed) {
    struct hosts hosts;
    configured(
        ARGUMENTS("--listen=Box.Test:8000,unix:80,nonsense:", "--allow-host=*.lab.test:1,*"));
    ck_assert_int_eq(hosts_configure(&hosts, &settings, &error), ST_OK);
    ck_assert(knows(&hosts, "box.test:9") && knows(&hosts, "a.b.lab.test") && hosts.accept_any);
    ck_assert(!knows(&hosts, "a.box.test") && !knows(&hosts, "unix") && !knows(&hosts, "other"));
    ck_assert(!knows(&hosts, "lab.test") && !knows(&hosts, "alab.test"));
    ck_assert(!knows(&hosts, "a.lab.test.other"));
}

TEST(a_bad_list_is_refused_with_the_right_form) {
    static const struct {
        char *argument;
        const char *saying;
    } cases[] = {
        {"--allow-origin=app.example", "such as https://app.example, or else *, not 'app.example'"},
        {"--allow-origin=https://app.example/page", "no path"},
        {"--allow-origin=https://*.example", "wildcard"},
        {"--allow-origin=https://b\xC3\xBC\x63her.example", "ASCII"},
        {"--allow-origin=/", "SCHEME://HOST"},
        {"--allow-origin=null", "serve it over HTTP"},
        {"--allow-origin=file://", "serve it over HTTP"},
        {"--allow-host=https://vision.example", "no scheme"},
        {"--allow-host=vision.*", "*.example"},
        {"--allow-host=*.", "*.example"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        struct access *access;
        configured(ARGUMENTS(cases[i].argument));
        ck_assert_int_eq(access_create(&settings, NULL, &access, &error), ST_BAD_SETTING);
        ASSERT_HAS(error.message, cases[i].saying);
        access_destroy(access);
    }
}

static bool admits(const struct access *access, const char *credentials) {
    static struct http_request request = {.method = "GET", .header_count = 1};
    request.headers[0] = (struct http_header){"authorization", credentials};
    struct buffer headers = {0};
    enum access_verdict verdict =
        access_judge(access, &request, -1, ACCESS_GUARDED, &headers, &error);
    buffer_free(&headers);
    return verdict == ACCESS_GRANTED;
}

static char *write_tokens(const char *text) {
    const char *path = write_test_file("tokens", text);
    chmod(path, 0600);
    return (char *)path;
}

TEST(a_reload_during_another_sees_the_newest_file) {
    uv_loop_t loop;
    struct access *access;
    configured(ARGUMENTS("--token-file", write_tokens(OLD)));
    ck_assert_int_eq(access_create(&settings, NULL, &access, &error), ST_OK);
    ck_assert_int_eq(uv_loop_init(&loop), 0);
    access_reload(access, &loop);
    uv_sleep(20); /* It has then most likely read the old file. The test holds either way. */
    write_tokens(NEW);
    access_reload(access, &loop);
    ck_assert(admits(access, "Bearer " OLD) && !admits(access, "Bearer " NEW));
    uv_run(&loop, UV_RUN_DEFAULT);
    ck_assert(!admits(access, "Bearer " OLD) && admits(access, "Bearer " NEW));
    ck_assert_int_eq(uv_loop_close(&loop), 0);
    access_destroy(access);
}
