#include "runtime/graph/inspect.h"

#include "runtime/graph/flow.h"

#include <stdio.h>

enum { USUAL_LENGTH = 224 };

static void set_type(struct arena *arena, struct input_spec *spec, enum scalar_type type) {
    static const enum scalar_type types[DT_FLOAT16] = {
        [DT_BOOL] = SCALAR_BOOL,       [DT_UINT8] = SCALAR_UINT8,     [DT_UINT16] = SCALAR_UINT16,
        [DT_UINT32] = SCALAR_UINT32,   [DT_UINT64] = SCALAR_UINT64,   [DT_INT8] = SCALAR_INT8,
        [DT_INT16] = SCALAR_INT16,     [DT_INT32] = SCALAR_INT32,     [DT_INT64] = SCALAR_INT64,
        [DT_FLOAT32] = SCALAR_FLOAT32, [DT_FLOAT64] = SCALAR_FLOAT64,
    };
    spec->half = type == SCALAR_FLOAT16    ? HALF_FLOAT16
                 : type == SCALAR_BFLOAT16 ? HALF_BFLOAT16
                                           : HALF_NONE;
    spec->dtype_known = true;
    for (spec->dtype = 0; spec->dtype < DT_FLOAT16; spec->dtype++)
        if (types[spec->dtype] == (spec->half ? SCALAR_FLOAT32 : type)) return;
    arena_refuse(arena, "its input %s is complex; wrap it in a module that takes real numbers",
                 spec->name);
}

static void add_tensor(struct arena *arena, const struct program_input *input,
                       struct engine_facts *facts) {
    struct input_spec *spec = &facts->inputs[facts->input_count];
    *spec = (struct input_spec){.slot = facts->input_count++,
                                .rank = input->rank < 1 ? UNKNOWN_RANK : input->rank - 1,
                                .shape_checked = input->rank >= 1};
    snprintf(spec->name, sizeof spec->name, "%s", input->name);
    set_type(arena, spec, input->type);
    for (int i = 0; i < spec->rank; i++) spec->axes[i] = input->axes[i + 1];
}

static void add_number(const struct program_input *input, struct engine_facts *facts) {
    struct number_spec *spec = &facts->numbers[facts->number_count++];
    snprintf(spec->name, sizeof spec->name, "%s", input->name);
    spec->dtype = input->type == SCALAR_BOOL    ? DT_BOOL
                  : input->type == SCALAR_INT64 ? DT_INT64
                                                : DT_FLOAT64;
}

static void describe_inputs(struct program *program, struct engine_facts *facts) {
    struct arena *arena = &program->graph.arena;
    for (int i = 0; i < program->input_count; i++) {
        const struct program_input *input = &program->inputs[i];
        if (input->is_number ? facts->number_count == ENGINE_MAX_NUMBERS
                             : facts->input_count == ENGINE_MAX_INPUTS)
            arena_refuse(arena, "it must take at most %d tensors and %d numbers", ENGINE_MAX_INPUTS,
                         ENGINE_MAX_NUMBERS);
        if (input->is_number)
            add_number(input, facts);
        else
            add_tensor(arena, input, facts);
    }
    if (!facts->input_count) arena_refuse(arena, "it takes no tensor");
}

/* ONNX's files have no example. */
static void guess_lengths(struct input_spec *spec) {
    bool may_be_channels = spec->rank == 3 && spec->axes[2].example != spec->conv_channels;
    for (int i = 0; i < spec->rank; i++) {
        struct axis *axis = &spec->axes[i];
        if (axis->example) continue;
        bool is_channels = i == 0 && may_be_channels && spec->conv_channels;
        int64_t usual = is_channels ? spec->conv_channels : USUAL_LENGTH;
        axis->example = usual < axis->low ? axis->low : usual > axis->high ? axis->high : usual;
    }
}

/* The batch sizes that every input takes. */
static void describe_batch(struct program *program, struct engine_facts *facts,
                           struct program_traits *traits) {
    struct axis batch = {1, 1, ANY_LENGTH};
    for (int i = 0; i < program->input_count; i++) {
        const struct program_input *input = &program->inputs[i];
        const struct axis *axis = input->axes;
        if (input->is_number || input->rank == UNKNOWN_RANK) continue;
        if (input->rank == 0 || axis->low > batch.high || axis->high < batch.low) {
            traits->why_unservable = arena_printf(
                &program->graph.arena,
                "the first axis of %s is not the batch; give every input one, and export it again",
                input->name);
            continue;
        }
        if (axis->low > batch.low) batch.low = axis->low;
        if (axis->high < batch.high) batch.high = axis->high;
        if (axis->example > 1) batch.example = 2;
    }
    traits->example_batch = batch.low > 1 || batch.high == 1 ? batch.low : batch.example;
    facts->max_batch = batch.low > 1 ? batch.low : batch.high == ANY_LENGTH ? 0 : batch.high;
    snprintf(facts->why_unbatched, sizeof facts->why_unbatched,
             "it was exported for one item; export it with a dynamic first axis");
}

static bool is_on(const struct node *node, const char *name) {
    const struct value *flag = node_argument(node, name);
    return flag && flag->kind == VALUE_BOOL && flag->integer;
}

static bool is_above_zero(const struct node *node, const char *name) {
    const struct value *number = node_argument(node, name);
    return number && value_is_constant(number) && number->number > 0;
}

static bool is_training(const struct node *node) {
    const struct value *statistics = node_argument(node, "running_mean");
    if (statistics)
        return !is_none(statistics) && (is_on(node, "training") || is_on(node, "use_input_stats"));
    if (node_is(node, "bernoulli_")) return is_above_zero(node, "p");
    if (strstr(node->name, "::rrelu")) return is_on(node, "training");
    return is_above_zero(node, "dropout_p") ||
           (is_on(node, "train") && (is_above_zero(node, "p") || is_above_zero(node, "dropout")));
}

static void inspect_operators(const struct graph *graph, struct engine_facts *facts) {
    FOR_EACH_NODE(node, graph) {
        if (is_training(node))
            arena_refuse(&graph->arena,
                         "its %s is fixed in training mode, so its answers would be wrong; call "
                         "eval() on the model before exporting it, and give F.dropout "
                         "training=self.training",
                         strrchr(node->name, ':') + 1);
        facts->sorts |= node_is(node, "topk sort argsort kthvalue saccade::stable_topk");
        if (facts->hints.ends_in_layer) continue;
        facts->hints.has_sigmoid |= strstr(node->name, "sigmoid") || strstr(node->name, "expit");
        facts->hints.has_softmax |= strstr(node->name, "softmax") != NULL;
    }
}

struct program_traits program_inspect(struct program *program, struct engine_facts *facts) {
    struct program_traits traits = {0};
    facts->hash = program->hash;
    facts->manifest = program->manifest ? program->manifest : "";
    facts->manifest_bytes = program->manifest ? program->manifest_bytes : 0;
    describe_inputs(program, facts);
    describe_batch(program, facts, &traits);

    struct flow flow = follow_inputs(program, facts->inputs);
    facts->decides_by_value = flow.decides_by_value;
    facts->hints.ends_in_layer = flow.ends_in_layer;
    traits.runs_along_first_axis = flow.runs_along_first_axis;
    if (flow.how_it_mixes && facts->max_batch != 1) {
        facts->max_batch = 1;
        snprintf(facts->why_unbatched, sizeof facts->why_unbatched, "it %s", flow.how_it_mixes);
    }
    for (int i = 0; i < facts->input_count; i++) guess_lengths(&facts->inputs[i]);
    inspect_operators(&program->graph, facts);
    if (flow.answers_from_state)
        arena_refuse(&program->graph.arena,
                     "it keeps state between calls, so one request would change another's answer; "
                     "pass the state in and out as tensors");
    return traits;
}
