/* HTTP/1.1, HTTP/2 and gRPC on a real socket and loop. The input is a script for the client, for
 * the routes and for the clocks, so that their events come in any order. */
#include "proto/grpc/framing.h"
#include "server/http/http1.h"
#include "server/routes/admin_request.h"
#include "server/routes/routes.h"
#include "tests/fuzz/fuzz.h"

#include <nghttp2/nghttp2.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_ROUTES = 16, MAX_STEPS = 200, LARGE_BYTES = 70000, NEVER_MS = 1000000 };

static uv_loop_t loop;
static struct service service;
static struct connections all;
static struct metrics metrics;
static struct slice script;
static int client;
static uint32_t last_stream;
static char filler[LARGE_BYTES];

static unsigned take_byte(void) {
    return script.size ? (uint8_t)*slice_take(&script, 1).data : 0;
}

static size_t take_size(void) {
    unsigned byte = take_byte();
    return byte < 250 ? byte : LARGE_BYTES >> (byte - 250);
}

/* The routes. */

static struct route {
    struct request *request; /* NULL if it is free */
    struct buffer body;
    char *part;
    bool has_ended;
} routes[MAX_ROUTES];

static void forget(void *context) {
    struct route *route = context;
    REQUIRE(route->request);
    buffer_free(&route->body);
    free(route->part);
    *route = (struct route){0};
}

static void on_sent(void *context) {
    struct route *route = context;
    REQUIRE(route->part && !route->request->is_writing);
    free(route->part);
    route->part = NULL;
}

static void answer(struct route *route, enum status status) {
    struct request *request = route->request;
    struct http_response response = {200, "application/json"};
    if (route->part) return;
    if (request->is_in_parts) {
        request_end_parts(request);
    } else if (status != ST_OK) {
        request_fail(request, &(struct error){status, "no\xff "});
    } else {
        buffer_append_text(&response.body, "{\"name\":\"n\",\"inputs\":[{\"shape\":[-1]}]}");
        buffer_append(&response.rest.last, filler, take_size());
        request_reply(request, response);
    }
    forget(route);
}

static void on_data(void *context, struct slice data) {
    struct route *route = context;
    struct buffer *body = &route->body;
    REQUIRE(data.size && !route->has_ended);
    if (body->data && data.data == body->data + body->size)
        body->size += data.size;
    else
        buffer_append(body, data.data, data.size);
    if (*data.data == '!') answer(route, ST_BAD_IMAGE);
}

static void on_end(void *context, const struct error *outcome) {
    struct route *route = context;
    const struct http_request *head = route->request->head;
    REQUIRE(!route->has_ended);
    REQUIRE(outcome->status != ST_OK || head->chunked || route->body.size == head->content_length);
    route->has_ended = true;
    if (outcome->status != ST_OK) answer(route, outcome->status);
}

static const struct buffer *lend_room(void *context) {
    struct buffer *body = &((struct route *)context)->body;
    if (body->size) buffer_reserve(body, LARGE_BYTES);
    return body;
}

static void act(struct route *route) {
    static const enum status failures[] = {ST_UNKNOWN_MODEL, ST_BAD_REQUEST, ST_QUEUE_FULL};
    struct request *request = route->request;
    unsigned choice = take_byte() % 8;
    if (!request) return;
    bool can_write = request->transport->write && !route->part;
    if (choice == 0) request_read(request, (struct body_reader){on_data, on_end, route, lend_room});
    if (choice == 1 && request->reader.on_data) request_pause(request, !request->is_paused);
    if (choice == 2) answer(route, ST_OK);
    if (choice == 3) answer(route, failures[take_byte() % LENGTH(failures)]);
    if (choice == 4 && request->transport->abort) request_abort(request);
    if (choice != 5 || !can_write || !route->body.size) return;
    size_t size = take_size() + 1;
    if (!request->is_in_parts) request_begin_parts(request, "text/plain");
    route->part = calloc(size, 1);
    request_write(request, (struct slice){route->part, size});
}

void route_request(struct service *given, struct request *request) {
    struct route *route = routes;
    if (grpc_is_call(request->head)) {
        route_grpc(given, request);
        return;
    }
    while (route < routes + MAX_ROUTES && route->request) route++;
    if (route == routes + MAX_ROUTES) {
        request_fail(request, &(struct error){ST_QUEUE_FULL});
        return;
    }
    route->request = request;
    request->responder = (struct responder){forget, on_sent, route};
    act(route);
}

/* The rest of the daemon. */

void metrics_end_exchange(struct metrics *unused, struct exchange *exchange,
                          const struct http_request *head) {
    (void)unused;
    REQUIRE(exchange->began_ns && (!head || (head->method && head->path)));
    exchange_reset(exchange);
}

enum status admin_refuse_size(struct error *error) {
    return FAIL(error, ST_BODY_TOO_LARGE, "too large");
}

enum status service_check_live(const struct service *unused, struct error *error) {
    (void)unused, (void)error;
    return ST_OK;
}

enum status service_check_accepting(const struct service *unused, struct error *error) {
    (void)unused, (void)error;
    return all.draining ? ST_DRAINING : ST_OK;
}

static void on_request(void *context, struct request *request) {
    route_request(context, request);
}

static void on_closed(void *context) {
    (void)context;
}

/* The client. */

static void send_bytes(const void *data, size_t size) {
    if (size && client >= 0) send(client, data, size, MSG_NOSIGNAL);
}

static void send_frame(int type, unsigned flags, uint32_t stream, struct slice payload,
                       size_t filled) {
    size_t size = payload.size + filled;
    uint8_t header[] = {size >> 16, size >> 8, size, type, flags, 0, 0, stream >> 8, stream};
    send_bytes(header, sizeof header);
    send_bytes(payload.data, payload.size);
    send_bytes(filler, filled);
}

static void add_field(struct buffer *block, const char *name, const char *value) {
    buffer_append(block, (uint8_t[]){0, strlen(name)}, 2);
    buffer_append_text(block, name);
    buffer_append(block, (uint8_t[]){strlen(value)}, 1);
    buffer_append_text(block, value);
}

static void send_head(void) {
#define CALL(name) "/inference.GRPCInferenceService/" name
    static const char *const paths[] = {"/infer?a=b",
                                        CALL("ModelInfer"),
                                        CALL("ModelStreamInfer"),
                                        CALL("ModelMetadata"),
                                        CALL("RepositoryModelLoad"),
                                        CALL("RepositoryIndex"),
                                        "/grpc.health.v1.Health/Check",
                                        "/grpc.health.v1.Health/Watch"};
    static const char *const names[] = {"grpc-timeout", "grpc-encoding", "content-length",
                                        "expect"};
    struct buffer block = {0}, text = {0};
    unsigned path = take_byte() % LENGTH(paths), options = take_byte();
    buffer_append_text(&block, "\x83\x86"); /* POST and http */
    add_field(&block, ":path", paths[path]);
    add_field(&block, ":authority", "a");
    if (path) add_field(&block, "content-type", GRPC_MEDIA_TYPE);
    if (options & 2) {
        struct slice value = slice_take(&script, take_byte() % 16);
        add_field(&block, names[options / 4 % 4], buffer_hold_text(&text, value.data, value.size));
    }
    last_stream += last_stream ? 2 : 1;
    send_frame(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS | (options & 1), last_stream,
               (struct slice){block.data, block.size}, 0);
    buffer_free(&block);
    buffer_free(&text);
}

static uint32_t take_stream(void) {
    return last_stream - 2 * (take_byte() % (last_stream / 2 + 1));
}

/* It names a model, and has an unknown field of any size. */
static void send_message(void) {
    uint32_t stream = take_stream();
    size_t filled = take_size(), size = 7 + filled;
    uint8_t start[] = {0,   0,    size >> 16,    size >> 8,          size,        0x0a, 1,
                       'm', 0x7a, filled | 0x80, filled >> 7 | 0x80, filled >> 14};
    send_frame(NGHTTP2_DATA, take_byte() & 1, stream, (struct slice){(char *)start, sizeof start},
               filled);
}

static void send_any_frame(int type) {
    unsigned flags = take_byte();
    uint32_t stream = flags & 0x80 ? 0 : take_stream();
    size_t filled = type == NGHTTP2_DATA ? take_size() : 0;
    send_frame(type, flags & 0x7f, stream, slice_take(&script, take_byte()), filled);
}

static void expire_a_clock(void) {
    struct client_clock *clock = LIST_FIRST(&all.clocks.list);
    for (unsigned skipped = take_byte() % 4; clock && skipped; skipped--)
        clock = LIST_NEXT(clock, link);
    if (!clock || !uv_is_active((uv_handle_t *)&clock->timer)) return;
    clock->delivered_bytes = INT64_MAX;
    client_clock_allow(clock, 0);
}

static void hang_up(void) {
    if (client >= 0) close(client);
    client = -1;
}

static void take_step(void) {
    static char unread[1 << 18];
    unsigned choice = take_byte();
    switch (choice % 12) {
    case 0: send_head(); break;
    case 1: send_message(); break;
    case 2: send_any_frame(NGHTTP2_DATA); break;
    case 3: send_any_frame((int)take_byte() % 11); break;
    case 4: send_frame(NGHTTP2_RST_STREAM, 0, take_stream(), (struct slice){0}, 4); break;
    case 5: {
        struct slice bytes = slice_take(&script, take_byte());
        send_bytes(bytes.data, bytes.size);
        break;
    }
    case 6: (void)!read(client, unread, sizeof unread); break;
    case 7: expire_a_clock(); break;
    case 8:
        service.dispatcher.streams.drain_began_ns = 1;
        connections_drain(&all);
        break;
    case 9: take_byte() & 1 ? hang_up() : (void)shutdown(client, SHUT_WR); break;
    default: act(&routes[take_byte() % MAX_ROUTES]);
    }
    if (choice < 192) uv_run(&loop, UV_RUN_NOWAIT);
}

static void connect_client(void) {
    enum { SMALL_BYTES = 256 << 10 };
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    unsigned options = take_byte();
    if (options & 4) setsockopt(pair[1], SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
    service.loop = &loop;
    service.dispatcher.backlog = (struct backlog){options & 2 ? SMALL_BYTES / 16 : SMALL_BYTES};
    service.dispatcher.client_timeout_ms = NEVER_MS;
    service.dispatcher.streams.drain_began_ns = 0;
    all.on_request = on_request;
    all.on_closed = on_closed;
    all.context = &service;
    all.metrics = &metrics;
    all.backlog = &service.dispatcher.backlog;
    all.loop = all.clocks.loop = &loop;
    all.clocks.timeout_ms = NEVER_MS;
    all.max_body_bytes = SMALL_BYTES;
    all.draining = false;
    slots_init(&all.slots, 8);
    connection_adopt(&all, pair[1], false, false);
    client = pair[0];
    last_stream = 0;
    if (options & 1) return;
    send_bytes(NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN);
    send_frame(NGHTTP2_SETTINGS, 0, 0, (struct slice){0}, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!all.loop) {
        signal(SIGPIPE, SIG_IGN);
        REQUIRE(uv_loop_init(&loop) == 0);
    }
    script = (struct slice){(const char *)data, size};
    connect_client();
    for (int i = 0; i < MAX_STEPS && script.size; i++) take_step();
    hang_up();
    if (all.count) connection_close(LIST_FIRST(&all.list));
    uv_run(&loop, UV_RUN_DEFAULT);
    REQUIRE(!all.count && !all.further_streams && !all.slots.taken && !all.backlog->bytes);
    REQUIRE(LIST_EMPTY(&all.clocks.list) && !all.backlog->outsize);
    for (int i = 0; i < MAX_ROUTES; i++) REQUIRE(!routes[i].request);
    return 0;
}
