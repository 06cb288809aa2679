#include "model/repository/manifest_input.h"

#include "model/preprocess/resize.h"

#include <cJSON.h>
#include <math.h>
#include <stddef.h>

#define MEMBER(name) offsetof(struct manifest, name)
#define SIDE(name) #name, FIELD_INTEGER, MEMBER(fit.name), .low = 1, .high = MAX_IMAGE_SIDE
#define DTYPE_TEXT(name, type, text, kind) text,

static const char *const colors[] = {
    [COLOR_AUTO] = "auto", [COLOR_GRAY] = "gray", [COLOR_RGB] = "rgb", [COLOR_BGR] = "bgr", NULL};
static const char *const layouts[] = {
    [LAYOUT_AUTO] = "auto", [LAYOUT_NCHW] = "nchw", [LAYOUT_NHWC] = "nhwc", NULL};
static const char *const resizes[] = {[RESIZE_NONE] = "none",
                                      [RESIZE_STRETCH] = "stretch",
                                      [RESIZE_CROP] = "crop",
                                      [RESIZE_LETTERBOX] = "letterbox",
                                      NULL};
static const char *const roundings[] = {[CROP_TO_EVEN] = "even", [CROP_DOWN] = "down", NULL};
static const char *const filters[] = {
    [FILTER_BILINEAR] = "bilinear", [FILTER_BICUBIC] = "bicubic", [FILTER_OPENCV] = "opencv", NULL};
static const char *const types[] = {DTYPE_LIST(DTYPE_TEXT) "float16", "bfloat16", "auto", NULL};

static const struct field picture_fields[] = {
    {"color", FIELD_CHOICE, MEMBER(color), .choices = colors},
    {"resize", FIELD_CHOICE, MEMBER(fit.resize), .choices = resizes},
    {SIDE(width)},
    {SIDE(height)},
    {SIDE(short_side)},
    {SIDE(max_side), .word = "none"},
    {"crop_rounding", FIELD_CHOICE, MEMBER(fit.crop_rounding), .choices = roundings},
    {"filter", FIELD_CHOICE, MEMBER(fit.filter), .choices = filters},
    {"decode", FIELD_CHOICE, MEMBER(fit.decode), .choices = decode_names},
    {"multiple_of", FIELD_INTEGER, MEMBER(fit.multiple_of), .low = 1, .high = 4096},
    {"fill", FIELD_INTEGER, MEMBER(fit.fill), .low = 0, .high = 255},
    {"range", FIELD_REAL, MEMBER(recipe.range), .low = 1e-6, .high = 1e9},
    {"check_range", FIELD_BOOL, MEMBER(checks_range)},
    {"layout", FIELD_CHOICE, MEMBER(layout), .choices = layouts},
    {0},
};

static const struct field size_fields[] = {
    {"width", FIELD_INTEGER, offsetof(struct image_size, width), .low = 1, .high = MAX_IMAGE_SIDE},
    {"height", FIELD_INTEGER, offsetof(struct image_size, height), .low = 1,
     .high = MAX_IMAGE_SIDE},
    {0},
};

static const struct field declared_fields[] = {
    {"name", FIELD_TEXT, offsetof(struct declared_input, name), .high = TENSOR_NAME_BYTES},
    {"dtype", FIELD_CHOICE, offsetof(struct declared_input, type), .choices = types},
    {0},
};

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

static enum status read_channels(const cJSON *input, const char *key, double *values,
                                 struct manifest *manifest, struct error *error) {
    const cJSON *given = cJSON_GetObjectItemCaseSensitive(input, key);
    if (!given) return ST_OK;
    bool is_list = cJSON_IsArray(given);
    bool is_divisor = values == manifest->recipe.std;
    int count = is_list ? cJSON_GetArraySize(given) : 1;
    bool valid = count >= 1 && count <= RECIPE_MAX_CHANNELS;
    for (int i = 0; valid && i < RECIPE_MAX_CHANNELS; i++) {
        values[i] = cJSON_GetNumberValue(is_list ? cJSON_GetArrayItem(given, i % count) : given);
        valid = isfinite(values[i]) && (!is_divisor || values[i] > 0);
    }
    if (!valid)
        return FAIL(
            error, ST_BAD_MODEL,
            "\"%s\" must be a number%s, or a list of three, or of one for each of up to %d bands",
            key, is_divisor ? " above 0" : "", RECIPE_MAX_CHANNELS);
    if (count > 1 && manifest->mean_count && manifest->mean_count != count)
        return FAIL(error, ST_BAD_MODEL,
                    "\"mean\" has %d values, but \"std\" has %d; give one for each channel",
                    manifest->mean_count, count);
    if (count > 1) manifest->mean_count = count;
    manifest->has_mean = true;
    manifest->has_three_means |= values[0] != values[1] || values[0] != values[2];
    return ST_OK;
}

/* A key that would do nothing is a mistake about what the model sees. */
static enum status check_fit(const cJSON *input, struct fit *fit, struct error *error) {
    enum { NONE = 1 << RESIZE_NONE, CROP = 1 << RESIZE_CROP, LETTERBOX = 1 << RESIZE_LETTERBOX };
    static const struct {
        const char *key;
        int resizes;
    } uses[] = {{"width", ~NONE},
                {"height", ~NONE},
                {"short_side", NONE | CROP},
                {"max_side", NONE},
                {"multiple_of", NONE | LETTERBOX},
                {"crop_rounding", CROP}};
    for (int i = 0; i < LENGTH(uses); i++)
        if (cJSON_GetObjectItemCaseSensitive(input, uses[i].key) &&
            !(uses[i].resizes & 1 << fit->resize))
            return FAIL(error, ST_BAD_MODEL,
                        "\"%s\" has no effect while \"resize\" is %s; change one of them",
                        uses[i].key, resizes[fit->resize]);
    if (fit->resize == RESIZE_NONE) return ST_OK;
    fit->max_side = 0; /* the head's default */
    if (fit->width && fit->height) return ST_OK;
    return FAIL(error, ST_BAD_MODEL, "\"resize\": \"%s\" needs \"width\" and \"height\"",
                resizes[fit->resize]);
}

enum status manifest_read_picture(const cJSON *input, struct manifest *manifest,
                                  struct error *error) {
    TRY(fields_set_object(picture_fields, manifest, input, KEYS("mean", "std", "warmup"), error));
    TRY(check_fit(input, &manifest->fit, error));
    TRY(read_channels(input, "mean", manifest->recipe.mean, manifest, error));
    TRY(read_channels(input, "std", manifest->recipe.std, manifest, error));
    manifest->recipe.bgr = manifest->color == COLOR_BGR;
    const cJSON *warmup = cJSON_GetObjectItemCaseSensitive(input, "warmup");
    return warmup ? read_warmup(warmup, manifest, error) : ST_OK;
}

static enum status read_shape(const cJSON *list, struct declared_input *declared,
                              struct error *error) {
    bool valid = cJSON_IsArray(list) && cJSON_GetArraySize(list) < TENSOR_MAX_RANK;
    double count = 1;
    declared->rank = 0;
    for (const cJSON *item = list->child; valid && item; item = item->next) {
        count *= fabs(item->valuedouble);
        valid = cJSON_IsNumber(item) && item->valuedouble == item->valueint &&
                item->valueint >= -1 && item->valueint != 0 && count < 0x1p40;
        declared->shape[declared->rank++] = item->valueint;
    }
    if (valid) return ST_OK;
    return FAIL(error, ST_BAD_MODEL,
                "\"shape\" must list at most %d lengths, with no batch axis and -1 for any",
                TENSOR_MAX_RANK - 1);
}

enum status manifest_read_inputs(const cJSON *list, struct manifest *manifest,
                                 struct error *error) {
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > ENGINE_MAX_INPUTS)
        return FAIL(error, ST_BAD_MODEL,
                    "it must be a list of at most %d such as {\"name\": \"x\", \"dtype\": "
                    "\"float32\", \"shape\": [3, -1, -1]}",
                    ENGINE_MAX_INPUTS);
    for (const cJSON *item = list->child; item; item = item->next) {
        struct declared_input *declared = &manifest->inputs[manifest->input_count++];
        *declared = (struct declared_input){.type = DECLARED_AUTO, .rank = UNKNOWN_RANK};
        TRY(fields_set_object(declared_fields, declared, item, KEYS("shape"), error));
        const cJSON *shape = cJSON_GetObjectItemCaseSensitive(item, "shape");
        if (shape) TRY(read_shape(shape, declared, error));
    }
    return ST_OK;
}
