/* The same requests come out however the network cuts the bytes. The first byte sets the cut. */
#include "proto/core/buffer.h"
#include "proto/http/parser.h"
#include "tests/fuzz/fuzz.h"

static enum status on_body(void *transcript, const char *data, size_t size, struct error *error) {
    (void)error;
    buffer_append(transcript, data, size);
    return ST_OK;
}

static void record(struct buffer *transcript, const char *text) {
    REQUIRE(!strpbrk(text, "\r\n"));
    buffer_append(transcript, text, strlen(text) + 1);
}

static void record_head(struct buffer *transcript, const struct http_request *request) {
    REQUIRE(http_header(request, "Host") || request->http_1_0);
    REQUIRE(!(request->chunked && request->content_length));
    record(transcript, request->method);
    record(transcript, request->path);
    record(transcript, request->query);
    for (int i = 0; i < request->header_count; i++) {
        record(transcript, request->headers[i].name);
        record(transcript, request->headers[i].value);
    }
    bool flags[] = {request->chunked, request->keep_alive, request->expects_continue};
    buffer_append(transcript, flags, sizeof flags);
}

/* The requests that were complete. How much of a bad one is delivered depends on the cut. */
static struct buffer transcribe(const char *data, size_t size, size_t piece_bytes) {
    struct buffer transcript = {0};
    struct http_parser *parser = http_parser_create(on_body, &transcript);
    size_t complete = 0;
    size_t body_start = 0;
    enum http_event event = PARSED_PART;
    while (event != PARSED_ERROR && (size > 0 || event == PARSED_HEAD)) {
        size_t offered = size < piece_bytes ? size : piece_bytes;
        size_t used;
        struct error error;
        event = http_parser_feed(parser, data, offered, &used, &error);
        REQUIRE(used <= offered && (event != PARSED_PART || used == offered));
        data += used;
        size -= used;
        const struct http_request *request = http_parser_request(parser);
        if (event == PARSED_ERROR) require_refusal(error.status, &error);
        if (event == PARSED_HEAD) {
            record_head(&transcript, request);
            body_start = transcript.size;
        }
        if (event == PARSED_COMPLETE) {
            REQUIRE(request->chunked || transcript.size - body_start == request->content_length);
            complete = transcript.size;
            http_parser_reset(parser);
        }
    }
    http_parser_destroy(parser);
    transcript.size = complete;
    return transcript;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    struct buffer whole = transcribe((const char *)data + 1, size - 1, SIZE_MAX);
    struct buffer cut = transcribe((const char *)data + 1, size - 1, 1 + data[0] % 16);
    REQUIRE(whole.size == cut.size && (!cut.size || memcmp(whole.data, cut.data, cut.size) == 0));
    buffer_free(&whole);
    buffer_free(&cut);
    return 0;
}
