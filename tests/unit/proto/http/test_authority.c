#include "proto/http/authority.h"
#include "tests/unit/unit.h"

TEST(a_host_has_one_spelling) {
    static const struct {
        const char *text, *host;
        int port;
        bool is_address;
    } cases[] = {
        {"localhost", "localhost", NO_PORT, false},
        {"My_Box.Example.:08000", "my_box.example", 8000, false},
        {"127.0.0.1:65535", "127.0.0.1", 65535, true},
        {"127.1", "127.1", NO_PORT, true},
        {"127.0.0.1.example", "127.0.0.1.example", NO_PORT, false},
        {"[0:0:0:0:0:0:0:1]:0", "[::1]", 0, true},
        {"[2001:DB8::1]", "[2001:db8::1]", NO_PORT, true},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        struct authority found;
        ck_assert_msg(authority_parse(cases[i].text, &found), "%s", cases[i].text);
        ck_assert_str_eq(found.host, cases[i].host);
        ck_assert_int_eq(found.port, cases[i].port);
        ck_assert_int_eq(found.is_address, cases[i].is_address);
    }
}

TEST(anything_more_or_less_is_no_host) {
    static const char *const texts[] = {"",
                                        ".",
                                        ".localhost",
                                        ":80",
                                        "a:",
                                        "a:65536",
                                        "a:000080",
                                        "a:-1",
                                        "a:8x",
                                        "a:1:2",
                                        "a/",
                                        "a b",
                                        "a@localhost",
                                        "localhost:80@a",
                                        "a,b",
                                        "\xc3\xa9",
                                        "::1",
                                        "[",
                                        "[]",
                                        "[::1",
                                        "[a]",
                                        "[::1]80",
                                        "[::1].example",
                                        "*"};
    struct authority found;
    for (int i = 0; i < LENGTH(texts); i++)
        ck_assert_msg(!authority_parse(texts[i], &found), "%s", texts[i]);
}

TEST(a_long_host_is_refused_and_not_cut) {
    struct authority found;
    char text[sizeof found.host + 1] = {0};
    memset(text, 'a', sizeof found.host - 1);
    ck_assert(authority_parse(text, &found));
    text[sizeof found.host - 1] = 'a';
    ck_assert(!authority_parse(text, &found));
    text[0] = '[';
    text[sizeof found.host - 1] = ']';
    ck_assert(!authority_parse(text, &found));
}

static bool same_origin(const char *a, const char *b) {
    struct origin first;
    struct origin second;
    ck_assert(origin_parse(a, &first) && origin_parse(b, &second));
    return origin_equals(&first, &second);
}

TEST(origins_differ_by_scheme_host_or_port) {
    ck_assert(same_origin("HTTPS://App.Example:443", "https://app.example"));
    ck_assert(same_origin("http://app.example:80", "http://app.example"));
    ck_assert(same_origin("chrome-extension://abc", "chrome-extension://abc"));
    ck_assert(!same_origin("http://app.example:443", "https://app.example"));
    ck_assert(!same_origin("https://app.example:80", "https://app.example"));
    ck_assert(!same_origin("https://app.example.org", "https://app.example"));

    static const char *const texts[] = {"",          "null",    "a",         "://a",
                                        "http:/a",   "http://", "http://a/", "http://a http://b",
                                        "http://u@a"};
    struct origin origin;
    for (int i = 0; i < LENGTH(texts); i++)
        ck_assert_msg(!origin_parse(texts[i], &origin), "%s", texts[i]);
}

static bool is_at(const char *origin_text, const char *host_text) {
    struct origin origin;
    struct authority host;
    ck_assert(origin_parse(origin_text, &origin) && authority_parse(host_text, &host));
    return origin_is_at(&origin, &host);
}

TEST(a_host_with_no_port_has_that_of_the_pages_scheme) {
    ck_assert(is_at("http://a", "a") && is_at("https://a", "a") && is_at("https://a", "a:443"));
    ck_assert(is_at("http://a:8000", "A:8000") && is_at("https://a:8000", "a:8000"));
    ck_assert(!is_at("http://a", "a:443") && !is_at("http://a:8000", "a"));
    ck_assert(!is_at("http://a", "b") && !is_at("app://a", "a") && !is_at("app://a:1", "a:1"));
}
