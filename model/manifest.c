#include "model/manifest.h"

#include "proto/json_read.h"

#include <stddef.h>

#define MEMBER(name) offsetof(struct manifest, name)
#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *const colors[] = {
    [COLOR_AUTO] = "auto", [COLOR_GRAY] = "gray", [COLOR_RGB] = "rgb", NULL};

static const char *const devices[] = {
    [DEVICE_AUTO] = "auto", [DEVICE_CPU] = "cpu", [DEVICE_CUDA] = "cuda", NULL};

static const struct field top_fields[] = {
    {"description", FIELD_TEXT, MEMBER(description),
     .high = MEMBER_SIZE(struct manifest, description)},
    {"max_batch", FIELD_INTEGER, MEMBER(max_batch), .low = 1, .high = INT32_MAX},
    {"device", FIELD_CHOICE, MEMBER(device), .choices = devices},
    {0},
};

static const struct field input_fields[] = {
    {"color", FIELD_CHOICE, MEMBER(color), .choices = colors},
    {"max_side", FIELD_INTEGER, MEMBER(max_side), .low = 1, .high = MAX_IMAGE_SIDE, .word = "none"},
    {0},
};

static const struct field size_fields[] = {
    {"width", FIELD_INTEGER, offsetof(struct image_size, width), .low = 1, .high = MAX_IMAGE_SIDE},
    {"height", FIELD_INTEGER, offsetof(struct image_size, height), .low = 1,
     .high = MAX_IMAGE_SIDE},
    {0},
};

static enum status read_format(const cJSON *root, struct error *error) {
    const cJSON *format = cJSON_GetObjectItemCaseSensitive(root, "format");
    if (cJSON_IsNumber(format) && format->valuedouble == MANIFEST_FORMAT) return ST_OK;
    if (cJSON_IsNumber(format) && format->valuedouble > MANIFEST_FORMAT)
        return FAIL(error, ST_BAD_MODEL,
                    "it is in format %g, and this saccade reads format %d; upgrade it",
                    format->valuedouble, MANIFEST_FORMAT);
    return FAIL(error, ST_BAD_MODEL, "it must have \"format\": %d", MANIFEST_FORMAT);
}

static enum status read_head(const cJSON *head, struct manifest *manifest, struct error *error) {
    const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(head, "type"));
    if (!type) return FAIL(error, ST_BAD_MODEL, "it must be an object with a \"type\"");
    TRY(head_find(type, &manifest->head, error));
    manifest->max_side = manifest->head->default_max_side;
    fields_set_initial(manifest->head->options, &manifest->head_options);
    return fields_set_object(manifest->head->options, &manifest->head_options, head, KEYS("type"),
                             error);
}

static enum status read_warmup(const cJSON *list, struct manifest *manifest, struct error *error) {
    bool valid = cJSON_IsArray(list) && cJSON_GetArraySize(list) <= MANIFEST_MAX_WARMUP;
    for (const cJSON *item = list->child; valid && item; item = item->next) {
        struct image_size *size = &manifest->warmup[manifest->warmup_count++];
        if (cJSON_IsObject(item)) TRY(fields_set_object(size_fields, size, item, NULL, error));
        valid = size->width && size->height;
    }
    if (valid) return ST_OK;
    return FAIL(
        error, ST_BAD_MODEL,
        "\"warmup\" must be a list of at most %d sizes such as {\"width\": 640, \"height\": 480}",
        MANIFEST_MAX_WARMUP);
}

static enum status read_input(const cJSON *input, struct manifest *manifest, struct error *error) {
    TRY(fields_set_object(input_fields, manifest, input, KEYS("warmup"), error));
    const cJSON *warmup = cJSON_GetObjectItemCaseSensitive(input, "warmup");
    return warmup ? read_warmup(warmup, manifest, error) : ST_OK;
}

static enum status read_batch_sizes(const cJSON *list, struct manifest *manifest,
                                    struct error *error) {
    bool valid = cJSON_IsArray(list) && cJSON_GetArraySize(list) <= MANIFEST_MAX_BATCH_SIZES;
    for (const cJSON *item = list->child; valid && item; item = item->next) {
        valid = cJSON_IsNumber(item) && item->valuedouble == item->valueint &&
                item->valueint >= 1 && item->valueint <= BATCH_MAX_ITEMS;
        manifest->batch_sizes[manifest->batch_size_count++] = item->valueint;
    }
    manifest->has_batch_sizes = true;
    if (valid) return ST_OK;
    return FAIL(error, ST_BAD_MODEL, "it must be a list of at most %d whole numbers from 1 to %d",
                MANIFEST_MAX_BATCH_SIZES, BATCH_MAX_ITEMS);
}

static enum status read_section(const cJSON *root, const char *name,
                                enum status (*read)(const cJSON *, struct manifest *,
                                                    struct error *),
                                struct manifest *manifest, struct error *error) {
    const cJSON *section = cJSON_GetObjectItemCaseSensitive(root, name);
    if (!section || read(section, manifest, error) == ST_OK) return ST_OK;
    error_prefix(error, "in \"%s\", ", name);
    return ST_BAD_MODEL;
}

static enum status read_root(const cJSON *root, struct manifest *manifest, struct error *error) {
    TRY(read_format(root, error));
    TRY(fields_set_object(top_fields, manifest, root,
                          KEYS("format", "batch_sizes", "input", "head"), error));
    TRY(read_section(root, "batch_sizes", read_batch_sizes, manifest, error));
    /* The head first, since it brings the input's defaults. */
    TRY(read_section(root, "head", read_head, manifest, error));
    return read_section(root, "input", read_input, manifest, error);
}

enum status manifest_parse(const char *text, size_t size, struct manifest *manifest,
                           struct error *error) {
    *manifest = (struct manifest){.head = &head_raw};
    if (size == 0) return ST_OK;
    cJSON *root = json_read_object(text, size, ST_BAD_MODEL, error);
    bool read = root && read_root(root, manifest, error) == ST_OK;
    cJSON_Delete(root);
    if (read) return ST_OK;
    error->status = ST_BAD_MODEL;
    return ST_BAD_MODEL;
}
