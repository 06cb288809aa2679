#include "proto/http/field_list.h"

#include "proto/core/text.h"

/* A few bytes that index the header table can stand for kilobytes. */
enum { MAX_READ_BYTES = 2 * HTTP_MAX_HEAD_BYTES };

bool field_list_add(struct field_list *list, struct slice name, struct slice value) {
    list->bytes += name.size + value.size + strlen(": \r\n");
    if (list->is_read || list->bytes > HTTP_MAX_HEAD_BYTES) return list->bytes <= MAX_READ_BYTES;
    buffer_append(&list->text, name.data, name.size);
    buffer_append(&list->text, "", 1);
    buffer_append(&list->text, value.data, value.size);
    buffer_append(&list->text, "", 1);
    list->count++;
    return true;
}

/* False if there is no room for it. */
static bool read_field(const char *name, char *value, struct http_request *request) {
    int64_t length;
    if (strcmp(name, ":method") == 0) request->method = value;
    if (strcmp(name, ":path") == 0) http_split_target(value, request);
    if (strcmp(name, "content-length") == 0 && text_to_integer(value, 0, INT64_MAX, &length)) {
        request->content_length = length;
        request->chunked = false;
    }
    /* :authority comes first, and takes the place of any Host. */
    if (strcmp(name, ":authority") == 0) name = "host";
    if (*name == ':' || (strcmp(name, "host") == 0 && http_header(request, "host"))) return true;
    if (request->header_count == HTTP_MAX_HEADERS) return false;
    request->headers[request->header_count++] = (struct http_header){name, value};
    return true;
}

enum status field_list_read(struct field_list *list, bool has_body, struct http_request *request,
                            struct error *error) {
    static char nothing[] = "";
    request->method = request->path = request->query = nothing;
    request->http_2 = request->keep_alive = true;
    request->chunked = has_body;
    list->is_read = true;
    if (list->text.failed) return FAIL_MEMORY(error);
    char *name = list->text.data;
    for (int i = 0; i < list->count; i++) {
        char *value = name + strlen(name) + 1, *next = value + strlen(value) + 1;
        if (!read_field(name, value, request)) return http_refuse_header_count(error);
        name = next;
    }
    if (list->bytes > HTTP_MAX_HEAD_BYTES) return http_refuse_head_size(error);
    return http_read_expect(request, error);
}

int field_list_split(struct slice lines, nghttp2_nv *fields, int room) {
    int count = 0;
    for (; lines.size && count < room; count++) {
        const char *colon = memchr(lines.data, ':', lines.size);
        struct slice name = slice_take(&lines, colon - lines.data);
        slice_take(&lines, strlen(": "));
        const char *end = memchr(lines.data, '\r', lines.size);
        struct slice value = slice_take(&lines, end - lines.data);
        slice_take(&lines, strlen("\r\n"));
        fields[count] =
            (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.size, value.size};
    }
    return count;
}
