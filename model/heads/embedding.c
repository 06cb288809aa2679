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

static struct features lay_out(const struct tensor *tensor, enum pooling pool) {
    size_t count = tensor_count(tensor);
    if (tensor->rank < 2 || pool == POOL_FLATTEN) return (struct features){count, 1, 1, 0};
    size_t first = (size_t)tensor->shape[0];
    size_t rest = count / first;
    if (tensor->rank > 2) return (struct features){first, rest, rest, 1};
    return (struct features){rest, pool == POOL_AUTO || pool == POOL_FIRST ? 1 : first, 1, rest};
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

static enum status write_embedding(const struct head_call *call, const struct tensor *values,
                                   struct result *result, struct error *error) {
    const struct embedding_options *options = &call->options->embedding;
    struct features features = lay_out(values, options->pool);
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
    const struct embedding_options *options = &call->options->embedding;
    struct head_source source;
    TRY(head_find_source(call, "features", options->features, 0, &source, error));
    if (source.tensor->rank == 0 || tensor_count(source.tensor) == 0)
        return FAIL_SOURCE(error, &source,
                           "the embedding head needs [D], [tokens, D] or [D, height, width]");
    if (source.tensor->rank > 2 && options->pool == POOL_FIRST) {
        source.key = "pool";
        return FAIL_SOURCE(error, &source, "only [tokens, D] has a first token");
    }
    struct tensor values;
    enum status status = head_read_floats(call, &source, &values, error);
    if (status == ST_OK) status = write_embedding(call, &values, result, error);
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
                                    .apply = apply_embedding,
                                    .draw = draw_embedding};
