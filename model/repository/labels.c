#include "model/repository/labels.h"

#include "proto/json/read.h"

#include <stdlib.h>
#include <string.h>

static enum status reserve(struct labels *labels, size_t count, struct error *error) {
    labels->names = calloc(count, sizeof *labels->names);
    return labels->names ? ST_OK : FAIL_MEMORY(error);
}

/* text may be NULL, for what is not text. */
static enum status add(struct labels *labels, const char *text, size_t size, struct error *error) {
    if (!text || size > LABEL_MAX_BYTES || memchr(text, '\0', size))
        return FAIL(error, ST_BAD_MODEL, "label %d must be text of at most %d bytes", labels->count,
                    LABEL_MAX_BYTES);
    char *name = strndup(text, size);
    if (!name) return FAIL_MEMORY(error);
    labels->names[labels->count++] = name;
    return ST_OK;
}

enum status labels_read(const cJSON *list, struct labels *labels, struct error *error) {
    if (!cJSON_IsArray(list) || !list->child)
        return FAIL(error, ST_BAD_MODEL, "\"labels\" must be a list of names, one for each class");
    TRY(reserve(labels, cJSON_GetArraySize(list), error));
    for (const cJSON *item = list->child; item; item = item->next) {
        const char *text = cJSON_GetStringValue(item);
        TRY(add(labels, text, text ? strlen(text) : 0, error));
    }
    return ST_OK;
}

static enum status split_lines(const char *text, size_t size, struct labels *labels,
                               struct error *error) {
    size_t lines = 1;
    for (size_t i = 0; i < size; i++) lines += text[i] == '\n';
    if (lines > LABELS_MAX_LINES + 1)
        return FAIL(error, ST_BAD_MODEL, "it has more than %d lines", LABELS_MAX_LINES);
    TRY(reserve(labels, lines, error));
    for (size_t start = 0, end; start < size; start = end + 1) {
        for (end = start; end < size && text[end] != '\n';) end++;
        TRY(add(labels, text + start, end - start - (end > start && text[end - 1] == '\r'), error));
    }
    return ST_OK;
}

enum status labels_read_lines(const char *text, size_t size, struct labels *labels,
                              struct error *error) {
    struct buffer utf8 = {0};
    enum status status = json_normalise(text, size, &utf8, ST_BAD_MODEL, error);
    if (status == ST_OK)
        status =
            utf8.failed ? FAIL_MEMORY(error) : split_lines(utf8.data, utf8.size, labels, error);
    buffer_free(&utf8);
    return status;
}

enum status labels_copy(const struct labels *from, struct labels *labels, struct error *error) {
    TRY(reserve(labels, from->count, error));
    for (int i = 0; i < from->count; i++)
        TRY(add(labels, from->names[i], strlen(from->names[i]), error));
    return ST_OK;
}

void labels_free(struct labels *labels) {
    for (int i = 0; i < labels->count; i++) free(labels->names[i]);
    free(labels->names);
    *labels = (struct labels){0};
}
