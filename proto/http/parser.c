/* The head is copied into one buffer as it arrives and llhttp reads it there, so that the pieces it
 * reports lie end to end. Every byte that is not body passes through check_line_byte, because
 * llhttp 8 accepts bare line feeds and folded lines, and no version counts them. */
#include "proto/http/parser.h"

#include <llhttp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Chunks of one byte take five of framing; more than this is padding meant to waste our time. */
enum { MAX_FRAMING_PER_BODY_BYTE = 8 };

struct span {
    char *start;
    size_t length;
};

struct message {
    size_t head_size;
    size_t line_length;
    char previous;
    bool started, head_complete, complete;
    struct span target, name, value;
    uint64_t body_bytes, framing_bytes;
    const char *unchecked; /* during a feed: where the framing that is not yet checked begins */
    struct error *error;
    bool refused; /* by a callback, which has set error */
};

struct http_parser {
    llhttp_t llhttp;
    llhttp_settings_t settings;
    http_body_fn *on_body;
    void *context;
    struct message message;
    struct http_request request;
    char head[HTTP_MAX_HEAD_BYTES];
};

static enum status malformed(struct error *error, const char *cause) {
    return FAIL(error, ST_BAD_REQUEST, "the request is not valid HTTP/1.1: %s", cause);
}

static enum status check_line_byte(struct message *message, char byte, struct error *error) {
    if ((byte == '\n') != (message->previous == '\r'))
        return malformed(error, "each line must end in CR LF");
    if ((byte == ' ' || byte == '\t') && message->previous == '\n')
        return malformed(error, "a line may not begin with a space");
    message->previous = byte;
    return ST_OK;
}

static enum status check_framing(struct message *message, const char *end) {
    for (; message->unchecked < end; message->unchecked++, message->framing_bytes++)
        TRY(check_line_byte(message, *message->unchecked, message->error));
    if (message->framing_bytes >
        HTTP_MAX_HEAD_BYTES + MAX_FRAMING_PER_BODY_BYTE * message->body_bytes)
        return malformed(message->error, "its chunk sizes and trailers are too long");
    return ST_OK;
}

/* Trailers come through the header callbacks too, and must not pass for headers. */
static int extend(struct http_parser *parser, struct span *span, const char *at, size_t length) {
    if (parser->message.head_complete || length == 0) return 0;
    if (!span->start) span->start = parser->head + (at - parser->head);
    span->length += length;
    return 0;
}

static int on_target(llhttp_t *llhttp, const char *at, size_t length) {
    struct http_parser *parser = llhttp->data;
    return extend(parser, &parser->message.target, at, length);
}

static int on_name(llhttp_t *llhttp, const char *at, size_t length) {
    struct http_parser *parser = llhttp->data;
    return extend(parser, &parser->message.name, at, length);
}

static int on_value(llhttp_t *llhttp, const char *at, size_t length) {
    struct http_parser *parser = llhttp->data;
    return extend(parser, &parser->message.value, at, length);
}

/* Ends the text in place, over the delimiter that llhttp has already passed. */
static char *finish_span(struct span *span) {
    static char empty[] = "";
    struct span text = *span;
    *span = (struct span){0};
    if (!text.start) return empty;
    while (text.length && strchr(" \t", text.start[text.length - 1])) text.length--;
    text.start[text.length] = '\0';
    return text.start;
}

static int on_header_complete(llhttp_t *llhttp) {
    struct http_parser *parser = llhttp->data;
    struct message *message = &parser->message;
    struct http_request *request = &parser->request;
    if (message->head_complete) return 0;
    if (request->header_count < HTTP_MAX_HEADERS)
        request->headers[request->header_count] =
            (struct http_header){finish_span(&message->name), finish_span(&message->value)};
    request->header_count++;
    return 0;
}

static int on_head_complete(llhttp_t *llhttp) {
    struct http_parser *parser = llhttp->data;
    parser->message.head_complete = true;
    parser->request.keep_alive = llhttp_should_keep_alive(llhttp);
    parser->request.chunked = llhttp->flags & F_CHUNKED;
    parser->request.content_length = parser->request.chunked ? 0 : llhttp->content_length;
    return 0;
}

static int on_body_piece(llhttp_t *llhttp, const char *at, size_t length) {
    struct http_parser *parser = llhttp->data;
    struct message *message = &parser->message;
    if (length == 0) return 0;
    message->refused = check_framing(message, at) != ST_OK ||
                       parser->on_body(parser->context, at, length, message->error) != ST_OK;
    message->unchecked = at + length;
    message->body_bytes += length;
    return message->refused ? -1 : 0;
}

static int on_complete(llhttp_t *llhttp) {
    struct http_parser *parser = llhttp->data;
    parser->message.complete = true;
    return HPE_PAUSED;
}

static enum status execute(struct http_parser *parser, const char *data, size_t size,
                           struct error *error) {
    llhttp_errno_t result = llhttp_execute(&parser->llhttp, data, size);
    if (parser->message.refused) return error->status;
    if (result == HPE_OK || parser->message.complete) return ST_OK;
    const char *reason = llhttp_get_error_reason(&parser->llhttp);
    return malformed(error, reason ? reason : llhttp_errno_name(result));
}

static int count_headers(const struct http_request *request, const char *name) {
    int count = 0;
    for (int i = 0; i < request->header_count; i++)
        count += strcasecmp(request->headers[i].name, name) == 0;
    return count;
}

static enum status check_headers(struct http_request *request, struct error *error) {
    int hosts = count_headers(request, "Host");
    /* HTTP/1.0 needs none, and load balancers' health checks send none. */
    if (hosts > 1 || (!hosts && !request->http_1_0))
        return malformed(error, "it needs one Host header");
    if (count_headers(request, "") > 0) return malformed(error, "a header has no name");
    const char *coding = http_header(request, "Transfer-Encoding");
    if (coding && (count_headers(request, "Transfer-Encoding") > 1 || request->http_1_0 ||
                   strcasecmp(coding, "chunked") != 0 || !request->chunked))
        return malformed(error, "Transfer-Encoding may only be \"chunked\"");
    return http_read_expect(request, error);
}

enum status http_read_expect(struct http_request *request, struct error *error) {
    const char *expect = http_header(request, "Expect");
    if (expect && *expect && strcasecmp(expect, "100-continue") != 0)
        return FAIL(error, ST_EXPECTATION_FAILED, "Expect may only be \"100-continue\"");
    request->expects_continue = expect && *expect && !request->http_1_0;
    return ST_OK;
}

enum status http_refuse_header_count(struct error *error) {
    return FAIL(error, ST_HEADERS_TOO_LARGE, "the request has more than %d headers; send fewer",
                HTTP_MAX_HEADERS);
}

enum status http_refuse_head_size(struct error *error) {
    return FAIL(error, ST_HEADERS_TOO_LARGE,
                "the request line and headers are over %d bytes; shorten them",
                HTTP_MAX_HEAD_BYTES);
}

void http_split_target(char *target, struct http_request *request) {
    target[strcspn(target, "#")] = '\0';
    request->query = strchrnul(target, '?');
    if (*request->query) *request->query++ = '\0';
    const char *authority = target[0] == '/' ? NULL : strstr(target, "://"); /* from a proxy */
    const char *path = authority ? strchr(authority + 3, '/') : target;
    request->path = path ? path : "/";
}

static enum status finish_head(struct http_parser *parser, struct error *error) {
    struct message *message = &parser->message;
    struct http_request *request = &parser->request;
    if (request->header_count > HTTP_MAX_HEADERS) {
        request->header_count = HTTP_MAX_HEADERS;
        return http_refuse_header_count(error);
    }
    if (!message->head_complete || !message->target.start) return malformed(error, "bad head");
    const char *version = message->target.start + message->target.length;
    request->http_1_0 = strncmp(version, " HTTP/1.0\r", 10) == 0;
    if (!request->http_1_0 && strncmp(version, " HTTP/1.1\r", 10) != 0)
        return malformed(error, "the first line must end in HTTP/1.1 or HTTP/1.0");
    request->method = llhttp_method_name((llhttp_method_t)parser->llhttp.method);
    http_split_target(finish_span(&message->target), request);
    return check_headers(request, error);
}

static enum status feed_head(struct http_parser *parser, const char *data, size_t size,
                             size_t *used, struct error *error) {
    struct message *message = &parser->message;
    size_t first = message->head_size;
    bool ended = false;
    for (*used = 0; *used < size && !ended; ++*used) {
        char byte = data[*used];
        if (message->head_size == HTTP_MAX_HEAD_BYTES) return http_refuse_head_size(error);
        TRY(check_line_byte(message, byte, error));
        parser->head[message->head_size++] = byte;
        if (byte == '\n') {
            ended = message->started && message->line_length == 0;
            message->line_length = 0;
        } else if (byte != '\r') {
            message->started = true;
            message->line_length++;
        }
    }
    TRY(execute(parser, parser->head + first, *used, error));
    return ended ? finish_head(parser, error) : ST_OK;
}

static enum status feed_body(struct http_parser *parser, const char *data, size_t size,
                             size_t *used, struct error *error) {
    struct message *message = &parser->message;
    message->unchecked = data;
    message->error = error;
    TRY(execute(parser, data, size, error));
    *used = message->complete ? (size_t)(llhttp_get_error_pos(&parser->llhttp) - data) : size;
    return check_framing(message, data + *used);
}

enum http_event http_parser_feed(struct http_parser *parser, const char *data, size_t size,
                                 size_t *used, struct error *error) {
    struct message *message = &parser->message;
    *used = 0;
    if (message->complete) return PARSED_COMPLETE;
    if (size == 0) return PARSED_PART;
    if (!message->head_complete) {
        if (feed_head(parser, data, size, used, error) != ST_OK) return PARSED_ERROR;
        return message->head_complete ? PARSED_HEAD : PARSED_PART;
    }
    if (feed_body(parser, data, size, used, error) != ST_OK) return PARSED_ERROR;
    return message->complete ? PARSED_COMPLETE : PARSED_PART;
}

/* Starting llhttp afresh also drops the pause that follows an Upgrade header, which we ignore. */
void http_parser_reset(struct http_parser *parser) {
    llhttp_init(&parser->llhttp, HTTP_REQUEST, &parser->settings);
    parser->llhttp.data = parser;
    parser->message = (struct message){0};
    parser->request = (struct http_request){0};
}

struct http_parser *http_parser_create(http_body_fn *on_body, void *context) {
    struct http_parser *parser = malloc(sizeof *parser);
    if (!parser) return NULL;
    parser->settings = (llhttp_settings_t){.on_url = on_target,
                                           .on_header_field = on_name,
                                           .on_header_value = on_value,
                                           .on_header_value_complete = on_header_complete,
                                           .on_headers_complete = on_head_complete,
                                           .on_body = on_body_piece,
                                           .on_message_complete = on_complete};
    parser->on_body = on_body;
    parser->context = context;
    http_parser_reset(parser);
    return parser;
}

void http_parser_destroy(struct http_parser *parser) {
    free(parser);
}

bool http_parser_started(const struct http_parser *parser) {
    return parser->message.started;
}

const struct http_request *http_parser_request(const struct http_parser *parser) {
    return &parser->request;
}

const char *http_header(const struct http_request *request, const char *name) {
    for (int i = 0; i < request->header_count; i++)
        if (strcasecmp(request->headers[i].name, name) == 0) return request->headers[i].value;
    return NULL;
}

double http_entry_quality(const char *entry) {
    size_t length = strcspn(entry, ",");
    for (size_t i = 0; i + 1 < length; i++)
        if (strncasecmp(entry + i, "q=", 2) == 0) return strtod(entry + i + 2, NULL);
    return 1;
}
