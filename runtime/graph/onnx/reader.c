/* Walks the file's graphs, and gives each node to its operator's translation. */
#include "runtime/graph/onnx/reader.h"
#include "runtime/graph/onnx/onnx.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_NAMED_OPERATORS = 12 };

static bool is_standard(const char *domain) {
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

static const struct onnx_operator *find_operator(const Onnx__NodeProto *node) {
    static const struct onnx_operator *const families[] = {
        onnx_constants,    onnx_arithmetic, onnx_shapes,      onnx_slices,
        onnx_convolutions, onnx_matrices,   onnx_activations, onnx_norms,
        onnx_pools,        onnx_reductions, onnx_indexing,    onnx_resizing,
        onnx_vision,       onnx_control,    onnx_sequences,   NULL};
    for (int i = 0; families[i] && is_standard(node->domain); i++)
        for (const struct onnx_operator *entry = families[i]; entry->name; entry++)
            if (strcmp(entry->name, node->op_type) == 0) return entry;
    return NULL;
}

struct survey {
    struct arena *arena;
    struct names seen;
    const char *missing; /* their names */
    int missing_count, node_count;
};

/* First, so that one refusal names all that are missing, even in a branch that is never taken. */
static void survey_graph(struct survey *survey, const Onnx__GraphProto *graph) {
    struct arena *arena = survey->arena;
    if (graph->n_sparse_initializer) arena_refuse(arena, "it has sparse weights");
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        if (++survey->node_count > GRAPH_MAX_NODES)
            arena_refuse(arena, "it has more than %d operators", GRAPH_MAX_NODES);
        for (size_t k = 0; k < node->n_attribute; k++)
            if (node->attribute[k]->g) survey_graph(survey, node->attribute[k]->g);
        if (survey->missing_count == MAX_NAMED_OPERATORS || find_operator(node)) continue;
        char *name = is_standard(node->domain)
                         ? arena_printf(arena, "%.50s", node->op_type)
                         : arena_printf(arena, "%.50s.%.50s", node->domain, node->op_type);
        if (names_find(&survey->seen, name)) continue;
        names_set(&survey->seen, name, name);
        survey->missing =
            survey->missing_count++ ? arena_printf(arena, "%s, %s", survey->missing, name) : name;
    }
}

void refuse_node(const struct reader *reader, const char *format, ...) {
    const Onnx__NodeProto *node = reader->node;
    char problem[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    arena_refuse(reader->file->arena, "its %s node \"%.200s\" %s", node->op_type,
                 *node->name || !node->n_output ? node->name : node->output[0], problem);
}

bool wants_output(const struct reader *reader, int index) {
    return index < reader->output_count && *reader->node->output[index];
}

struct value *with_argument(struct value *result, const char *name, struct value *value) {
    node_add_argument(result->node, name, value);
    return result;
}

struct value *with_type(struct reader *reader, struct value *result, enum scalar_type type) {
    return with_argument(with_argument(result, "dtype", INT(type)), "device",
                         graph_device(reader->graph));
}

static const Onnx__TypeProto__Tensor *declared_tensor(const Onnx__ValueInfoProto *info) {
    bool is_tensor = info->type && info->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    return is_tensor ? info->type->tensor_type : NULL;
}

int declared_rank(const Onnx__ValueInfoProto *info) {
    const Onnx__TypeProto__Tensor *tensor = info ? declared_tensor(info) : NULL;
    return tensor && tensor->shape && tensor->shape->n_dim <= TENSOR_MAX_RANK
               ? (int)tensor->shape->n_dim
               : UNKNOWN_RANK;
}

static void gather_inputs(struct reader *reader, const struct onnx_operator *entry) {
    const Onnx__NodeProto *node = reader->node;
    if (node->n_input > MAX_LIST_ITEMS || node->n_output > MAX_LIST_ITEMS || !node->n_output)
        refuse_node(reader, "has no output, or more than %d inputs or outputs", MAX_LIST_ITEMS);
    int count = reader->input_count = (int)node->n_input;
    reader->inputs = NEW(struct operand *, count + MAX_OPTIONAL_INPUTS);
    for (int i = 0; i < count; i++) {
        if (!*node->input[i]) continue;
        reader->inputs[i] = names_get(&reader->operands, node->input[i]);
        if (reader->inputs[i]->is_sequence && !entry->takes_sequences)
            refuse_node(reader, "is given a sequence");
    }
    int needed = entry->needed_inputs == EVERY_INPUT ? count + !count : entry->needed_inputs;
    for (int i = 0; i < needed; i++)
        if (!reader->inputs[i]) refuse_node(reader, "lacks its input %d", i);
}

static void translate_node(struct reader *reader, const Onnx__NodeProto *node,
                           const struct names *declared) {
    const struct onnx_operator *entry = find_operator(node);
    reader->node = node;
    reader->target = entry->target;
    for (size_t i = 0; i < node->n_attribute; i++) {
        const char *name = node->attribute[i]->name;
        if (word_index(entry->attributes, name, strlen(name)) == UNKNOWN)
            refuse_node(reader, "has the attribute %.100s, which is not supported", name);
    }
    gather_inputs(reader, entry);
    reader->output_count = (int)node->n_output;
    reader->outputs = NEW(struct operand *, reader->output_count + MAX_OPTIONAL_OUTPUTS);
    struct operand *first = entry->translate(reader);
    reader->outputs[0] = first;

    bool may_be_empty = false;
    for (int i = 0; i < reader->input_count; i++)
        may_be_empty |= reader->inputs[i] && reader->inputs[i]->may_be_empty;
    for (int i = 0; i < reader->output_count; i++) {
        if (!wants_output(reader, i)) continue;
        if (!reader->outputs[i]) refuse_node(reader, "has an output %d, which is not supported", i);
        /* A copy, since it may be one of the inputs. */
        struct operand *output =
            arena_copy(reader->file->arena, reader->outputs[i], 1, sizeof *output);
        output->may_be_empty |= may_be_empty;
        output->source = reader->inputs[0];
        for (int axis = 0; axis < output->rank; axis++)
            if (!is_natural(output->lengths[axis])) output->lengths[axis] = NULL;
        if (output->rank == UNKNOWN_RANK)
            output->rank = declared_rank(names_find(declared, node->output[i]));
        names_set(&reader->operands, node->output[i], output);
    }
}

struct operand **translate_graph(struct reader *reader, const Onnx__GraphProto *graph) {
    struct names declared = {reader->file->arena};
    for (size_t i = 0; i < graph->n_value_info; i++)
        names_set(&declared, graph->value_info[i]->name, graph->value_info[i]);
    for (size_t i = 0; i < graph->n_initializer; i++) {
        struct view view = onnx_tensor(reader->file, graph->initializer[i]);
        names_set(&reader->operands, graph->initializer[i]->name, constant_operand(reader, &view));
    }
    for (size_t i = 0; i < graph->n_node; i++) translate_node(reader, graph->node[i], &declared);
    struct operand **outputs = NEW(struct operand *, graph->n_output);
    for (size_t i = 0; i < graph->n_output; i++)
        outputs[i] = names_get(&reader->operands, graph->output[i]->name);
    return outputs;
}

/* One with no axes has no batch either, so it is a parameter of the request. */
static struct operand *number_input(struct reader *reader, struct program_input *input,
                                    struct value *parameter) {
    struct operand *operand = items_operand(reader, input->type, 0, 1);
    input->is_number = true;
    if (input->type != SCALAR_BOOL)
        input->type = is_float_type(input->type) ? SCALAR_FLOAT64 : SCALAR_INT64;
    operand->items[0] = number_cast(reader, parameter, input->type, operand->type);
    return operand;
}

static struct operand *read_input(struct reader *reader, const Onnx__ValueInfoProto *info,
                                  struct program_input *input) {
    struct arena *arena = &reader->graph->arena;
    const Onnx__TypeProto__Tensor *declared = declared_tensor(info);
    const char *user = arena_printf(arena, "input \"%.200s\"", info->name);
    if (!declared || (declared->shape && declared->shape->n_dim > TENSOR_MAX_RANK))
        arena_refuse(arena, "its %s is not a tensor of at most %d axes", user, TENSOR_MAX_RANK);
    *input = (struct program_input){arena_text(arena, info->name, strlen(info->name)),
                                    onnx_type(arena, declared->elem_type, user),
                                    .rank = declared_rank(info)};
    struct value *parameter = block_add_parameter(reader->block);
    if (input->rank == 0 && can_be_item(input->type)) return number_input(reader, input, parameter);
    struct operand *operand = new_operand(reader, input->type, input->rank, parameter);
    for (int i = 0; i < input->rank; i++) {
        const Onnx__TensorShapeProto__Dimension *axis = declared->shape->dim[i];
        bool has_length = axis->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        int64_t length = has_length ? axis->dim_value : 0;
        if (length > INT32_MAX) arena_refuse(arena, "its %s has an impossible shape", user);
        input->axes[i] =
            length > 0 ? (struct axis){length, length, length} : (struct axis){0, 0, ANY_LENGTH};
        operand->lengths[i] = length > 0 ? INT(length) : length_of(reader, operand, i);
    }
    return operand;
}

static void read_inputs(struct reader *reader, struct program *program,
                        const Onnx__GraphProto *graph) {
    enum { MOST = ENGINE_MAX_INPUTS + ENGINE_MAX_NUMBERS };
    struct arena *arena = &program->graph.arena;
    /* Some exporters list the weights among the inputs. */
    struct names weights = {reader->file->arena};
    for (size_t i = 0; i < graph->n_initializer; i++)
        names_set(&weights, graph->initializer[i]->name, graph->initializer[i]);
    program->inputs = ARENA_NEW(arena, struct program_input, MOST);
    for (size_t i = 0; i < graph->n_input; i++) {
        const Onnx__ValueInfoProto *info = graph->input[i];
        if (names_find(&weights, info->name)) continue;
        if (program->input_count == MOST) arena_refuse(arena, "it has more than %d inputs", MOST);
        if (names_find(&reader->operands, info->name))
            arena_refuse(arena, "it has two inputs named \"%.200s\"", info->name);
        names_set(&reader->operands, info->name,
                  read_input(reader, info, &program->inputs[program->input_count++]));
    }
}

static void return_outputs(struct reader *reader, const Onnx__GraphProto *graph) {
    if (!graph->n_output || graph->n_output > ENGINE_MAX_OUTPUTS)
        arena_refuse(reader->file->arena, "it must have from 1 to %d outputs", ENGINE_MAX_OUTPUTS);
    struct operand **outputs = translate_graph(reader, graph);
    struct value **pairs = NEW(struct value *, 2 * graph->n_output);
    for (size_t i = 0; i < graph->n_output; i++) {
        pairs[2 * i] = STRING(graph->output[i]->name);
        pairs[2 * i + 1] = tensor_of(reader, outputs[i]);
    }
    struct node *dict =
        block_add_node(reader->block, "prim::DictConstruct", pairs, 2 * (int)graph->n_output, 1);
    block_add_output(reader->block, dict->results.items[0]);
}

static int read_opset(struct arena *arena, const Onnx__ModelProto *model) {
    int64_t opset = 0;
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (is_standard(model->opset_import[i]->domain)) opset = model->opset_import[i]->version;
    if (!opset) arena_refuse(arena, "it is an ONNX file that names no opset; it may be cut off");
    if (opset < ONNX_FIRST_OPSET || opset > ONNX_LAST_OPSET)
        arena_refuse(arena, "it has ONNX's opset %" PRId64 "; export it with one from %d to %d",
                     opset, ONNX_FIRST_OPSET, ONNX_LAST_OPSET);
    return (int)opset;
}

static void read_manifest(struct program *program, const struct model_file *source) {
    struct slice text = onnx_metadata((struct slice){source->bytes, source->size}, "saccade.json");
    if (text.data) program->manifest = arena_text(&program->graph.arena, text.data, text.size);
    program->manifest_bytes = text.size;
}

void onnx_read(struct program *program, const struct model_file *source) {
    struct arena *scratch = &program->scratch;
    struct onnx_file *file = onnx_unpack(scratch, source);
    struct reader reader = {
        file, &program->graph, program->graph.body, read_opset(scratch, file->model), {scratch}};
    struct survey survey = {scratch, {scratch}};
    survey_graph(&survey, file->model->graph);
    if (survey.missing)
        arena_refuse(scratch, "it uses ONNX operators that are not supported: %s", survey.missing);
    read_manifest(program, source);
    read_inputs(&reader, program, file->model->graph);
    return_outputs(&reader, file->model->graph);
    program->hash = onnx_hash(file, reader.opset);
}
