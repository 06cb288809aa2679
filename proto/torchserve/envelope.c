/* Each file is decoded to the front of the body, which the scanner has already passed. */
#include "proto/torchserve/envelope.h"

#include "proto/http/data_url.h"
#include "proto/json/scan.h"
#include "proto/torchserve/fields.h"

#include <stdlib.h>

enum { SAMPLE_BYTES = 256 };

struct reader {
    struct json_scanner scanner;
    struct buffer key, text;
    char *files;
    size_t file_bytes;
    struct torchserve_request *request;
    struct error *error;
};

/* What a value's place in the JSON says that it is. */
enum role {
    ROLE_REQUEST,
    ROLE_INSTANCES,
    ROLE_FILE,
    ROLE_PARAMETER,
    ROLE_UNKNOWN, /* a file only if it says so itself, with "b64" or as a data URL */
};

/* A safetensors file may begin with any byte, but has zeros within its first eight. */
bool envelope_recognise(struct slice body) {
    body = slice_without_lead(body);
    struct slice start = slice_take(&body, SAMPLE_BYTES);
    return start.size && slice_is_text(start) && strchr("{[\"", *start.data);
}

static enum status add_file(struct reader *reader) {
    struct torchserve_request *request = reader->request;
    size_t bytes = reader->text.size;
    if (request->file_count == TORCHSERVE_MAX_FILES)
        return FAIL(reader->error, ST_BAD_STREAM, "the JSON has over %d files; send fewer",
                    TORCHSERVE_MAX_FILES);
    if (!bytes || !text_file_decode(reader->text.data, &bytes) || !bytes)
        return FAIL(reader->error, ST_BAD_STREAM,
                    "file %d of the JSON is not valid base64 or a data URL; encode the file's own "
                    "bytes, since the daemon opens no path and fetches no address",
                    request->file_count);
    size_t *ends = reallocarray(request->ends, (size_t)request->file_count + 1, sizeof *ends);
    if (!ends) return FAIL_MEMORY(reader->error);
    request->ends = ends;
    memcpy(reader->files + reader->file_bytes, reader->text.data, bytes);
    ends[request->file_count++] = reader->file_bytes += bytes;
    return ST_OK;
}

static enum status read_value(struct reader *reader, enum role role);

static enum role role_of_member(enum role object, const char *key) {
    if (object == ROLE_PARAMETER) return ROLE_PARAMETER;
    if (strcmp(key, "b64") == 0) return ROLE_FILE;
    if (strcmp(key, "instances") == 0) return ROLE_INSTANCES;
    if (object == ROLE_UNKNOWN) return ROLE_UNKNOWN;
    if (names_the_file(key)) return ROLE_FILE;
    return object == ROLE_REQUEST && strcmp(key, "parameters") == 0 ? ROLE_PARAMETER : ROLE_UNKNOWN;
}

/* The replies are matched with the instances by position, so each must be exactly one file. */
static enum status read_instances(struct reader *reader) {
    for (int index = 0; json_scan_item(&reader->scanner); index++) {
        int before = reader->request->file_count;
        TRY(read_value(reader, ROLE_FILE));
        int found = reader->request->file_count - before;
        if (found != 1)
            return FAIL(reader->error, ST_BAD_STREAM,
                        "instance %d holds %d files; give each one, as in {\"data\": BASE64}",
                        index, found);
    }
    return ST_OK;
}

static enum status read_members(struct reader *reader, enum role role) {
    int holders = 0;
    while (json_scan_key(&reader->scanner, &reader->key)) {
        int before = reader->request->file_count;
        TRY(read_value(reader, role_of_member(role, buffer_text(&reader->key))));
        holders += reader->request->file_count > before;
    }
    if (holders <= 1) return ST_OK;
    return FAIL(reader->error, ST_BAD_STREAM,
                "an object in the JSON has files under %d keys; send one, or a list of "
                "\"instances\"",
                holders);
}

/* Only the request's own members and its "parameters" are fields. */
static enum status read_scalar(struct reader *reader, enum role role, enum json_kind kind) {
    const struct json_scanner *scanner = &reader->scanner;
    struct slice value = {scanner->token, (size_t)(scanner->at - scanner->token)};
    if (kind == JSON_STRING) value = (struct slice){reader->text.data, reader->text.size};
    bool is_named_file = role != ROLE_UNKNOWN && role != ROLE_PARAMETER;
    if (kind == JSON_STRING &&
        (is_named_file || (role == ROLE_UNKNOWN && data_url_recognise(value))))
        return add_file(reader);
    if (is_named_file)
        return FAIL(reader->error, ST_BAD_STREAM,
                    "the JSON has numbers in place of a file; send the file as base64, or the "
                    "tensor to /v2/models/NAME/infer");
    bool is_field = scanner->depth == (role == ROLE_PARAMETER ? 2 : 1);
    if (!is_field || value.size >= TORCHSERVE_MAX_FIELD_BYTES) return ST_OK;
    return give_field(reader->request, buffer_text(&reader->key), value, reader->error);
}

/* Recurses at most JSON_MAX_DEPTH deep. */
static enum status read_value(struct reader *reader, enum role role) {
    enum json_kind kind = json_scan_value(&reader->scanner, &reader->text);
    if (reader->key.failed || reader->text.failed) return FAIL_MEMORY(reader->error);
    if (kind == JSON_MISTAKE || kind == JSON_NULL) return ST_OK;
    if (kind == JSON_OBJECT) return read_members(reader, role);
    if (kind != JSON_ARRAY) return read_scalar(reader, role, kind);
    if (role != ROLE_UNKNOWN && role != ROLE_PARAMETER) return read_instances(reader);
    while (json_scan_item(&reader->scanner)) json_skip_value(&reader->scanner);
    return ST_OK;
}

enum status envelope_unwrap(struct buffer *body, struct torchserve_request *request,
                            struct error *error) {
    struct slice json = slice_without_lead((struct slice){body->data, body->size});
    struct reader reader = {.scanner = {json.data, json.data + json.size},
                            .key = {body->allocator},
                            .text = {body->allocator},
                            .files = body->data,
                            .request = request,
                            .error = error};
    enum status status = read_value(&reader, ROLE_REQUEST);
    if (status == ST_OK) json_scan_end(&reader.scanner);
    buffer_free(&reader.key);
    buffer_free(&reader.text);
    body->size = reader.file_bytes;
    if (reader.scanner.mistake)
        return FAIL(error, ST_BAD_REQUEST, "the request is not valid JSON at byte %td: %s",
                    reader.scanner.token - body->data, reader.scanner.mistake);
    if (status != ST_OK || request->file_count) return status;
    return FAIL(error, ST_EMPTY_BODY,
                "the JSON holds no file; send {\"data\": BASE64}, or a list of those as "
                "\"instances\"");
}
