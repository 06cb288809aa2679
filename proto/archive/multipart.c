#include "proto/archive/multipart.h"

#include "proto/http/header_parameter.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

static enum status malformed(struct error *error, const char *cause) {
    return FAIL(error, ST_BAD_STREAM,
                "the multipart body is malformed: %s; build it as curl -F does", cause);
}

void multipart_declared_boundary(const char *content_type,
                                 char boundary[MULTIPART_BOUNDARY_BYTES]) {
    /* Cameras often misstate theirs. */
    bool is_given = content_type && !strcasestr(content_type, "multipart/x-mixed-replace");
    header_parameter(is_given ? content_type : "", "boundary", boundary, MULTIPART_BOUNDARY_BYTES);
}

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\r';
}

/* The boundary that a line without its line feed would be, or nothing. */
static struct slice boundary_in(struct slice line) {
    if (!slice_starts_with(line, "--", 2)) return (struct slice){0};
    slice_take(&line, 2);
    while (line.size && is_blank(line.data[line.size - 1])) line.size--;
    bool usable = line.size < MULTIPART_BOUNDARY_BYTES && !memchr(line.data, '\r', line.size);
    return usable ? line : (struct slice){0};
}

/* An empty form has only the closing boundary. */
static bool is_declared(struct slice boundary, const char *declared) {
    size_t length = strlen(declared);
    if (!length || !slice_starts_with(boundary, declared, length)) return false;
    slice_take(&boundary, length);
    return !boundary.size || (boundary.size == 2 && slice_starts_with(boundary, "--", 2));
}

static void set_delimiter(struct multipart_delimiter *delimiter, struct slice boundary,
                          bool has_returns) {
    char *end = stpcpy(delimiter->text, has_returns ? "\r\n--" : "\n--");
    memcpy(end, boundary.data, boundary.size);
    delimiter->size = (size_t)(end - delimiter->text) + boundary.size;
}

/* A body written by hand may end its lines with bare line feeds, and its first line shows it. */
static void prepare(struct multipart_reader *reader, struct slice boundary, size_t line_at,
                    bool has_returns) {
    memset(reader, 0, sizeof *reader);
    set_delimiter(&reader->delimiter, boundary, has_returns);
    reader->preamble_bytes = line_at + 2 + boundary.size;
}

enum recognition multipart_recognise(struct slice start, const char *declared_boundary,
                                     struct multipart_reader *reader) {
    static const char header[] = "Content-";
    struct slice rest =
        slice_take(&(struct slice){start.data, start.size}, MULTIPART_OPENING_BYTES);
    while (rest.size) {
        const char *end = memchr(rest.data, '\n', rest.size);
        struct slice line = slice_take(&rest, end ? (size_t)(end - rest.data) : rest.size);
        if (!slice_is_text(line)) return RECOGNISED_NO;
        if (!slice_take(&rest, 1).size) break;
        struct slice boundary = boundary_in(line);
        if (!boundary.size) continue;
        if (is_declared(boundary, declared_boundary))
            boundary.size = strlen(declared_boundary);
        else if (rest.size < strlen(header) || strncasecmp(rest.data, header, strlen(header)) != 0)
            continue;
        if (!reader) return RECOGNISED_YES;
        prepare(reader, boundary, (size_t)(line.data - start.data),
                line.data[line.size - 1] == '\r');
        reader->is_declared = *declared_boundary;
        return RECOGNISED_YES;
    }
    return start.size < MULTIPART_OPENING_BYTES ? RECOGNISED_NOT_YET : RECOGNISED_NO;
}

/* curl -F f=@a.jpg,b.jpg puts a multipart/mixed body in one part. False if this part is no such. */
static bool begin_nested(struct multipart_reader *reader, const char *content_type) {
    static const char wanted[] = "multipart/";
    char boundary[MULTIPART_BOUNDARY_BYTES];
    multipart_declared_boundary(content_type, boundary);
    if (reader->outer.size || !*boundary || strncasecmp(content_type, wanted, strlen(wanted)) != 0)
        return false;
    bool has_returns = *reader->delimiter.text == '\r';
    reader->outer = reader->delimiter;
    set_delimiter(&reader->delimiter, (struct slice){boundary, strlen(boundary)}, has_returns);
    reader->matched = 1 + has_returns; /* the blank line's end may be the delimiter's too */
    reader->state = MULTIPART_SKIPPING;
    return true;
}

static void end_parts(struct multipart_reader *reader) {
    reader->state = reader->outer.size ? MULTIPART_SKIPPING : MULTIPART_EPILOGUE;
    reader->delimiter = reader->outer;
    reader->outer.size = 0;
}

static enum status read_after_boundary(struct multipart_reader *reader, char byte,
                                       struct error *error) {
    bool after_dash = reader->state == MULTIPART_AFTER_DASH;
    if (byte == '-' && after_dash)
        end_parts(reader);
    else if (byte == '-')
        reader->state = MULTIPART_AFTER_DASH;
    else if (after_dash || (byte != '\n' && !is_blank(byte)))
        return malformed(error, "other text follows a boundary on its line");
    else if (byte == '\n')
        reader->state = MULTIPART_HEAD;
    return ST_OK;
}

static void note_header(const char *line, const char *name, const char **value) {
    size_t length = strlen(name);
    if (strncasecmp(line, name, length) == 0) *value = line + length + strspn(line + length, " \t");
}

/* A frame that gives its length is whole without waiting for the next one's boundary. */
static void begin_frame(struct multipart_reader *reader, const char *length, const char *stamp,
                        struct member_event *event) {
    reader->is_mjpeg = event->is_frame = true;
    event->stamp_s = isdigit((unsigned char)*stamp) ? strtod(stamp, NULL) : NAN;
    event->claimed_bytes = reader->frame_bytes =
        isdigit((unsigned char)*length) ? strtoull(length, NULL, 10) : 0;
    if (reader->frame_bytes) reader->state = MULTIPART_COUNTED_FRAME;
}

static void begin_part(struct multipart_reader *reader, struct member_event *event) {
    const char *disposition = "", *content_type = "", *length = "", *stamp = "";
    reader->head[reader->head_size] = '\0';
    reader->head_size = 0;
    for (char *rest = reader->head, *line; (line = strsep(&rest, "\n"));) {
        note_header(line, "Content-Disposition:", &disposition);
        note_header(line, "Content-Type:", &content_type);
        note_header(line, "Content-Length:", &length);
        note_header(line, "X-Timestamp:", &stamp);
    }
    if (begin_nested(reader, content_type)) return;
    char *name = reader->name;
    bool is_field = !header_parameter_name(disposition, "filename", name, MEMBER_NAME_BYTES) &&
                    header_parameter_name(disposition, "name", name, MEMBER_NAME_BYTES);
    *event = (struct member_event){.step = MEMBER_BEGINS, .name = name, .is_field = is_field};
    reader->state = MULTIPART_CONTENT;
    if (!reader->is_declared && !*disposition && strncasecmp(content_type, "image/jpeg", 10) == 0)
        begin_frame(reader, length, stamp, event);
}

/* The headers are kept without carriage returns, and with folded lines joined. */
static enum status read_head(struct multipart_reader *reader, char byte, struct member_event *event,
                             struct error *error) {
    if (byte == '\r') return ST_OK;
    if (byte == '\0') return malformed(error, "a part's headers do not end in a blank line");
    if (reader->head_size == MULTIPART_HEAD_BYTES - 1)
        return malformed(error, "a part's headers are over 32 KiB");
    if (!reader->line_size && byte == '\n') {
        begin_part(reader, event);
        return ST_OK;
    }
    if (!reader->line_size && reader->head_size && is_blank(byte)) reader->head_size--;
    reader->head[reader->head_size++] = byte;
    reader->line_size = byte == '\n' ? 0 : reader->line_size + 1;
    return ST_OK;
}

/* How much of the input comes before the delimiter, or before what may be the start of one. */
static size_t content_bytes(const struct multipart_reader *reader, struct slice input) {
    const char *found =
        memmem(input.data, input.size, reader->delimiter.text, reader->delimiter.size);
    if (found) return (size_t)(found - input.data);
    size_t at = input.size < reader->delimiter.size ? 0 : input.size - reader->delimiter.size + 1;
    while (at < input.size && memcmp(input.data + at, reader->delimiter.text, input.size - at) != 0)
        at++;
    return at;
}

/* The delimiter's first byte is nowhere else in it, so a failed match hides no other. */
static void read_content(struct multipart_reader *reader, struct slice *input,
                         struct member_event *event) {
    struct slice content = slice_take(input, reader->matched ? 0 : content_bytes(reader, *input));
    while (!content.size && input->size) {
        if (*input->data != reader->delimiter.text[reader->matched]) {
            content = (struct slice){reader->delimiter.text, reader->matched};
            reader->matched = 0;
            break;
        }
        slice_take(input, 1);
        if (++reader->matched < reader->delimiter.size) continue;
        reader->matched = 0;
        reader->state = MULTIPART_AFTER_BOUNDARY;
        event->step = MEMBER_ENDS;
        return;
    }
    if (content.size) *event = (struct member_event){.step = MEMBER_DATA, .data = content};
}

static void read_counted_frame(struct multipart_reader *reader, struct slice *input,
                               struct member_event *event) {
    *event = (struct member_event){MEMBER_DATA, slice_take(input, reader->frame_bytes)};
    reader->frame_bytes -= event->data.size;
}

enum status multipart_read(struct multipart_reader *reader, struct slice *input,
                           struct member_event *event, struct error *error) {
    *event = (struct member_event){.step = MEMBER_NEEDS_INPUT};
    if (reader->state == MULTIPART_COUNTED_FRAME && !reader->frame_bytes) {
        reader->matched = 1 + (*reader->delimiter.text == '\r'); /* Some put no line end here. */
        reader->state = MULTIPART_SKIPPING;
        event->step = MEMBER_ENDS;
    }
    while (input->size && event->step == MEMBER_NEEDS_INPUT) {
        switch (reader->state) {
        case MULTIPART_PREAMBLE:
            reader->preamble_bytes -= slice_take(input, reader->preamble_bytes).size;
            if (!reader->preamble_bytes) reader->state = MULTIPART_AFTER_BOUNDARY;
            break;
        case MULTIPART_AFTER_BOUNDARY:
        case MULTIPART_AFTER_DASH:
            TRY(read_after_boundary(reader, *slice_take(input, 1).data, error));
            break;
        case MULTIPART_HEAD:
            TRY(read_head(reader, *slice_take(input, 1).data, event, error));
            break;
        case MULTIPART_CONTENT: read_content(reader, input, event); break;
        case MULTIPART_COUNTED_FRAME: read_counted_frame(reader, input, event); break;
        case MULTIPART_SKIPPING: read_content(reader, input, &(struct member_event){0}); break;
        case MULTIPART_EPILOGUE: slice_take(input, input->size); break;
        }
    }
    return ST_OK;
}

bool multipart_end_frame(struct multipart_reader *reader) {
    if (!reader->is_mjpeg || reader->state != MULTIPART_CONTENT) return false;
    reader->state = MULTIPART_EPILOGUE;
    return true;
}

bool multipart_is_complete(const struct multipart_reader *reader) {
    bool is_inside_part = reader->state == MULTIPART_CONTENT ||
                          reader->state == MULTIPART_COUNTED_FRAME || reader->head_size;
    return reader->state == MULTIPART_EPILOGUE || (reader->is_mjpeg && !is_inside_part);
}
