#include "proto/http/stream_reply.h"

#include "proto/archive/tar.h"
#include "proto/json/write.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum { STEM_BYTES = 61 };

static const char *const extensions[] = {RESULT_FORMAT_NAMES};

const char *stream_reply_media_type(const struct stream_reply *reply) {
    return reply->format == RESULT_JSON ? "application/x-ndjson" : "application/x-tar";
}

static uint64_t next_index(const struct stream_reply *reply) {
    return reply->items + reply->skipped;
}

/* "../a b.jpg" gives "000007-a_b.npz": unique, in order, and safe to extract anywhere. */
static void name_member(const struct stream_reply *reply, const char *name,
                        enum result_format format, char member[TAR_SHORT_NAME_BYTES]) {
    const char *slash = strrchr(name, '/');
    const char *base = slash ? slash + 1 : name, *dot = strrchr(base, '.');
    size_t length = dot ? (size_t)(dot - base) : strlen(base);
    char stem[STEM_BYTES] = {0};
    for (size_t i = 0; i < length && i < STEM_BYTES - 1; i++)
        stem[i] = (char)(isalnum((unsigned char)base[i]) || base[i] == '-' ? base[i] : '_');
    snprintf(member, TAR_SHORT_NAME_BYTES, "%06" PRIu64 "%s%s.%s", next_index(reply),
             *stem ? "-" : "", stem, extensions[format]);
}

static void begin_line(const struct stream_reply *reply, const char *name, struct buffer *line) {
    buffer_printf(line, "{\"index\":%" PRIu64 ",", next_index(reply));
    if (reply->has_time) buffer_printf(line, "\"time\":%.6f,", reply->time_s);
    buffer_append_text(line, "\"name\":");
    json_write_string(line, name);
    buffer_append_text(line, ",");
}

/* Continues the line's object with the fields of another, which it frees. */
static void append_fields(struct buffer *line, struct buffer *object) {
    if (object->failed)
        line->failed = true;
    else
        buffer_append(line, object->data + 1, object->size - 1);
    buffer_free(object);
}

static void append_error(struct buffer *line, const struct error *error) {
    struct buffer object = {0};
    json_write_error(&object, error);
    append_fields(line, &object);
}

/* Frees the line. */
static void write_line(const struct stream_reply *reply, const char *member, struct buffer *line,
                       struct buffer *out) {
    bool in_tar = reply->format != RESULT_JSON;
    if (in_tar) tar_write_header(out, member, line->size, reply->began);
    buffer_append(out, line->data, line->size);
    if (in_tar) tar_write_padding(out, line->size);
    if (line->failed) out->failed = true;
    buffer_free(line);
}

struct result_frame stream_reply_frame(struct stream_reply *reply, const char *name,
                                       const struct result *result, size_t encoded_bytes) {
    struct result_frame frame = {0};
    if (reply->format == RESULT_JSON) {
        begin_line(reply, name, &frame.before);
        frame.skipped_bytes = 1; /* the result's own opening brace */
    } else {
        struct buffer line = {0}, summary = {0};
        char member[TAR_SHORT_NAME_BYTES];
        begin_line(reply, name, &line);
        result_write_summary(result, &summary);
        append_fields(&line, &summary);
        buffer_append_text(&line, "\n");
        name_member(reply, name, RESULT_JSON, member);
        write_line(reply, member, &line, &frame.before);
        name_member(reply, name, reply->format, member);
        tar_write_header(&frame.before, member, encoded_bytes, reply->began);
        tar_write_padding(&frame.after, encoded_bytes);
    }
    reply->items++;
    return frame;
}

void stream_reply_error(struct stream_reply *reply, const char *name, const struct error *error,
                        struct buffer *out) {
    struct buffer line = {0};
    char member[TAR_SHORT_NAME_BYTES];
    begin_line(reply, name, &line);
    append_error(&line, error);
    name_member(reply, name, RESULT_JSON, member);
    write_line(reply, member, &line, out);
    reply->items++;
    reply->failed++;
}

void stream_reply_end(const struct stream_reply *reply, const struct error *outcome,
                      uint64_t first_doubtful, struct buffer *out) {
    struct buffer line = {0};
    bool done = outcome->status == ST_OK;
    buffer_printf(&line, "{\"done\":%s,\"items\":%" PRIu64 ",\"failed\":%" PRIu64,
                  done ? "true" : "false", reply->items, reply->failed);
    if (done) {
        buffer_append_text(&line, "}\n");
    } else {
        struct error error = *outcome;
        uint64_t index = first_doubtful < next_index(reply) ? first_doubtful : next_index(reply);
        if (index < next_index(reply))
            error_set(&error, error.status,
                      "%s; the results from index %" PRIu64 " on may be wrong, since their files "
                      "did not pass gzip's checksum, so discard them",
                      outcome->message, index);
        buffer_printf(&line, ",\"index\":%" PRIu64 ",", index);
        append_error(&line, &error);
    }
    write_line(reply, "done.json", &line, out);
    if (reply->format != RESULT_JSON) tar_write_end(out);
}
