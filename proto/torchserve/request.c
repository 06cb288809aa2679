#include "proto/torchserve/request.h"

#include "proto/http/data_url.h"
#include "proto/http/query.h"
#include "proto/torchserve/envelope.h"
#include "proto/torchserve/fields.h"

#include <stdlib.h>

struct form {
    struct torchserve_request *request;
    struct error *error;
    struct slice file;
    bool has_file;
};

static enum status add_part(struct form *form, const char *name, bool is_field,
                            struct slice content) {
    if (is_field && !names_the_file(name) && content.size < TORCHSERVE_MAX_FIELD_BYTES &&
        slice_is_text(content) && !data_url_recognise(content))
        return give_field(form->request, name, content, form->error);
    if (form->has_file)
        return FAIL(form->error, ST_BAD_STREAM,
                    "the form has more than one file; send one, or send the form to /infer");
    form->has_file = true;
    form->file = content;
    return ST_OK;
}

/* With all of the body at hand, a part's content comes in one piece. */
static enum status read_parts(struct multipart_reader *reader, struct slice body,
                              struct form *form) {
    struct member_event part = {.name = ""}, event;
    while (body.size) {
        TRY(multipart_read(reader, &body, &event, form->error));
        if (event.step == MEMBER_BEGINS) part = event;
        if (event.step == MEMBER_DATA) part.data = event.data;
        if (event.step == MEMBER_ENDS) TRY(add_part(form, part.name, part.is_field, part.data));
    }
    if (multipart_is_complete(reader)) return ST_OK;
    return FAIL(form->error, ST_BAD_STREAM,
                "the multipart body is cut short before its closing boundary; send all of it");
}

static enum status read_multipart(struct slice body, const char *boundary, struct form *form) {
    struct multipart_reader *reader = malloc(sizeof *reader);
    if (!reader) return FAIL_MEMORY(form->error);
    multipart_recognise(body, boundary, reader);
    enum status status = read_parts(reader, body, form);
    free(reader);
    return status;
}

/* curl labels every body as such a form, so only its bytes can tell. */
static bool is_url_encoded(struct slice body) {
    struct slice start = slice_take(&body, TORCHSERVE_MAX_FIELD_BYTES);
    if (!start.size || !slice_is_text(start) || envelope_recognise(start)) return false;
    return slice_starts_with(start, "data=", 5) || slice_starts_with(start, "body=", 5) ||
           memmem(start.data, start.size, "&data=", 6) ||
           memmem(start.data, start.size, "&body=", 6) ||
           memmem(start.data, start.size, "=data%3A", 8) ||
           memmem(start.data, start.size, "=data:", 6);
}

static enum status read_pair(char *name, size_t pair_bytes, struct form *form) {
    char *equals = memchr(name, '=', pair_bytes);
    if (!equals)
        return FAIL(form->error, ST_BAD_STREAM,
                    "a field of the form has no =; send it as multipart");
    char *value = equals + 1;
    size_t bytes = pair_bytes - (size_t)(value - name);
    *equals = '\0';
    /* People paste base64 in unescaped, and its + is no space. */
    if (!text_file_recognise((struct slice){value, bytes}))
        for (size_t i = 0; i < bytes; i++)
            if (value[i] == '+') value[i] = ' ';
    if (!percent_decode_bytes(value, &bytes))
        return FAIL(form->error, ST_BAD_STREAM,
                    "the form has a bad %% escape; send it as multipart");
    return add_part(form, name, true, (struct slice){value, bytes});
}

static enum status read_url_encoded(const struct buffer *body, struct form *form) {
    for (size_t at = 0, bytes; at < body->size; at += bytes + 1) {
        const char *end = memchr(body->data + at, '&', body->size - at);
        bytes = (end ? (size_t)(end - body->data) : body->size) - at;
        if (bytes) TRY(read_pair(body->data + at, bytes, form));
    }
    return ST_OK;
}

static bool is_multipart(struct slice body, const char *boundary) {
    return multipart_recognise(body, boundary, NULL) == RECOGNISED_YES;
}

bool torchserve_is_plain_file(struct slice body, const char *boundary) {
    return !is_multipart(body, boundary) && !is_url_encoded(body) && !text_file_recognise(body) &&
           !envelope_recognise(body);
}

enum status torchserve_unwrap(struct buffer *body, const char *boundary,
                              struct torchserve_request *request, struct error *error) {
    struct slice whole = {body->data, body->size};
    struct form form = {request, error};
    if (is_multipart(whole, boundary))
        TRY(read_multipart(whole, boundary, &form));
    else if (is_url_encoded(whole))
        TRY(read_url_encoded(body, &form));
    else
        form.file = whole;
    if (!form.file.size)
        return FAIL(
            error, ST_EMPTY_BODY,
            "the request holds no file; send one, as in curl -T photo.jpg or -F data=@photo.jpg");
    if (form.file.data != body->data) memmove(body->data, form.file.data, form.file.size);
    struct slice file = {body->data, body->size = form.file.size};
    if (envelope_recognise(file)) return envelope_unwrap(body, request, error);
    request->file_count = 1;
    if (!text_file_recognise(file) || text_file_decode(body->data, &body->size)) return ST_OK;
    return FAIL(error, ST_UNSUPPORTED_FORMAT,
                "the file is text, and not valid base64 or a data URL; send the image's bytes");
}

struct slice torchserve_file(const struct torchserve_request *request, const struct buffer *body,
                             int index) {
    size_t start = index ? request->ends[index - 1] : 0;
    size_t end = request->ends ? request->ends[index] : body->size;
    return (struct slice){body->data + start, end - start};
}
