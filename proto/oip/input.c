#include "proto/oip/input.h"

#include "proto/http/data_url.h"
#include "proto/json/elements.h"

typedef uint32_t oip_length;

bool oip_take_element(struct slice *values, struct slice *element) {
    oip_length length;
    struct slice prefix = slice_take(values, sizeof length);
    if (prefix.size < sizeof length) return false;
    memcpy(&length, prefix.data, sizeof length);
    *element = slice_take(values, length);
    return element->size == length;
}

void oip_append_element(struct buffer *values, struct slice element) {
    buffer_append(values, &(oip_length){(oip_length)element.size}, sizeof(oip_length));
    buffer_append(values, element.data, element.size);
}

static enum status check_elements(const struct oip_input *input, struct error *error) {
    struct slice rest = input->values, element;
    size_t wanted = claimed_count(&input->layout), count = 0;
    while (count < wanted && oip_take_element(&rest, &element)) count++;
    if (count == wanted && !rest.size) return ST_OK;
    return FAIL(error, ST_BAD_ARRAY,
                "the BYTES hold %s elements than the shape has; send one file for each%s",
                count < wanted ? "fewer" : "more",
                input->is_binary ? ", after its length in 4 bytes" : "");
}

static enum status add_file(struct buffer *decoded, struct buffer *text, struct error *error) {
    size_t bytes = text->size;
    if (!text_file_decode(text->data, &bytes) || bytes > UINT32_MAX)
        return FAIL(
            error, ST_BAD_ARRAY,
            "BYTES must be image files, and in JSON as base64; encode them, or send binary data");
    oip_append_element(decoded, (struct slice){text->data, bytes});
    return decoded->failed ? FAIL_MEMORY(error) : ST_OK;
}

/* Recurses at most JSON_MAX_DEPTH deep. */
static enum status read_strings(struct json_scanner *scanner, struct buffer *text,
                                struct buffer *decoded, struct error *error) {
    enum json_kind kind = json_scan_value(scanner, text);
    if (text->failed) return FAIL_MEMORY(error);
    if (kind == JSON_STRING) return add_file(decoded, text, error);
    if (kind != JSON_ARRAY)
        return FAIL(error, ST_BAD_ARRAY, "the data of BYTES must be a list of strings");
    while (json_scan_item(scanner)) TRY(read_strings(scanner, text, decoded, error));
    return ST_OK;
}

static enum status read_files(struct oip_input *input, struct allocator *allocator,
                              struct error *error) {
    struct json_scanner scanner = {input->json.data, input->json.data + input->json.size};
    struct buffer text = {allocator};
    input->decoded.allocator = allocator;
    enum status status = read_strings(&scanner, &text, &input->decoded, error);
    buffer_free(&text);
    if (scanner.mistake || (status == ST_OK && !json_scan_end(&scanner)))
        return FAIL(error, ST_BAD_ARRAY, "the data is not valid JSON: %s", scanner.mistake);
    input->values = (struct slice){input->decoded.data, input->decoded.size};
    return status;
}

static struct stored_array as_array(const struct oip_input *input) {
    struct stored_array array = {input->layout, .values = (const uint8_t *)input->values.data,
                                 .bytes = input->values.size};
    array.layout.data = array.layout.owner = NULL;
    if (input->is_binary && input->datatype == DATATYPE_FP16) array.narrow = NARROW_FLOAT16;
    if (input->is_binary && input->datatype == DATATYPE_BF16) array.narrow = NARROW_BFLOAT16;
    return array;
}

enum status oip_input_read(struct oip_input *input, struct allocator *allocator,
                           struct error *error) {
    if (input->datatype == DATATYPE_BYTES) {
        if (!input->is_binary) TRY(read_files(input, allocator, error));
        return input->is_lone_file ? ST_OK : check_elements(input, error);
    }
    if (!input->is_binary) {
        TRY(json_elements_read(input->json, &input->layout, allocator, error));
        input->values = (struct slice){input->layout.data, tensor_bytes(&input->layout)};
    }
    struct stored_array array = as_array(input);
    return stored_array_check(&array, error);
}

void oip_input_dispose(struct oip_input *input) {
    tensor_free(&input->layout);
    buffer_free(&input->decoded);
}

struct stored_array oip_input_row(const struct oip_input *input, int row) {
    if (input->datatype == DATATYPE_BYTES) {
        struct slice rest = input->values, file = rest;
        for (int i = 0; !input->is_lone_file && (i <= row || i == 0); i++)
            oip_take_element(&rest, &file);
        return (struct stored_array){{DT_UINT8, 1, {(int64_t)file.size}},
                                     .values = (const uint8_t *)file.data,
                                     .bytes = file.size};
    }
    struct stored_array array = as_array(input);
    if (row == OIP_WHOLE) return array;
    array.bytes /= (size_t)array.layout.shape[0];
    if (array.bytes) array.values += row * array.bytes;
    array.layout = tensor_row(&array.layout, 0);
    return array;
}
