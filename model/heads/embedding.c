/* The embedding head: a vector, a sequence of tokens or a feature map, to one vector. */
#include "model/heads/outputs.h"

#include <math.h>
#include <stddef.h>

enum pooling { POOL_AUTO, POOL_FIRST, POOL_MEAN, POOL_MAX, POOL_FLATTEN };

/* Each of `depth` features has a value at each of `places` tokens or pixels. */
struct features {
    size_t depth, places;
    size_t depth_stride, place_stride;
};

static struct features lay_out(const struct tensor *tensor,
                               const struct embedding_options *options) {
    size_t count = tensor_count(tensor);
    if (tensor->rank < 2 || options->pool == POOL_FLATTEN) return (struct features){count, 1, 1, 0};
    if (tensor->rank > 2 && !options->channels_last) {
        size_t depth = (size_t)tensor->shape[0];
        return (struct features){depth, count / depth, count / depth, 1};
    }
    size_t depth = (size_t)tensor->shape[tensor->rank - 1];
    return (struct features){depth, options->pool == POOL_FIRST ? 1 : count / depth, 1, depth};
}

/* Whether square patches of some size make that many, with any part patches cut off or padded. */
static bool is_patch_count(int64_t count, const struct image_map *map) {
    int64_t width = map->seen_width;
    int64_t height = map->seen_height;
    for (int64_t side = 1; side <= width && side <= height; side++)
        if ((width / side) * (height / side) == count ||
            ((width + side - 1) / side) * ((height + side - 1) / side) == count)
            return true;
    return false;
}

/* A class token comes before the patches, with any distillation token or registers. Those come in
 * powers of two, so four or eight more than the patches are registers alone. */
static bool has_class_token(int64_t tokens, const struct image_map *map) {
    static const int others[] = {0, 1, 2, 4, 8};
    if (is_patch_count(tokens, map)) return false;
    for (int i = 0; i < LENGTH(others); i++) {
        int64_t patches = tokens - 1 - others[i];
        if (patches > others[i] && is_patch_count(patches, map)) return true;
    }
    return false;
}

static enum status find_features(const struct head_call *call, struct head_source *source,
                                 struct error *error) {
    TRY(head_find_source(call, "features", call->options->embedding.features, 0, source, error));
    if (source->tensor->rank == 0 || tensor_count(source->tensor) == 0)
        return FAIL_SOURCE(error, source,
                           "the embedding head needs [D], [tokens, D] or [D, height, width]");
    if (source->tensor->rank > 2 && call->options->embedding.pool == POOL_FIRST)
        return FAIL_KEY(error, source, "pool", "only [tokens, D] has a first token");
    return ST_OK;
}

/* Without a class token, the model may have been trained with a mean, with attention or with
 * neither, and so that is not guessed. */
static enum status settle_embedding(const struct head_call *call, union head_options *settled,
                                    struct error *error) {
    struct embedding_options *options = &settled->embedding;
    struct head_source source;
    TRY(find_features(call, &source, error));
    const struct tensor *tensor = source.tensor;
    options->channels_last = head_is_channels_last(tensor, call->map);
    if (options->pool != POOL_AUTO || tensor->rank < 2) return ST_OK;
    if (tensor->rank > 2)
        options->pool = POOL_MEAN;
    else if (head_is_vector(tensor))
        options->pool = POOL_FLATTEN;
    else if (has_class_token(tensor->shape[0], call->map))
        options->pool = POOL_FIRST;
    else
        return FAIL_KEY(error, &source, "pool",
                        "that many tokens are not a class token and the image's patches, so use "
                        "mean, or first if the first token does stand for the whole, unless "
                        "\"features\" can name a pooled output");
    return ST_OK;
}

static float pool_feature(const float *values, const struct features *features, enum pooling pool) {
    double sum = 0;
    float largest = values[0];
    for (size_t i = 0; i < features->places; i++) {
        float value = values[i * features->place_stride];
        sum += value;
        if (value > largest || isnan(value)) largest = value;
    }
    return pool == POOL_MAX ? largest : (float)(sum / (double)features->places);
}

/* As torch.nn.functional.normalize, which leaves zeros as they are. */
static void normalize(float *vector, size_t depth) {
    double squares = 0;
    for (size_t i = 0; i < depth; i++) squares += (double)vector[i] * vector[i];
    double length = sqrt(squares);
    if (length < 1e-12) length = 1e-12;
    for (size_t i = 0; i < depth; i++) vector[i] = (float)(vector[i] / length);
}

static enum status write_embedding(const struct head_call *call,
                                   const struct embedding_options *options,
                                   const struct tensor *values, struct result *result,
                                   struct error *error) {
    struct features features = lay_out(values, options);
    struct named_tensor layout = {"embedding", {DT_FLOAT32, 1, .shape = {(int64_t)features.depth}}};
    TRY(head_allocate(call, &layout, 1, result, error));
    float *embedding = result->outputs[0].tensor.data;
    for (size_t i = 0; i < features.depth; i++)
        embedding[i] = pool_feature((const float *)values->data + i * features.depth_stride,
                                    &features, options->pool);
    if (options->normalize) normalize(embedding, features.depth);
    return ST_OK;
}

static enum status apply_embedding(const struct head_call *call, struct result *result,
                                   struct error *error) {
    struct head_source source;
    TRY(find_features(call, &source, error));
    union head_options own = *call->options;
    if (own.embedding.pool == POOL_AUTO) TRY(settle_embedding(call, &own, error));
    struct tensor values;
    enum status status = head_read_floats(call, &source, &values, error);
    if (status == ST_OK) status = write_embedding(call, &own.embedding, &values, result, error);
    tensor_free(&values);
    return status;
}

#define OPTION(member, kind) #member, kind, offsetof(struct embedding_options, member)
enum { MANIFEST_ONLY_OPTIONS = 2 };

static const char *const pools[] = {
    [POOL_AUTO] = "auto", [POOL_FIRST] = "first",     [POOL_MEAN] = "mean",
    [POOL_MAX] = "max",   [POOL_FLATTEN] = "flatten", NULL};

static const struct field fields[] = {
    {OPTION(features, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(pool, FIELD_CHOICE), .choices = pools},
    [MANIFEST_ONLY_OPTIONS] = {OPTION(normalize, FIELD_BOOL), .initial = "true"},
    {0},
};

const struct head head_embedding = {.name = "embedding",
                                    .options = fields,
                                    .parameters = fields + MANIFEST_ONLY_OPTIONS,
                                    .min_side = 1,
                                    .settle = settle_embedding,
                                    .apply = apply_embedding,
                                    .draw = draw_embedding};
