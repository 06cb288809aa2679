#include "model/labels.h"

#include <cJSON.h>
#include <stdlib.h>
#include <string.h>

enum status labels_read(const cJSON *list, struct labels *labels, struct error *error) {
    if (!cJSON_IsArray(list) || !list->child)
        return FAIL(error, ST_BAD_MODEL, "\"labels\" must be a list of names, one for each class");
    labels->names = calloc(cJSON_GetArraySize(list), sizeof *labels->names);
    if (!labels->names) return FAIL_MEMORY(error);
    for (const cJSON *item = list->child; item; item = item->next) {
        if (!cJSON_IsString(item) || strlen(item->valuestring) > LABEL_MAX_BYTES)
            return FAIL(error, ST_BAD_MODEL, "label %d must be text of at most %d bytes",
                        labels->count, LABEL_MAX_BYTES);
        char *name = strdup(item->valuestring);
        if (!name) return FAIL_MEMORY(error);
        labels->names[labels->count++] = name;
    }
    return ST_OK;
}

void labels_free(struct labels *labels) {
    for (int i = 0; i < labels->count; i++) free(labels->names[i]);
    free(labels->names);
    *labels = (struct labels){0};
}
