#include "proto/array/safetensors.h"

#include "proto/array/stored_array.h"
#include "proto/json/scan.h"
#include "proto/json/write.h"

#include <inttypes.h>
#include <string.h>

enum { LENGTH_BYTES = 8, WIDEST_VALUE_BYTES = 8 };

static const char *const type_names[DT_COUNT] = {
    [DT_BOOL] = "BOOL",  [DT_UINT8] = "U8",    [DT_UINT16] = "U16",  [DT_UINT32] = "U32",
    [DT_UINT64] = "U64", [DT_INT8] = "I8",     [DT_INT16] = "I16",   [DT_INT32] = "I32",
    [DT_INT64] = "I64",  [DT_FLOAT32] = "F32", [DT_FLOAT64] = "F64", [DT_FLOAT16] = "F16"};

static const char *const narrow_names[] = {[NARROW_FLOAT16] = "F16",
                                           [NARROW_BFLOAT16] = "BF16",
                                           [NARROW_E5M2] = "F8_E5M2",
                                           [NARROW_E4M3] = "F8_E4M3"};

struct reader {
    struct json_scanner scanner;
    struct buffer string;
    const uint8_t *values;
    size_t value_bytes;
    struct stored_array stored[ARRAYS_MAX];
};

/* There is no signature, but a length's top bytes are zero and an object follows it. It takes all
 * four to rule out a TIFF, which has an offset there and then its pixels. */
bool safetensors_recognise(const uint8_t *data, size_t size) {
    return size >= LENGTH_BYTES + 2 && !memcmp(data + 4, "\0\0\0\0", 4) && data[8] == '{' &&
           data[9] && strchr("\"} \t\r\n", data[9]);
}

static enum status read_type(const char *name, struct stored_array *array, struct error *error) {
    for (int narrow = NARROW_NONE + 1; narrow < LENGTH(narrow_names); narrow++)
        if (strcmp(name, narrow_names[narrow]) == 0) array->narrow = narrow;
    if (array->narrow) name = type_names[DT_FLOAT32];
    for (array->layout.dtype = 0; array->layout.dtype < DT_COUNT; array->layout.dtype++)
        if (strcmp(name, type_names[array->layout.dtype]) == 0) return ST_OK;
    return FAIL(error, ST_BAD_ARRAY, "the type %.32s is not supported; send %s", name,
                *name == 'C' ? "a complex number's real and imaginary parts as floats"
                             : "booleans, integers or floats");
}

/* Returns how many there were, or -1 for anything but a list of at most `most` counts. */
static int read_counts(struct json_scanner *scanner, int64_t *counts, int most) {
    if (json_scan_value(scanner, NULL) != JSON_ARRAY) return -1;
    int length = 0;
    while (json_scan_item(scanner))
        if (length == most || !json_scan_count(scanner, &counts[length++])) return -1;
    return length;
}

static enum status read_offsets(struct reader *reader, struct stored_array *array,
                                struct error *error) {
    int64_t offsets[2];
    if (read_counts(&reader->scanner, offsets, 2) != 2 || offsets[0] > offsets[1])
        return FAIL(error, ST_BAD_ARRAY,
                    "data_offsets must be a start and an end; " ARRAYS_HOW_TO_WRITE);
    if ((uint64_t)offsets[1] > reader->value_bytes)
        return FAIL(error, ST_BAD_ARRAY,
                    "data_offsets end at %" PRId64 ", past the file's %zu bytes of data; send the "
                    "whole file",
                    offsets[1], reader->value_bytes);
    array->values = reader->values + offsets[0];
    array->bytes = (size_t)(offsets[1] - offsets[0]);
    return ST_OK;
}

static enum status read_entry(struct reader *reader, struct stored_array *array,
                              struct error *error) {
    struct json_scanner *scanner = &reader->scanner;
    int types = 0;
    int shapes = 0;
    int offsets = 0;
    bool is_object = json_scan_value(scanner, NULL) == JSON_OBJECT;
    while (is_object && json_scan_key(scanner, &reader->string)) {
        const char *key = buffer_text(&reader->string);
        if (strcmp(key, "dtype") == 0) {
            if (json_scan_value(scanner, &reader->string) != JSON_STRING) break;
            TRY(read_type(buffer_text(&reader->string), array, error));
            types++;
        } else if (strcmp(key, "shape") == 0) {
            array->layout.rank = read_counts(scanner, array->layout.shape, ARRAY_MAX_RANK);
            if (array->layout.rank < 0)
                return FAIL(error, ST_BAD_ARRAY,
                            "the shape must be a list of at most %d lengths; send fewer axes",
                            ARRAY_MAX_RANK);
            shapes++;
        } else if (strcmp(key, "data_offsets") == 0) {
            TRY(read_offsets(reader, array, error));
            offsets++;
        } else {
            json_skip_value(scanner);
        }
    }
    if (types != 1 || shapes != 1 || offsets != 1 || scanner->depth != 1)
        return FAIL(error, ST_BAD_ARRAY,
                    "the entry needs one each of dtype, shape and "
                    "data_offsets; " ARRAYS_HOW_TO_WRITE);
    return stored_array_check(array, error);
}

static enum status read_entries(struct reader *reader, struct arrays *arrays, struct error *error) {
    json_scan_value(&reader->scanner, NULL);
    while (json_scan_key(&reader->scanner, &reader->string)) {
        const char *name = buffer_text(&reader->string);
        if (strcmp(name, SAFETENSORS_METADATA_KEY) == 0) {
            json_skip_value(&reader->scanner);
            continue;
        }
        TRY(arrays_add(arrays, name, strlen(name), error));
        int last = arrays->count - 1;
        if (read_entry(reader, &reader->stored[last], error) == ST_OK) continue;
        error_prefix(error, "in '%s', ", arrays->items[last].name);
        return ST_BAD_ARRAY;
    }
    json_scan_end(&reader->scanner);
    return ST_OK;
}

/* A syntax error or a lack of memory explains whatever else went wrong after it. */
static enum status read_header(struct reader *reader, struct arrays *arrays, struct error *error) {
    const char *start = reader->scanner.at;
    enum status status = read_entries(reader, arrays, error);
    bool out_of_memory = reader->string.failed;
    buffer_free(&reader->string);
    if (out_of_memory) return FAIL_MEMORY(error);
    if (!reader->scanner.mistake) return status;
    return FAIL(error, ST_BAD_ARRAY, "the safetensors header is not valid JSON at its byte %td: %s",
                reader->scanner.token - start, reader->scanner.mistake);
}

static enum status check_coverage(const struct reader *reader, const struct arrays *arrays,
                                  struct error *error) {
    size_t covered = 0;
    for (int i = 0; i < arrays->count; i++) {
        const struct stored_array *a = &reader->stored[i];
        for (int j = 0; j < i; j++) {
            const struct stored_array *b = &reader->stored[j];
            if (a->bytes && b->bytes && a->values < b->values + b->bytes &&
                b->values < a->values + a->bytes)
                return FAIL(error, ST_BAD_ARRAY,
                            "the arrays '%s' and '%s' overlap; give each its own bytes",
                            arrays->items[j].name, arrays->items[i].name);
        }
        covered += a->bytes;
    }
    if (covered == reader->value_bytes) return ST_OK;
    return FAIL(error, ST_BAD_ARRAY,
                "the safetensors file has %zu bytes that belong to no array; send one whole file",
                reader->value_bytes - covered);
}

enum status safetensors_read(const struct arrays_request *request, struct arrays *arrays,
                             struct error *error) {
    uint64_t header_bytes;
    memcpy(&header_bytes, request->data, LENGTH_BYTES);
    if (header_bytes > SAFETENSORS_MAX_HEADER_BYTES)
        return FAIL(error, ST_BAD_ARRAY,
                    "the safetensors header is over the limit of %d MiB; leave out its metadata",
                    SAFETENSORS_MAX_HEADER_BYTES >> 20);
    if (header_bytes > request->size - LENGTH_BYTES)
        return FAIL(error, ST_BAD_ARRAY, "the safetensors file is cut short; send the whole file");

    const char *header = (const char *)request->data + LENGTH_BYTES;
    struct reader reader = {.scanner = {header, header + header_bytes},
                            .values = request->data + LENGTH_BYTES + header_bytes,
                            .value_bytes = request->size - LENGTH_BYTES - header_bytes};
    TRY(arrays_check_bytes(request, reader.value_bytes, error));
    TRY(read_header(&reader, arrays, error));
    TRY(check_coverage(&reader, arrays, error));
    for (int i = 0; i < arrays->count; i++) {
        struct tensor *tensor = &arrays->items[i].tensor;
        if (request->borrows && stored_array_view(&reader.stored[i], tensor)) continue;
        TRY(stored_array_load(&reader.stored[i], request->allocator, tensor, error));
    }
    return ST_OK;
}

static void write_entry(struct buffer *out, const struct named_tensor *named, size_t offset) {
    const struct tensor *tensor = &named->tensor;
    json_write_string(out, named->name);
    buffer_printf(out, ":{\"dtype\":\"%s\",\"shape\":[", type_names[tensor->dtype]);
    for (int axis = 0; axis < tensor->rank; axis++)
        buffer_printf(out, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
    buffer_printf(out, "],\"data_offsets\":[%zu,%zu]}", offset, offset + tensor_bytes(tensor));
}

/* The format has no type for text, and its metadata can only map strings to strings. */
static void write_metadata(struct buffer *out, const struct named_tensor *tensors, int count,
                           const char *summary) {
    bool has_any = *summary;
    if (has_any) {
        buffer_append_text(out,
                           "\"" SAFETENSORS_METADATA_KEY "\":{\"" SAFETENSORS_SUMMARY_KEY "\":");
        json_write_string(out, summary);
    }
    for (int i = 0; i < count; i++) {
        if (!tensors[i].is_text) continue;
        buffer_append_text(out, has_any ? "," : "\"" SAFETENSORS_METADATA_KEY "\":{");
        json_write_string(out, tensors[i].name);
        buffer_append_text(out, ":\"text\"");
        has_any = true;
    }
    if (has_any) buffer_append_text(out, "},");
}

/* The format allows no gaps between arrays, so they are aligned by putting wider types first. */
enum status safetensors_write(struct parts *parts, struct named_tensor *tensors, int count,
                              const char *summary, struct error *error) {
    size_t next_offsets[WIDEST_VALUE_BYTES + 1] = {0}; /* by the size of a value */
    for (int i = 0; i < count; i++) {
        if (strcmp(tensors[i].name, SAFETENSORS_METADATA_KEY) == 0)
            return FAIL(error, ST_BAD_PARAMETER,
                        "safetensors cannot hold an output named " SAFETENSORS_METADATA_KEY
                        "; use format=npz");
        for (size_t narrower = 0; narrower < dtype_size(tensors[i].tensor.dtype); narrower++)
            next_offsets[narrower] += tensor_bytes(&tensors[i].tensor);
    }

    struct buffer *out = &parts->last;
    buffer_append(out, "\0\0\0\0\0\0\0\0{", LENGTH_BYTES + 1);
    write_metadata(out, tensors, count, summary);
    for (int i = 0; i < count; i++) {
        size_t *offset = &next_offsets[dtype_size(tensors[i].tensor.dtype)];
        if (i) buffer_append_text(out, ",");
        write_entry(out, &tensors[i], *offset);
        *offset += tensor_bytes(&tensors[i].tensor);
    }
    buffer_printf(out, "}%*s", (int)(-(out->size + 1) % WIDEST_VALUE_BYTES), "");
    if (out->failed) return FAIL_MEMORY(error);
    uint64_t header_bytes = out->size - LENGTH_BYTES;
    memcpy(out->data, &header_bytes, LENGTH_BYTES);

    for (size_t size = WIDEST_VALUE_BYTES; size > 0; size /= 2)
        for (int i = 0; i < count; i++)
            if (dtype_size(tensors[i].tensor.dtype) == size)
                parts_add_tensor(parts, &tensors[i].tensor);
    return out->failed ? FAIL_MEMORY(error) : ST_OK;
}
