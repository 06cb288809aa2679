/* The list of heads, and the raw one, which returns the model's outputs as they are. */
#include "model/heads/head.h"

#include "proto/core/suggest.h"

#include <string.h>

static const struct field no_fields[] = {{0}};

const struct head head_raw = {
    .name = "raw", .options = no_fields, .parameters = no_fields, .min_side = 1};

enum status head_find(const char *name, const struct head **head, struct error *error) {
    static const struct head *const heads[] = {
        &head_raw,   &head_keypoints, &head_classes, &head_embedding,
        &head_boxes, &head_mask,      &head_matches, NULL};
    for (int i = 0; heads[i]; i++) {
        *head = heads[i];
        if (strcmp(heads[i]->name, name) == 0) return ST_OK;
    }
    char hint[SUGGESTION_BYTES];
    struct buffer names = {0};
    for (int i = 0; heads[i]; i++) buffer_printf(&names, "%s%s", i ? ", " : "", heads[i]->name);
    error_set(error, ST_BAD_MODEL, "\"type\" must be one of %s, not '%.64s'%s", buffer_text(&names),
              name, suggest_name(name, buffer_text(&names), hint));
    buffer_free(&names);
    return ST_BAD_MODEL;
}
