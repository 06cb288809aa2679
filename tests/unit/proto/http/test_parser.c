#include "proto/core/buffer.h"
#include "proto/http/parser.h"
#include "tests/unit/unit.h"

#define HEAD "POST /infer HTTP/1.1\r\nHost: x\r\n"
#define CHUNKED HEAD "Transfer-Encoding: chunked\r\n\r\n"

static enum status note_body(void *context, const char *data, size_t size, struct error *error) {
    (void)error;
    buffer_append(context, data, size);
    return ST_OK;
}

/* Each request as "METHOD path?query body[X-Note].", with "!" for the dot if it closes the
 * connection; an error ends the transcript with its <code>. */
static struct buffer transcribe(const char *data, size_t size, size_t piece) {
    struct buffer log = {0};
    struct http_parser *parser = http_parser_create(note_body, &log);
    const struct http_request *request = http_parser_request(parser);
    struct error error;
    for (enum http_event event = PARSED_HEAD;
         event != PARSED_ERROR && (size || event != PARSED_PART);) {
        size_t used;
        event = http_parser_feed(parser, data, size < piece ? size : piece, &used, &error);
        data += used;
        size -= used;
        const char *note = event == PARSED_COMPLETE ? http_header(request, "x-note") : NULL;
        if (event == PARSED_HEAD)
            buffer_printf(&log, "%s %s?%s ", request->method, request->path, request->query);
        if (note) buffer_printf(&log, "[%s]", note);
        if (event == PARSED_COMPLETE) {
            buffer_append_text(&log, request->keep_alive ? "." : "!");
            http_parser_reset(parser);
        }
        if (event == PARSED_ERROR) buffer_printf(&log, "<%s>", status_code(error.status));
    }
    http_parser_destroy(parser);
    return log;
}

/* The transcript must be the same however the bytes are split.
 * A lone <code> stands for that error at any point before a request is complete. */
static void expect(const char *text, const char *expected) {
    static const size_t pieces[] = {1, 2, 3, 7, 50, SIZE_MAX};
    for (int i = 0; i < LENGTH(pieces); i++) {
        struct buffer log = transcribe(text, strlen(text), pieces[i]);
        const char *actual = buffer_text(&log);
        if (*expected == '<') actual = strchr(actual, '.') ? actual : strchrnul(actual, '<');
        ck_assert_msg(strcmp(actual, expected) == 0, "in pieces of %zu, %.200s\ngave %.200s",
                      pieces[i], text, actual);
        buffer_free(&log);
    }
}

TEST(pipelined_requests_come_out_one_by_one) {
    expect("\r\nGET /a?b=1 HTTP/1.1\r\nHost: x\r\nEmpty:\r\nX-NOTE:  hi there \t\r\n\r\n" HEAD
           "Content-Length: 3\r\n\r\nabc" CHUNKED "2;ext=1\r\nde\r\n1\r\n\n\r\n0\r\n\r\n"
           "GET http://x:1/c HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n",
           "GET /a?b=1 [hi there].POST /infer? abc.POST /infer? de\n.GET /c? !");
}

TEST(http_1_0_closes_unless_asked_not_to) {
    expect("GET / HTTP/1.0\r\n\r\n", "GET /? !");
    expect("GET / HTTP/1.0\r\nHost: x\r\nConnection: keep-alive\r\n\r\n", "GET /? .");
}

TEST(a_trailer_cannot_pass_for_a_header) {
    expect(CHUNKED "1\r\na\r\n0\r\nX-Note: trailer\r\n\r\n", "POST /infer? a.");
}

TEST(an_offer_to_upgrade_is_ignored) {
    expect(HEAD "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\nab"
                "GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n" HEAD
                "\r\n",
           "POST /infer? ab.GET /? .POST /infer? .");
}

/* Proxies disagree about each of these, and some versions and modes of llhttp accept them. */
TEST(ambiguous_requests_are_refused) {
    static const char *const cases[] = {
        HEAD "A: b\rC: d\r\n\r\n",
        HEAD "A:\rxTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        HEAD "\rx",
        CHUNKED "1\rxa\r\n0\r\n\r\n",
        CHUNKED "1\r\naxx0\r\n\r\n",
        CHUNKED "1\na\r\n0\r\n\r\n",
        CHUNKED "0\r\n\n",
        CHUNKED "0\r\nA: b\r\n c\r\n\r\n",
        HEAD "A: b\nC: d\r\n\r\n",
        "GET / HTTP/1.1\nHost: x\r\n\r\n",
        HEAD "\n",
        HEAD "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        HEAD "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n0\r\n\r\n",
        HEAD "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
        HEAD "Content-Length: 1\r\nTransfer-Encoding:\r\n\r\na",
        HEAD "Content-Length : 1\r\n\r\na",
        HEAD "Content-Length: -1\r\n\r\n",
        HEAD "Content-Length:\r\n\r\n",
        HEAD "Content-Length: 18446744073709551616\r\n\r\n",
        HEAD "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
        HEAD "A : b\r\n\r\n",
        HEAD "A B: c\r\n\r\n",
        HEAD ": c\r\n\r\n",
        HEAD "A: b\r\n c\r\n\r\n",
        HEAD "A: b\r\n\tc\r\n\r\n",
        "GET /a\tb HTTP/1.1\r\nHost: x\r\n\r\n",
        "GET /\xc3\xa9 HTTP/1.1\r\nHost: x\r\n\r\n",
        HEAD "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        HEAD "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        HEAD "Transfer-Encoding: identity\r\n\r\n",
        "POST / HTTP/1.0\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "GET /\r\nHost: x\r\n\r\n",
        "GET / HTTP/0.9\r\nHost: x\r\n\r\n",
        "GET / HTTP/2.0\r\nHost: x\r\n\r\n",
        "GET / RTSP/1.0\r\nHost: x\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "GET / HTTP/1.1\r\n\r\n",
        HEAD "Host: y\r\n\r\n",
        "\x16\x03\x01\x02",
    };
    for (int i = 0; i < LENGTH(cases); i++) expect(cases[i], "<bad_request>");
    expect(HEAD "Expect: magic\r\n\r\n", "<expectation_failed>");
}

static void expect_repeated(const char *before, const char *part, size_t times, const char *after,
                            const char *expected) {
    struct buffer text = {0};
    buffer_append_text(&text, before);
    while (times--) buffer_append_text(&text, part);
    buffer_append_text(&text, after);
    expect(buffer_text(&text), expected);
    buffer_free(&text);
}

TEST(everything_that_is_not_body_is_limited) {
    size_t room = HTTP_MAX_HEAD_BYTES - strlen(HEAD "A: \r\n\r\n");
    expect_repeated(HEAD "A: ", "a", room, "\r\n\r\n", "POST /infer? .");
    expect_repeated(HEAD "A: ", "a", room + 1, "\r\n\r\n", "<headers_too_large>");
    expect_repeated(HEAD, "A: b\r\n", HTTP_MAX_HEADERS - 1, "\r\n", "POST /infer? .");
    expect_repeated(HEAD, "A: b\r\n", HTTP_MAX_HEADERS, "\r\n", "<headers_too_large>");
    expect_repeated("", "\r\n", HTTP_MAX_HEAD_BYTES, HEAD "\r\n", "<headers_too_large>");
    expect_repeated(CHUNKED, "0", HTTP_MAX_HEAD_BYTES + 1, "1\r\na\r\n0\r\n\r\n", "<bad_request>");
    expect_repeated(CHUNKED "0\r\n", "A: b\r\n", HTTP_MAX_HEAD_BYTES, "\r\n", "<bad_request>");
}

TEST(random_damage_gives_the_same_verdict_whole_and_in_pieces) {
    static const char good[] =
        CHUNKED "2\r\nab\r\n0\r\nA: b\r\n\r\n" HEAD "Content-Length: 1\r\n\r\nc";
    static const char bytes[] = "\r\n \t:0a;\0\x80";
    for (int round = 0; round < 5000; round++) {
        char damaged[sizeof good];
        memcpy(damaged, good, sizeof good);
        for (int i = 0; i < 2; i++)
            damaged[random_bits() % sizeof good] = bytes[random_bits() % sizeof bytes];
        struct buffer logs[] = {transcribe(damaged, sizeof good - 1, SIZE_MAX),
                                transcribe(damaged, sizeof good - 1, 1 + random_bits() % 9)};
        int completed[2] = {0};
        for (int i = 0; i < 2; i++) {
            for (size_t at = 0; at < logs[i].size; at++) completed[i] += logs[i].data[at] == '.';
            buffer_free(&logs[i]);
        }
        ck_assert_int_eq(completed[0], completed[1]);
    }
}
