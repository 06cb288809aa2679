#include "model/repository/triton/config.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static bool says(const struct pbtxt *message, const char *key, const char *text) {
    return strcmp(pbtxt_text(message, key), text) == 0;
}

static enum status refuse_backend(const struct pbtxt *root, const char *key, struct error *error) {
    const struct pbtxt *field = pbtxt_find(root, key);
    return FAIL_AT(error, field,
                   "%s \"%.64s\" is not supported: saccade runs only PyTorch's files and ONNX, so "
                   "export the model as one of those",
                   key, field->text);
}

static bool is_for_onnx(const struct pbtxt *root) {
    return says(root, "backend", "onnxruntime") || says(root, "platform", "onnxruntime_onnx");
}

/* Before the other keys, since no change to those would help. */
static enum status check_backend(const struct pbtxt *root, struct error *error) {
    if (!says(root, "backend", "") && !says(root, "backend", "pytorch") &&
        !says(root, "backend", "onnxruntime"))
        return refuse_backend(root, "backend", error);
    if (says(root, "backend", "") && !says(root, "platform", "") && !is_for_onnx(root) &&
        !says(root, "platform", "pytorch_libtorch") && !says(root, "platform", "torch_aoti"))
        return refuse_backend(root, "platform", error);
    if (!says(root, "runtime", "") && !says(root, "runtime", "libtriton_pytorch.so") &&
        !says(root, "runtime", "libtriton_onnxruntime.so"))
        return refuse_backend(root, "runtime", error);
    return ST_OK;
}

static enum status check_policy(const struct pbtxt *policy, struct error *error) {
    if (!policy || !policy->fields || !policy->fields->next) return ST_OK;
    return FAIL_AT(error, policy, "%s takes only one of latest, all and specific", policy->key);
}

static enum status read_model_file(struct triton_config *config, struct error *error) {
    const struct pbtxt *field = pbtxt_find(config->tree, "default_model_filename");
    config->model_file = field ? field->text : "";
    if (!field || (!strchr(field->text, '/') && strlen(field->text) <= NAME_MAX)) return ST_OK;
    return FAIL_AT(error, field, "%s must name a file in the version's folder, with no '/'",
                   field->key);
}

/* The backend's parameters are all tuning, but for the one that runs a library's code. */
static enum status read_parameters(struct triton_config *config, struct error *error) {
    enum { MOST = 256 };
    int count = 0;
    for (EACH_PBTXT(entry, config->tree, "parameters")) {
        char path[TENSOR_NAME_BYTES];
        snprintf(path, sizeof path, "parameters.%s", pbtxt_text(entry, "key"));
        if (++count > MOST)
            return FAIL_AT(error, entry, "there may be at most %d parameters", MOST);
        if (says(entry, "key", "MODEL_INIT_LIBRARY"))
            return FAIL_AT(error, entry, "%s is not supported: %s", path,
                           "export a package that needs none");
        schema_note_ignored(&config->ignored, path);
    }
    return ST_OK;
}

/* A model runs on the CPU or on GPUs, so groups that disagree leave the choice open. */
static void read_device(struct triton_config *config) {
    unsigned kinds = 0;
    for (EACH_PBTXT(group, config->tree, "instance_group"))
        kinds |= 1U << schema_choice(group, "kind", triton_kinds);
    if (kinds == 1U << KIND_CPU)
        config->device = DEVICE_CPU;
    else if (kinds == 1U << KIND_GPU)
        config->device = DEVICE_CUDA;
    else if (kinds & ~(1U << KIND_AUTO))
        schema_note_ignored(&config->ignored, "instance_group.kind");
}

/* The backend for packages also takes paths into the arguments, which order must not stand for. */
static enum status check_package_names(const struct pbtxt *root, const char *key,
                                       struct error *error) {
    for (EACH_PBTXT(field, root, key))
        if (strchr(pbtxt_text(field, "name"), '['))
            return FAIL_AT(error, field, "a name such as %s is not supported: use NAME__INDEX",
                           pbtxt_text(field, "name"));
    return ST_OK;
}

static enum status read_tensors(struct triton_config *config, struct error *error) {
    struct triton_tensors *inputs = &config->inputs;
    struct triton_tensors *outputs = &config->outputs;
    TRY(triton_tensors_read(config->tree, "input", ENGINE_MAX_INPUTS, inputs, error));
    TRY(triton_tensors_read(config->tree, "output", ENGINE_MAX_OUTPUTS, outputs, error));
    if (!inputs->count != !outputs->count)
        return FAIL(error, ST_BAD_MODEL, "it declares no %s; add one",
                    inputs->count ? "output" : "input");
    if (config->is_compiled) {
        TRY(check_package_names(config->tree, "input", error));
        TRY(check_package_names(config->tree, "output", error));
    }
    struct io_binding *io_binding = &config->io_binding;
    io_binding->is_unbatched = inputs->count && !config->max_batch_size;
    io_binding->numbers_outputs = outputs->are_numbered && !config->is_onnx;
    io_binding->input_count = inputs->count;
    io_binding->output_count = outputs->count;
    for (int i = 0; i < inputs->count; i++) io_binding->inputs[i] = &inputs->items[i].terms;
    for (int i = 0; i < outputs->count; i++) io_binding->outputs[i] = &outputs->items[i].terms;
    return ST_OK;
}

static enum status read_config(struct triton_config *config, struct error *error) {
    const struct pbtxt *root = config->tree;
    /* As a write that has only begun leaves it. */
    if (!root->fields)
        return FAIL(error, ST_BAD_MODEL, "there is no key; fill it in, or remove it");
    TRY(check_backend(root, error));
    TRY(schema_check(root, &config->ignored, error));
    TRY(check_policy(pbtxt_find(root, "version_policy"), error));
    config->name = pbtxt_text(root, "name");
    config->is_compiled = says(root, "platform", "torch_aoti");
    config->is_onnx = is_for_onnx(root);
    config->max_batch_size = schema_integer(root, "max_batch_size");
    TRY(read_model_file(config, error));
    TRY(read_parameters(config, error));
    read_device(config);
    TRY(read_tensors(config, error));
    return config->ignored.failed ? FAIL_MEMORY(error) : ST_OK;
}

enum status triton_config_parse(const char *text, size_t size, struct triton_config **config,
                                struct error *error) {
    if (!(*config = calloc(1, sizeof **config))) return FAIL_MEMORY(error);
    TRY(pbtxt_read(text, size, ST_BAD_MODEL, &(*config)->tree, error));
    return read_config(*config, error);
}

void triton_config_free(struct triton_config *config) {
    if (!config) return;
    triton_tensors_free(&config->inputs);
    triton_tensors_free(&config->outputs);
    buffer_free(&config->ignored);
    pbtxt_free(config->tree);
    free(config);
}

bool triton_serves_version(const struct triton_config *config, const char *version, int higher) {
    const struct pbtxt *policy = pbtxt_find(config->tree, "version_policy");
    const struct pbtxt *latest = pbtxt_find(policy, "latest");
    const struct pbtxt *specific = pbtxt_find(policy, "specific");
    if (pbtxt_find(policy, "all")) return true;
    if (!specific) return higher < (latest ? schema_integer(latest, "num_versions") : 1);
    for (EACH_PBTXT(field, specific, "versions")) {
        int64_t number;
        if (pbtxt_to_integer(field, &number) && number == strtoll(version, NULL, 10)) return true;
    }
    return false;
}
