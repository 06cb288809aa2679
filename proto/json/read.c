#include "proto/json/read.h"

#include "proto/json/scan.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#define UTF8_MARK "\xEF\xBB\xBF"

struct key {
    const char *name;
    const char *where;
};

struct reader {
    struct json_scanner scanner;
    struct buffer string;
    struct key repeated;
    int values;
    bool out_of_memory;
};

static bool begins_with(const char *text, size_t size, const char *mark) {
    return size >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0;
}

static bool append_utf16(const char *text, size_t size, struct buffer *out) {
    size_t room = 2 * size;
    char *to = buffer_reserve(out, room);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) return false;
    bool converted = to && iconv(converter, (char **)&text, &size, &to, &room) != (size_t)-1;
    if (converted) out->size = to - out->data;
    iconv_close(converter);
    return converted;
}

enum status json_normalise(const char *text, size_t size, struct buffer *out, enum status failure,
                           struct error *error) {
    bool converted = true;
    if (begins_with(text, size, "\xFF\xFE") || begins_with(text, size, "\xFE\xFF"))
        converted = append_utf16(text, size, out);
    else if (begins_with(text, size, UTF8_MARK))
        buffer_append(out, text + strlen(UTF8_MARK), size - strlen(UTF8_MARK));
    else
        buffer_append(out, text, size);
    buffer_text(out);
    if (out->failed) return FAIL(error, failure, "there is not enough memory to read it");
    return converted ? ST_OK : FAIL(error, failure, "its UTF-16 cannot be read; save it as UTF-8");
}

static int compare_keys(const void *first, const void *second) {
    const struct key *a = first;
    const struct key *b = second;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->where > b->where) - (a->where < b->where);
}

/* By sorting, since a table of labels has tens of thousands of keys. */
static void note_repeated_key(struct reader *reader, struct key *keys, size_t count) {
    if (count < 2) return;
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (strcmp(keys[i - 1].name, keys[i].name) == 0 &&
            (!reader->repeated.name || keys[i].where < reader->repeated.where))
            reader->repeated = keys[i];
}

static cJSON *read_value(struct reader *reader);

static void read_members(struct reader *reader, cJSON *object) {
    struct buffer name = {0};
    struct buffer keys = {0};
    while (!reader->out_of_memory && json_scan_key(&reader->scanner, &name)) {
        const char *where = reader->scanner.token;
        cJSON *value = read_value(reader);
        if (!value) break;
        if (cJSON_AddItemToObject(object, buffer_text(&name), value)) {
            buffer_append(&keys, &(struct key){value->string, where}, sizeof(struct key));
        } else {
            cJSON_Delete(value);
            reader->out_of_memory = true;
        }
    }
    reader->out_of_memory |= name.failed || keys.failed;
    note_repeated_key(reader, (struct key *)keys.data, keys.size / sizeof(struct key));
    buffer_free(&name);
    buffer_free(&keys);
}

static cJSON *create_node(struct reader *reader, enum json_kind kind) {
    switch (kind) {
    case JSON_OBJECT: return cJSON_CreateObject();
    case JSON_ARRAY: return cJSON_CreateArray();
    case JSON_STRING: return cJSON_CreateString(buffer_text(&reader->string));
    case JSON_NUMBER: return cJSON_CreateNumber(strtod(reader->scanner.token, NULL));
    case JSON_NULL: return cJSON_CreateNull();
    default: return cJSON_CreateBool(kind == JSON_TRUE);
    }
}

/* Recurses at most JSON_MAX_DEPTH deep. After a failure it gives what it had read, or NULL. */
static cJSON *read_value(struct reader *reader) {
    enum json_kind kind = json_scan_value(&reader->scanner, &reader->string);
    if (kind == JSON_MISTAKE) return NULL;
    cJSON *node = ++reader->values > JSON_MAX_VALUES ? NULL : create_node(reader, kind);
    reader->out_of_memory |= !node || reader->string.failed;
    if (kind == JSON_OBJECT) read_members(reader, node);
    while (kind == JSON_ARRAY && !reader->out_of_memory && json_scan_item(&reader->scanner))
        cJSON_AddItemToArray(node, read_value(reader));
    return node;
}

struct position {
    int line, column;
};

/* As an editor counts: characters and not bytes, and lines that end in LF, CR LF or CR. */
static struct position locate(const char *text, const char *where) {
    struct position position = {1, 1};
    for (; text < where; text++) {
        if (*text == '\n' || (*text == '\r' && text[1] != '\n'))
            position = (struct position){position.line + 1, 1};
        else
            position.column += (*text & 0xC0) != 0x80;
    }
    return position;
}

static enum status judge(struct reader *reader, const char *text, const cJSON *root,
                         enum status failure, struct error *error) {
    if (reader->values > JSON_MAX_VALUES)
        return FAIL(error, failure, "it has more than the limit of %d values", JSON_MAX_VALUES);
    if (reader->out_of_memory) return FAIL(error, failure, "there is not enough memory to read it");
    if (!json_scan_end(&reader->scanner)) {
        struct position at = locate(text, reader->scanner.token);
        return FAIL(error, failure, "it is not valid JSON at line %d, column %d: %s", at.line,
                    at.column, reader->scanner.mistake);
    }
    if (reader->repeated.name) {
        struct position at = locate(text, reader->repeated.where);
        return FAIL(error, failure,
                    "it has the key \"%.64s\" twice, the second at line %d, column %d; keep one",
                    reader->repeated.name, at.line, at.column);
    }
    if (!cJSON_IsObject(root)) return FAIL(error, failure, "it must be a JSON object, in braces");
    return ST_OK;
}

cJSON *json_read_object(const char *text, size_t size, enum status failure, struct error *error) {
    if (size > JSON_MAX_BYTES) {
        error_set(error, failure, "it is larger than the limit of %d MiB", JSON_MAX_BYTES >> 20);
        return NULL;
    }
    struct buffer utf8 = {0};
    cJSON *root = NULL;
    if (json_normalise(text, size, &utf8, failure, error) == ST_OK) {
        struct reader reader = {{utf8.data, utf8.data + utf8.size}};
        root = read_value(&reader);
        if (judge(&reader, utf8.data, root, failure, error) != ST_OK) {
            cJSON_Delete(root);
            root = NULL;
        }
        buffer_free(&reader.string);
    }
    buffer_free(&utf8);
    return root;
}
