#include "model/repository/manifest.h"

#include "model/repository/manifest_input.h"
#include "proto/image/image.h"
#include "proto/json/read.h"

#include <stddef.h>
#include <string.h>

#define MEMBER(name) offsetof(struct manifest, name)

static const char *const devices[] = {
    [DEVICE_AUTO] = "auto", [DEVICE_CPU] = "cpu", [DEVICE_CUDA] = "cuda", NULL};

static const struct field top_fields[] = {
    {"description", FIELD_TEXT, MEMBER(description),
     .high = MEMBER_SIZE(struct manifest, description)},
    {"max_batch", FIELD_INTEGER, MEMBER(max_batch), .low = 1, .high = INT32_MAX},
    {"device", FIELD_CHOICE, MEMBER(device), .choices = devices},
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
    manifest->fit.max_side = manifest->head->default_max_side;
    fields_set_initial(manifest->head->options, &manifest->head_options);
    TRY(fields_set_object(manifest->head->options, &manifest->head_options, head,
                          manifest->head->takes_labels ? KEYS("type", "labels") : KEYS("type"),
                          error));
    const cJSON *labels = cJSON_GetObjectItemCaseSensitive(head, "labels");
    return labels ? labels_read(labels, &manifest->labels, error) : ST_OK;
}

static enum status read_outputs(const cJSON *list, struct manifest *manifest, struct error *error) {
    struct labels *names = &manifest->output_names;
    bool valid = labels_read(list, names, error) == ST_OK && names->count <= ENGINE_MAX_OUTPUTS;
    for (int i = 0; valid && i < names->count; i++) {
        valid = *names->names[i] && strlen(names->names[i]) < TENSOR_NAME_BYTES;
        for (int earlier = 0; earlier < i; earlier++)
            valid = valid && strcmp(names->names[earlier], names->names[i]) != 0;
    }
    manifest->recipe.output_names = names->names;
    manifest->recipe.output_name_count = names->count;
    if (valid) return ST_OK;
    return FAIL(error, ST_BAD_MODEL, "it must be a list of different names, of 1 to %d bytes each",
                TENSOR_NAME_BYTES - 1);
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

static enum status read_section(const cJSON *root, const char *name, section_fn *read,
                                struct manifest *manifest, struct error *error) {
    const cJSON *section = cJSON_GetObjectItemCaseSensitive(root, name);
    if (!section || read(section, manifest, error) == ST_OK) return ST_OK;
    error_prefix(error, "in \"%s\", ", name);
    return ST_BAD_MODEL;
}

static enum status read_root(const cJSON *root, struct manifest *manifest, struct error *error) {
    TRY(read_format(root, error));
    TRY(fields_set_object(top_fields, manifest, root,
                          KEYS("format", "batch_sizes", "input", "inputs", "outputs", "head"),
                          error));
    TRY(read_section(root, "inputs", manifest_read_inputs, manifest, error));
    TRY(read_section(root, "outputs", read_outputs, manifest, error));
    TRY(read_section(root, "batch_sizes", read_batch_sizes, manifest, error));
    /* The head first, since it brings the input's defaults. */
    TRY(read_section(root, "head", read_head, manifest, error));
    return read_section(root, "input", manifest_read_picture, manifest, error);
}

enum status manifest_parse(const char *text, size_t size, struct manifest *manifest,
                           struct error *error) {
    *manifest = (struct manifest){.recipe = {.range = 1}, .checks_range = true, .head = &head_raw};
    for (int i = 0; i < RECIPE_MAX_CHANNELS; i++) manifest->recipe.std[i] = 1;
    if (size == 0) return ST_OK;
    cJSON *root = json_read_object(text, size, ST_BAD_MODEL, error);
    bool read = root && read_root(root, manifest, error) == ST_OK;
    cJSON_Delete(root);
    if (read) return ST_OK;
    error->status = ST_BAD_MODEL;
    return ST_BAD_MODEL;
}

void manifest_dispose(struct manifest *manifest) {
    labels_free(&manifest->labels);
    labels_free(&manifest->output_names);
}

const char *color_name(const struct manifest *manifest, int channels) {
    if (!is_gray_or_rgb(channels)) return "multiband";
    return channels == 1 ? "gray" : manifest->color == COLOR_BGR ? "bgr" : "rgb";
}

bool manifest_describes_images(const struct manifest *manifest) {
    const struct fit *fit = &manifest->fit;
    return manifest->head->needs_image || manifest->color != COLOR_AUTO ||
           manifest->layout != LAYOUT_AUTO || fit->resize != RESIZE_NONE || fit->short_side ||
           fit->multiple_of || manifest->has_mean || manifest->recipe.range != 1;
}
