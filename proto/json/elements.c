#include "proto/json/elements.h"

#include "proto/array/stored_array.h"
#include "proto/json/number.h"

#include <math.h>

enum { MAX_NESTING = TENSOR_MAX_RANK, QUOTED_BYTES = 32 };

struct reader {
    const char *at, *end;
    const struct tensor *tensor;
    size_t count, wanted;
    struct error *error;
};

static bool is_space(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

/* From the opening quote to the closing one, or to the last byte. */
static const char *skip_string(const char *at, const char *end) {
    for (at++; at < end && *at != '"'; at++) at += *at == '\\';
    return at < end ? at : end - 1;
}

struct slice json_elements_skip(struct json_scanner *scanner) {
    const char *at = scanner->at;
    for (size_t depth = 0; at < scanner->end; at++) {
        if (*at == '"')
            at = skip_string(at, scanner->end);
        else if (*at == '[' || *at == '{')
            depth++;
        else if (*at != ']' && *at != '}' && *at != ',')
            continue;
        else if (!depth)
            break;
        else
            depth -= *at != ',';
    }
    struct slice text = {scanner->at, (size_t)(at - scanner->at)};
    scanner->at = at;
    return text;
}

static void skip_space(struct reader *reader) {
    while (reader->at < reader->end && is_space(*reader->at)) reader->at++;
}

static bool take(struct reader *reader, const char *text) {
    struct slice rest = {reader->at, (size_t)(reader->end - reader->at)};
    if (!slice_starts_with(rest, text, strlen(text))) return false;
    reader->at += strlen(text);
    return true;
}

static bool take_mark(struct reader *reader, const char *mark) {
    skip_space(reader);
    return take(reader, mark);
}

/* Python's JSON writers spell these out, and ours writes null. */
static bool take_non_finite(struct reader *reader, double *value) {
    if (take(reader, "NaN") || take(reader, "null"))
        *value = NAN;
    else if (take(reader, "Infinity"))
        *value = INFINITY;
    else if (take(reader, "-Infinity"))
        *value = -INFINITY;
    else
        return false;
    return true;
}

static bool take_float(struct reader *reader) {
    bool is_single = reader->tensor->dtype == DT_FLOAT32;
    struct json_number number;
    double value;
    if (json_number_take(&reader->at, reader->end, &number)) {
        if (!json_number_to_real(&number, is_single, &value)) return false;
    } else if (!take_non_finite(reader, &value)) {
        return false;
    }
    if (is_single)
        ((float *)reader->tensor->data)[reader->count] = (float)value;
    else
        ((double *)reader->tensor->data)[reader->count] = value;
    return true;
}

static uint64_t largest_magnitude(enum dtype dtype, bool is_negative) {
    uint64_t all_ones = dtype == DT_BOOL ? 1 : UINT64_MAX >> (64 - 8 * dtype_size(dtype));
    if (dtype_kind(dtype) == 'i') return all_ones / 2 + is_negative;
    return is_negative ? 0 : all_ones;
}

static bool take_integer(struct reader *reader) {
    enum dtype dtype = reader->tensor->dtype;
    struct json_number number = {0};
    uint64_t magnitude = dtype == DT_BOOL && take(reader, "true");
    if (!magnitude && !(dtype == DT_BOOL && take(reader, "false")) &&
        !(json_number_take(&reader->at, reader->end, &number) &&
          json_number_to_magnitude(&number, &magnitude) &&
          magnitude <= largest_magnitude(dtype, number.is_negative)))
        return false;
    uint64_t bits = number.is_negative ? -magnitude : magnitude;
    size_t size = dtype_size(dtype); /* Its low bytes come first. */
    memcpy((char *)reader->tensor->data + reader->count * size, &bits, size);
    return true;
}

static bool is_delimiter(const struct reader *reader, const char *at) {
    return at == reader->end || *at == ',' || *at == ']' || is_space(*at);
}

static enum status refuse_count(const struct reader *reader, const char *how) {
    char shape[TENSOR_TEXT_BYTES];
    return FAIL(reader->error, ST_BAD_ARRAY,
                "the data has too %s values for %s; send one for each element", how,
                tensor_describe(reader->tensor, shape));
}

static enum status read_element(struct reader *reader) {
    const char *start = reader->at;
    enum dtype dtype = reader->tensor->dtype;
    if (is_delimiter(reader, start))
        return FAIL(reader->error, ST_BAD_ARRAY,
                    "a value is missing after the first %zu of the data", reader->count);
    if (reader->count == reader->wanted) return refuse_count(reader, "many");
    bool is_float = dtype == DT_FLOAT32 || dtype == DT_FLOAT64;
    if ((is_float ? take_float(reader) : take_integer(reader)) &&
        is_delimiter(reader, reader->at)) {
        reader->count++;
        return ST_OK;
    }
    int length = 0;
    while (length < QUOTED_BYTES && !is_delimiter(reader, start + length)) length++;
    return FAIL(
        reader->error, ST_BAD_ARRAY,
        "element %zu of the data is '%.*s', which is not a value of %s; correct it or the datatype",
        reader->count, length, start, dtype_name(dtype));
}

/* Recurses at most MAX_NESTING deep. */
static enum status read_value(struct reader *reader, int depth) {
    if (!take_mark(reader, "[")) return read_element(reader);
    if (depth == MAX_NESTING)
        return FAIL(reader->error, ST_BAD_ARRAY,
                    "the data is nested over %d deep; send it as one flat list", MAX_NESTING);
    if (take_mark(reader, "]")) return ST_OK;
    do TRY(read_value(reader, depth + 1));
    while (take_mark(reader, ","));
    if (take(reader, "]")) return ST_OK;
    return FAIL(reader->error, ST_BAD_ARRAY,
                "a comma or a ] is missing after the first %zu values of the data", reader->count);
}

enum status json_elements_read(struct slice text, struct tensor *tensor,
                               struct allocator *allocator, struct error *error) {
    struct reader reader = {text.data, text.data + text.size, tensor,
                            .wanted = claimed_count(tensor), .error = error};
    if (reader.wanted > (text.size + 1) / 2) return refuse_count(&reader, "few");
    TRY(tensor_allocate(tensor, allocator, error));
    TRY(read_value(&reader, 0));
    skip_space(&reader);
    if (reader.at < reader.end)
        return FAIL(error, ST_BAD_ARRAY, "a comma or a } is missing after the data");
    return reader.count == reader.wanted ? ST_OK : refuse_count(&reader, "few");
}
