#include "model/repository/triton/apply.h"

#include "model/repository/triton/config.h"
#include "model/repository/triton/inputs.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* In parts, since a note's length is limited. */
static void note_ignored(struct model *model, const char *keys) {
    enum { ENOUGH_BYTES = 700 };
    for (size_t length; *keys; keys += length + strspn(keys + length, ", ")) {
        length = strnlen(keys, ENOUGH_BYTES);
        length += strcspn(keys + length, ",");
        model_note(model, "these keys of config.pbtxt have no effect: %.*s", (int)length, keys);
    }
}

static void apply_tuning(struct model *model) {
    struct triton_config *config = model->triton;
    struct manifest *manifest = &model->manifest;
    if (*config->name && strcmp(config->name, model->name) != 0)
        model_note(model,
                   "it is served under its folder's name, though config.pbtxt says \"%.200s\"",
                   config->name);
    note_ignored(model, buffer_text(&config->ignored));
    if (!triton_declares_tensors(config))
        model_note(model, "config.pbtxt declares no input or output, so the model's own are used");
    if (config->max_batch_size > INTERFACE_MAX_BATCH)
        model_note(model, "max_batch_size is lowered to %d", INTERFACE_MAX_BATCH);
    if (manifest->device == DEVICE_AUTO) manifest->device = config->device;
    int64_t limit = config->io_binding.is_unbatched ? 1 : config->max_batch_size;
    if (limit && (!manifest->max_batch || limit < manifest->max_batch)) manifest->max_batch = limit;
}

/* A head that names classes takes the labels of the one output that has any. */
static enum status lend_labels(const struct triton_tensors *outputs, struct manifest *manifest,
                               struct error *error) {
    const struct labels *labels = NULL;
    if (!manifest->head->takes_labels || manifest->labels.count) return ST_OK;
    for (int i = 0; i < outputs->count; i++) {
        if (!outputs->items[i].labels.count) continue;
        if (labels) return ST_OK;
        labels = &outputs->items[i].labels;
    }
    return labels ? labels_copy(labels, &manifest->labels, error) : ST_OK;
}

enum status triton_apply(struct model *model, struct error *error) {
    struct triton_config *config = model->triton;
    struct manifest *manifest = &model->manifest;
    apply_tuning(model);
    if (!triton_declares_tensors(config)) return ST_OK;
    if (manifest->input_count || manifest->output_names.count)
        return FAIL(error, ST_BAD_MODEL,
                    "both config.pbtxt and its manifest declare tensors; remove \"inputs\" and "
                    "\"outputs\" from the manifest");
    config->io_binding.is_for_head = manifest->head->apply != NULL;
    TRY(lend_labels(&config->outputs, manifest, error));
    return triton_bind_inputs(model, error);
}

static uint64_t hash_text(const char *text, uint64_t seed) {
    return XXH3_64bits_withSeed(text, strlen(text) + 1, seed);
}

static uint64_t hash_tensors(const struct triton_tensors *tensors, uint64_t hash) {
    for (int i = 0; i < tensors->count; i++) {
        const struct triton_tensor *tensor = &tensors->items[i];
        const struct bound_tensor *terms = &tensor->terms;
        int64_t numbers[] = {tensors->count,     terms->outer.rank, terms->inner.rank,
                             terms->is_reshaped, tensor->format,    tensor->labels.count};
        hash = hash_text(datatype_name(tensor->datatype), hash_text(terms->name, hash));
        hash = XXH3_64bits_withSeed(numbers, sizeof numbers, hash);
        hash =
            XXH3_64bits_withSeed(terms->outer.lengths, terms->outer.rank * sizeof(int64_t), hash);
        hash =
            XXH3_64bits_withSeed(terms->inner.lengths, terms->inner.rank * sizeof(int64_t), hash);
        for (int k = 0; k < tensor->labels.count; k++)
            hash = hash_text(tensor->labels.names[k], hash);
    }
    return hash;
}

uint64_t triton_hash(const struct model *model, uint64_t seed) {
    const struct triton_config *config = model->triton;
    if (!triton_declares_tensors(config)) return seed;
    seed = hash_text(config->io_binding.is_unbatched ? "unbatched" : "batched", seed);
    return hash_tensors(&config->outputs, hash_tensors(&config->inputs, seed));
}

static void describe(const struct triton_tensor *tensor, struct tensor_spec *spec) {
    const struct dims *dims = &tensor->terms.outer;
    memcpy(spec->name, tensor->terms.name, sizeof spec->name);
    spec->datatype = tensor->datatype;
    spec->rank = dims->rank;
    memcpy(spec->shape, dims->lengths, sizeof spec->shape);
    spec->labels = tensor->labels.count ? &tensor->labels : NULL;
}

/* Triton's backend does not check an output's dims, so many that are in use are wrong. */
static void compare_output(struct model *model, const struct bound_tensor *terms,
                           const struct tensor *example) {
    bool fits = example->rank == terms->outer.rank;
    for (int i = 0; fits && i < example->rank; i++)
        fits = terms->outer.lengths[i] < 0 || terms->outer.lengths[i] == example->shape[i];
    if (fits) return;
    char found[TENSOR_TEXT_BYTES];
    struct buffer declared = {0};
    dims_describe(&terms->outer, &declared);
    model_note(model, "%s is %s and is returned so, as in Triton, though config.pbtxt says dims %s",
               terms->name, tensor_describe(example, found), buffer_text(&declared));
    buffer_free(&declared);
}

enum status triton_describe(struct model *model, struct error *error) {
    const struct triton_config *config = model->triton;
    struct interface *interface = &model->interface;
    if (config->io_binding.is_unbatched ||
        (config->max_batch_size && config->max_batch_size < INTERFACE_MAX_BATCH))
        interface->max_batch_size = (int)config->max_batch_size;
    if (!triton_declares_tensors(config)) return ST_OK;
    for (int i = 0; i < config->inputs.count; i++) {
        const struct triton_tensor *input = &config->inputs.items[i];
        struct tensor_spec *spec = &interface->inputs.items[i];
        describe(input, spec);
        spec->optional = signature_find(&model->signature, spec->name)->spec.optional;
    }
    if (config->io_binding.is_for_head) return ST_OK;
    TRY(tensor_specs_reserve(&interface->outputs, config->outputs.count, error));
    for (int i = 0; i < config->outputs.count; i++) {
        const struct triton_tensor *output = &config->outputs.items[i];
        describe(output, &interface->outputs.items[i]);
        if (model->has_example)
            compare_output(model, &output->terms, &model->outputs.outputs[i].tensor);
    }
    return ST_OK;
}
