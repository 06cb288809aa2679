#include "proto/grpc/framing.h"

#include <stdlib.h>
#include <strings.h>

enum grpc_code {
    GRPC_OK = 0,
    GRPC_CANCELLED = 1,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_ABORTED = 10,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
};

bool grpc_is_call(const struct http_request *head) {
    const char *type = head->http_2 ? http_header(head, "content-type") : NULL;
    size_t length = strlen(GRPC_MEDIA_TYPE);
    return type && strncasecmp(type, GRPC_MEDIA_TYPE, length) == 0 && strchr("+;", type[length]) &&
           strcmp(head->method, "POST") == 0;
}

static enum status read_timeout(const char *text, uint64_t *timeout_ns, struct error *error) {
    static const char units[] = "numSMH";
    static const double unit_ns[] = {1, 1e3, 1e6, 1e9, 60e9, 3600e9}, most_ns = 1e18;
    enum { MAX_DIGITS = 8 };
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] && !text[digits + 1] ? strchr(units, text[digits]) : NULL;
    if (!unit || !digits || digits > MAX_DIGITS)
        return FAIL(error, ST_BAD_REQUEST,
                    "grpc-timeout must be up to 8 digits and a unit, as in 250m, not '%.32s'",
                    text);
    double ns = (double)strtoul(text, NULL, 10) * unit_ns[unit - units];
    *timeout_ns = ns < 1 ? 1 : (uint64_t)(ns < most_ns ? ns : most_ns);
    return ST_OK;
}

enum status grpc_read_head(const struct http_request *request, struct grpc_head *head,
                           struct error *error) {
    const char *timeout = http_header(request, "grpc-timeout");
    const char *coding = http_header(request, "grpc-encoding");
    const char *accepted = http_header(request, "grpc-accept-encoding");
    *head = (struct grpc_head){CODING_IDENTITY};
    if (timeout) TRY(read_timeout(timeout, &head->timeout_ns, error));
    if (!coding) return ST_OK;
    while (strcmp(content_coding_name(head->coding), coding) != 0)
        if (++head->coding == CODING_COUNT)
            return FAIL(error, ST_NOT_SUPPORTED,
                        "the grpc-encoding '%.64s' is not supported; use gzip, deflate or none",
                        coding);
    head->accepts_coding = accepted && strstr(accepted, coding);
    return ST_OK;
}

enum status grpc_read_prefix(const struct grpc_head *head, const uint8_t prefix[GRPC_PREFIX_BYTES],
                             size_t *bytes, enum content_coding *coding, struct error *error) {
    *bytes = 0;
    for (int i = 1; i < GRPC_PREFIX_BYTES; i++) *bytes = *bytes << 8 | prefix[i];
    *coding = prefix[0] ? head->coding : CODING_IDENTITY;
    if (prefix[0] > 1)
        return FAIL(error, ST_BAD_REQUEST,
                    "the body is not gRPC: a message must begin with 0 or 1");
    if (prefix[0] && head->coding == CODING_IDENTITY)
        return FAIL(error, ST_BAD_REQUEST,
                    "a message is compressed, but there is no grpc-encoding");
    return ST_OK;
}

void grpc_write_prefix(struct buffer *out, bool is_compressed, uint32_t bytes) {
    uint8_t prefix[] = {is_compressed, bytes >> 24, bytes >> 16, bytes >> 8, bytes};
    buffer_append(out, prefix, sizeof prefix);
}

/* Every 503 is UNAVAILABLE, which is what clients and proxies try again. */
static enum grpc_code code_of(enum status status) {
    switch (status_http(status)) {
    case 200: return GRPC_OK;
    case 400:
    case 415:
    case 417: return GRPC_INVALID_ARGUMENT;
    case 401: return GRPC_UNAUTHENTICATED;
    case 403: return GRPC_PERMISSION_DENIED;
    case 404: return GRPC_NOT_FOUND;
    case 405:
    case 501: return GRPC_UNIMPLEMENTED;
    case 408:
    case 504: return GRPC_DEADLINE_EXCEEDED;
    case 409: return GRPC_ABORTED;
    case 413:
    case 431:
    case 507: return GRPC_RESOURCE_EXHAUSTED;
    case 499: return GRPC_CANCELLED;
    case 503: return GRPC_UNAVAILABLE;
    default: return GRPC_INTERNAL;
    }
}

void grpc_write_status(struct buffer *out, enum status status, const char *message) {
    buffer_append_text(out, "grpc-status: ");
    buffer_append_number(out, code_of(status), 1);
    buffer_append_text(out, "\r\n");
    if (status == ST_OK) return;
    buffer_printf(out, "saccade-code: %s\r\ngrpc-message: ", status_code(status));
    for (const char *at = message; *at; at++) {
        bool is_at_edge = at == message || !at[1]; /* where HTTP/2 allows no space */
        if (*at >= ' ' + is_at_edge && *at <= '~' && *at != '%')
            buffer_append(out, at, 1);
        else
            buffer_printf(out, "%%%02X", (unsigned char)*at);
    }
    buffer_append_text(out, "\r\n");
}
