/* The model's hash. Each value has one, made of its operator's and its inputs', so neither the
 * names of values, nor the order of nodes, nor where the weights are kept makes any difference.
 *
 * It is of the file's messages, and not of what they are translated to, which may improve. */
#include "runtime/graph/onnx/file.h"
#include "runtime/graph/onnx/names.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t with_bytes(uint64_t hash, const void *bytes, size_t size) {
    return XXH3_64bits_withSeed(size ? bytes : "", size, hash);
}

static uint64_t with_number(uint64_t hash, uint64_t number) {
    return with_bytes(hash, &number, sizeof number);
}

static uint64_t with_text(uint64_t hash, const char *text) {
    return with_bytes(hash, text, strlen(text));
}

static uint64_t with_tensor(uint64_t hash, struct onnx_file *file, Onnx__TensorProto *tensor) {
    onnx_tensor(file, tensor);
    hash = with_number(hash, tensor->data_type);
    hash = with_bytes(hash, tensor->dims, tensor->n_dims * sizeof *tensor->dims);
    return with_bytes(hash, tensor->raw_data.data, tensor->raw_data.len);
}

static void name_hash(struct names *names, const char *name, uint64_t hash) {
    names_set(names, name, arena_copy(names->arena, &hash, 1, sizeof hash));
}

static uint64_t with_value(uint64_t hash, const struct names *names, const char *name) {
    return with_number(hash, *name ? *(uint64_t *)names_get(names, name) : 0);
}

static uint64_t hash_graph(struct onnx_file *file, const Onnx__GraphProto *graph,
                           const struct names *outer, int depth);

static uint64_t hash_attribute(struct onnx_file *file, const Onnx__AttributeProto *attribute,
                               const struct names *names, int depth) {
    uint64_t hash = with_number(with_text(0, attribute->name), attribute->i);
    hash = with_bytes(hash, &attribute->f, sizeof attribute->f);
    hash = with_bytes(hash, attribute->s.data, attribute->s.len);
    hash = with_bytes(hash, attribute->ints, attribute->n_ints * sizeof *attribute->ints);
    hash = with_bytes(hash, attribute->floats, attribute->n_floats * sizeof *attribute->floats);
    for (size_t i = 0; i < attribute->n_strings; i++)
        hash = with_bytes(hash, attribute->strings[i].data, attribute->strings[i].len);
    if (attribute->t) hash = with_tensor(hash, file, attribute->t);
    return attribute->g ? with_number(hash, hash_graph(file, attribute->g, names, depth + 1))
                        : hash;
}

static uint64_t hash_graph(struct onnx_file *file, const Onnx__GraphProto *graph,
                           const struct names *outer, int depth) {
    struct names names = {file->arena, outer};
    for (size_t i = 0; i < graph->n_input; i++)
        name_hash(&names, graph->input[i]->name, with_number(depth, i));
    for (size_t i = 0; i < graph->n_initializer; i++)
        name_hash(&names, graph->initializer[i]->name, with_tensor(0, file, graph->initializer[i]));
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        uint64_t attributes = 0; /* a sum, since they are in no order */
        for (size_t k = 0; k < node->n_attribute; k++)
            attributes += hash_attribute(file, node->attribute[k], &names, depth);
        uint64_t hash = with_number(with_text(attributes, node->op_type), node->n_output);
        for (size_t k = 0; k < node->n_input; k++) hash = with_value(hash, &names, node->input[k]);
        for (size_t k = 0; k < node->n_output; k++)
            name_hash(&names, node->output[k], with_number(hash, k));
    }
    uint64_t hash = 0;
    for (size_t i = 0; i < graph->n_output; i++)
        hash = with_value(hash, &names, graph->output[i]->name);
    return hash;
}

uint64_t onnx_hash(struct onnx_file *file, int opset) {
    const Onnx__GraphProto *graph = file->model->graph;
    uint64_t hash = with_number(hash_graph(file, graph, NULL, 0), opset);
    /* Replies hold these names. */
    for (size_t i = 0; i < graph->n_output; i++) hash = with_text(hash, graph->output[i]->name);
    return hash;
}
