#include "proto/http/content_coding.h"

#include "proto/archive/gzip.h"

#include <stdlib.h>
#include <strings.h>

static const char *const names[CODING_COUNT] = {"identity", "gzip", "deflate"};

const char *content_coding_name(enum content_coding coding) {
    return names[coding];
}

/* CODING_COUNT if it is unknown. */
static enum content_coding find(const char *name, size_t length) {
    if (length == strlen("x-gzip") && strncasecmp(name, "x-gzip", length) == 0) return CODING_GZIP;
    enum content_coding coding = 0;
    while (coding < CODING_COUNT &&
           (strlen(names[coding]) != length || strncasecmp(name, names[coding], length) != 0))
        coding++;
    return coding;
}

enum status content_coding_of_body(const struct http_request *request,
                                   enum content_coding last_taken, enum content_coding *coding,
                                   struct error *error) {
    *coding = CODING_IDENTITY;
    for (int i = 0; i < request->header_count; i++) {
        const char *value = request->headers[i].value;
        if (strcasecmp(request->headers[i].name, "Content-Encoding") != 0 || !*value) continue;
        enum content_coding found = find(value, strlen(value));
        if (found == CODING_IDENTITY) continue;
        if (*coding != CODING_IDENTITY || found > last_taken)
            return FAIL(error, ST_UNSUPPORTED_FORMAT,
                        "the Content-Encoding '%.64s' is not supported; use gzip%s once, or none",
                        value, last_taken == CODING_DEFLATE ? " or deflate" : "");
        *coding = found;
    }
    return ST_OK;
}

enum content_coding content_coding_for_reply(const struct http_request *request) {
    const char *entry = http_header(request, "Accept-Encoding");
    double qualities[CODING_COUNT + 1] = {0};
    bool refuses_identity = false;
    for (; entry && *(entry += strspn(entry, ", \t")); entry += strcspn(entry, ",")) {
        enum content_coding coding = find(entry, strcspn(entry, ",; \t"));
        qualities[coding] = http_entry_quality(entry);
        refuses_identity |= coding == CODING_IDENTITY && qualities[coding] <= 0;
    }
    enum content_coding best =
        qualities[CODING_DEFLATE] > qualities[CODING_GZIP] ? CODING_DEFLATE : CODING_GZIP;
    bool is_chosen = refuses_identity || qualities[CODING_DEFLATE] != qualities[CODING_GZIP];
    return is_chosen && qualities[best] > qualities[CODING_IDENTITY] ? best : CODING_IDENTITY;
}

static enum status replace(struct buffer *body, struct buffer *changed, enum status status) {
    if (status == ST_OK) {
        buffer_free(body);
        *body = buffer_take(changed);
    }
    buffer_free(changed);
    return status;
}

enum status content_decode(struct buffer *body, enum content_coding coding, uint64_t max_bytes,
                           struct error *error) {
    if (coding == CODING_IDENTITY) return ST_OK;
    struct gzip_file file = {.inflated = {body->allocator},
                             .wrapper = coding == CODING_GZIP ? WRAPPER_GZIP : WRAPPER_ZLIB};
    enum status status = ST_OK;
    while (status == ST_OK && !file.done)
        status = gzip_file_step(&file, (struct slice){body->data, body->size}, max_bytes, error);
    replace(body, &file.inflated, status);
    gzip_file_free(&file);
    return status;
}

enum status content_encode(struct buffer *body, enum content_coding coding, struct error *error) {
    if (coding == CODING_IDENTITY) return ST_OK;
    struct buffer packed = {body->allocator};
    return replace(body, &packed,
                   gzip_compress((struct slice){body->data, body->size},
                                 coding == CODING_GZIP ? WRAPPER_GZIP : WRAPPER_ZLIB, &packed,
                                 error));
}
