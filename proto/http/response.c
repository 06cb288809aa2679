#include "proto/http/response.h"

#include "proto/json/write.h"

static const char *reason_phrase(int status) {
    switch (status) {
    case 200: return "OK";
    case 204: return "No Content";
    case 304: return "Not Modified";
    case 400: return "Bad Request";
    case 401: return "Unauthorized";
    case 403: return "Forbidden";
    case 404: return "Not Found";
    case 405: return "Method Not Allowed";
    case 408: return "Request Timeout";
    case 409: return "Conflict";
    case 413: return "Content Too Large";
    case 415: return "Unsupported Media Type";
    case 417: return "Expectation Failed";
    case 431: return "Request Header Fields Too Large";
    case 500: return "Internal Server Error";
    case 501: return "Not Implemented";
    case 503: return "Service Unavailable";
    case 504: return "Gateway Timeout";
    case 507: return "Insufficient Storage";
    default: return "";
    }
}

struct http_response http_error_response(const struct error *error, error_writer *write) {
    struct http_response response = {.status = status_http(error->status),
                                     .media_type = "application/json"};
    if (response.status == 503) buffer_append_text(&response.headers, "Retry-After: 1\r\n");
    (write ? write : json_write_error)(&response.body, error);
    return response;
}

void http_write_header(struct buffer *out, const char *name, const char *value) {
    buffer_append_text(out, name);
    buffer_append_text(out, ": ");
    buffer_append_text(out, value);
    buffer_append_text(out, "\r\n");
}

static const char *date_of(time_t now) {
    static _Thread_local time_t written = -1;
    static _Thread_local char date[40];
    struct tm utc;
    if (now != written)
        strftime(date, sizeof date, "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &utc));
    written = now;
    return date;
}

void http_write_fields(struct buffer *out, const struct http_response *response, time_t now) {
    http_write_header(out, "Date", date_of(now));
    http_write_header(out, "X-Content-Type-Options", "nosniff");
    if (response->media_type) http_write_header(out, "Content-Type", response->media_type);
    if (response->framing == HTTP_BY_LENGTH && response->status != 204 && response->status != 304) {
        buffer_append_text(out, "Content-Length: ");
        buffer_append_number(out, response->body.size + parts_size(&response->rest), 1);
        buffer_append_text(out, "\r\n");
    }
    if (response->framing == HTTP_BY_CHUNKS) http_write_header(out, "Transfer-Encoding", "chunked");
    buffer_append(out, response->headers.data, response->headers.size);
}

void http_write_head(struct buffer *out, const struct http_response *response, bool keep_alive,
                     time_t now) {
    enum { USUAL_BYTES = 256 };
    buffer_reserve(out, USUAL_BYTES + response->headers.size);
    buffer_append_text(out, "HTTP/1.1 ");
    buffer_append_number(out, response->status, 3);
    buffer_append_text(out, " ");
    buffer_append_text(out, reason_phrase(response->status));
    buffer_append_text(out, "\r\n");
    http_write_header(out, "Connection", keep_alive ? "keep-alive" : "close");
    http_write_fields(out, response, now);
    buffer_append_text(out, "\r\n");
}

void http_response_free(struct http_response *response) {
    buffer_free(&response->headers);
    buffer_free(&response->body);
    parts_free(&response->rest);
}
