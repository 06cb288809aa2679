#include "proto/json_read.h"

#include <stdbool.h>
#include <string.h>

/* Recurses no deeper than cJSON did to build the tree. */
static const char *repeated_key(const cJSON *node) {
    for (const cJSON *child = node->child; child; child = child->next) {
        if (cJSON_IsObject(node) && cJSON_GetObjectItemCaseSensitive(node, child->string) != child)
            return child->string;
        const char *key = repeated_key(child);
        if (key) return key;
    }
    return NULL;
}

static const char *find_nul(const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if (!text[i] || strncmp(text + i, "\\u0000", 6) == 0) return text + i;
        if (text[i] == '\\') i++;
    }
    return NULL;
}

static void report_syntax(const char *text, const char *at, enum status failure,
                          struct error *error) {
    int line = 1;
    int column = 1;
    for (; text < at; text++) {
        line += *text == '\n';
        column = *text == '\n' ? 1 : column + ((*text & 0xC0) != 0x80);
    }
    error_set(error, failure, "it is not valid UTF-8 JSON, near line %d, column %d", line, column);
}

cJSON *json_read_object(const char *text, size_t size, enum status failure, struct error *error) {
    if (size > JSON_MAX_BYTES) {
        error_set(error, failure, "it is larger than the limit of 1 MiB");
        return NULL;
    }
    const char *stop = find_nul(text, size);
    cJSON *root = stop ? NULL : cJSON_ParseWithOpts(text, &stop, true);
    if (!root) {
        report_syntax(text, stop, failure, error);
        return NULL;
    }
    const char *key = repeated_key(root);
    if (cJSON_IsObject(root) && !key) return root;
    if (key)
        error_set(error, failure, "it has the key \"%.64s\" twice; keep one", key);
    else
        error_set(error, failure, "it must be a JSON object, in braces");
    cJSON_Delete(root);
    return NULL;
}
