#include "runtime/graph/export/inputs.h"

#include "runtime/graph/export/archive.h"
#include "runtime/graph/export/expression.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_INPUTS = ENGINE_MAX_INPUTS + ENGINE_MAX_NUMBERS,
    MAX_LENGTHS = MAX_INPUTS * TENSOR_MAX_RANK,
    MAX_SYMBOL_BYTES = 32,
};

struct symbol {
    const char *name;
    struct expression value;
};

/* A length that the file gives as an expression in symbols. */
struct derived {
    struct expression length;
    const char *formula;
};

struct reader {
    struct names names; /* first, so that find_symbol can get from it to the rest */
    struct program *program;
    const struct tree *graph, *ranges;
    const struct tree *const *specs;
    struct symbol symbols[MAX_LENGTHS];
    int symbol_count;
    struct derived derived[MAX_LENGTHS];
    int derived_count;
    struct symbol unknown; /* that is being solved for; with no name until a formula shows one */
};

static const struct symbol *known_symbol(const struct reader *reader, const char *name) {
    for (int i = 0; i < reader->symbol_count; i++)
        if (strcmp(reader->symbols[i].name, name) == 0) return &reader->symbols[i];
    return NULL;
}

static struct expression find_symbol(struct names *names, const char *name) {
    struct reader *reader = (struct reader *)names;
    const struct symbol *known = known_symbol(reader, name);
    if (known) return known->value;
    if (reader->unknown.name && strcmp(reader->unknown.name, name) != 0)
        arena_refuse(names->arena, "one of its lengths depends on two that no input shows; export "
                                   "it with one of them fixed");
    reader->unknown.name = name;
    return reader->unknown.value;
}

/* PyTorch writes a least length of 2 where it has assumed that, and then lets 1 through. */
static struct axis range_of(const struct reader *reader, const char *symbol) {
    const struct tree *range = tree_find(reader->ranges, symbol);
    const struct tree *low = tree_find(range, "min_val");
    const struct tree *high = tree_find(range, "max_val");
    struct axis axis = {0, low ? tree_int(low) : 0, high ? tree_int(high) : ANY_LENGTH};
    if (axis.low <= 2) axis.low = axis.low > 0;
    if (axis.high == ANY_LENGTH - 1) axis.high = ANY_LENGTH;
    return axis;
}

static void require_equal(struct reader *reader, struct expression length,
                          struct expression other) {
    struct block *block = reader->names.block;
    require_size(block, compute(block, "eq", TERMS(length.term, other.term)),
                 arena_printf(reader->names.arena, "%s == %s", length.text, other.text));
}

static void require_range(struct reader *reader, struct expression number, struct axis range,
                          const char *context) {
    struct block *block = reader->names.block;
    for (int is_upper = 0; is_upper < 2; is_upper++) {
        int64_t bound = is_upper ? range.high : range.low;
        if (is_upper ? bound == ANY_LENGTH : bound <= 1) continue;
        require_size(block,
                     compute(block, is_upper ? "le" : "ge",
                             TERMS(number.term, int_term(block->graph, bound))),
                     arena_printf(reader->names.arena, "%s%s %s %" PRId64, context, number.text,
                                  is_upper ? "<=" : ">=", bound));
    }
}

/* What the file says of a length or of an integer argument. */
static struct axis read_length(struct reader *reader, const struct tree *sym_int,
                               struct expression length) {
    const struct tree *choice = tree_choice(sym_int);
    if (tree_is(choice, "as_int")) {
        int64_t fixed = tree_int(choice);
        return (struct axis){fixed, fixed, fixed};
    }
    const char *formula = tree_text(tree_get(choice, "expr_str"));
    const struct tree *hint = tree_find(tree_find(choice, "hint"), "as_int");
    char name[MAX_SYMBOL_BYTES];
    bool is_symbol = sscanf(formula, "Symbol('%31[^']'", name) == 1;
    struct axis axis = is_symbol ? range_of(reader, name) : (struct axis){0, 0, ANY_LENGTH};
    axis.example = hint ? tree_int(hint) : 0;
    if (is_symbol && !known_symbol(reader, name))
        reader->symbols[reader->symbol_count++] =
            (struct symbol){arena_text(reader->names.arena, name, strlen(name)), length};
    else
        reader->derived[reader->derived_count++] = (struct derived){length, formula};
    return axis;
}

static void read_tensor(struct reader *reader, const struct tree *meta, bool is_by_item,
                        struct program_input *input, struct leaf *leaf) {
    struct block *block = reader->names.block;
    const struct tree *sizes = tree_array(tree_get(meta, "sizes"));
    if (sizes->count > TENSOR_MAX_RANK)
        arena_refuse(meta->arena, "its input %s has more than %d axes", input->name,
                     TENSOR_MAX_RANK);
    input->type = read_scalar_type(tree_get(meta, "dtype"));
    struct value **tensor = &leaf->itself.term.value;
    if (is_by_item) {
        input->axes[input->rank++] = (struct axis){1, 1, 1};
        *tensor = CALL(block, "aten::select.int", *tensor, graph_int(block->graph, 0),
                       graph_int(block->graph, 0));
    }
    leaf->rank = sizes->count;
    for (int i = 0; i < sizes->count; i++) {
        leaf->lengths[i] = (struct expression){
            {CALL(block, "aten::size.int", *tensor, graph_int(block->graph, i)), TERM_INT},
            arena_printf(meta->arena, "%s.shape[%d]", input->name, i)};
        struct axis axis = read_length(reader, sizes->items[i], leaf->lengths[i]);
        if (axis.low < 0 || axis.low > axis.high || axis.example < 0)
            refuse_damaged(meta->arena, "no length fits %s", leaf->lengths[i].text);
        input->axes[input->rank++] = axis;
    }
}

/* A float argument is fixed at export, so a tensor with no axes stands for one that may vary. */
static void read_lone_value(struct reader *reader, const struct tree *meta,
                            struct program_input *input, struct leaf *leaf) {
    struct block *block = reader->names.block;
    struct graph *graph = block->graph;
    enum scalar_type type = read_scalar_type(tree_get(meta, "dtype"));
    input->is_number = true;
    input->type = type == SCALAR_BOOL                             ? SCALAR_BOOL
                  : type <= SCALAR_INT64 || type >= SCALAR_UINT16 ? SCALAR_INT64
                                                                  : SCALAR_FLOAT64;
    leaf->itself.term.value = CALL(block, "aten::scalar_tensor", leaf->itself.term.value,
                                   graph_int(graph, type), graph_none(graph), graph_device(graph));
}

/* NULL unless it is a tensor. */
static const struct tree *tensor_meta(const struct reader *reader, int leaf) {
    const struct tree *tensor = tree_find(tree_find(reader->specs[leaf], "arg"), "as_tensor");
    if (!tensor) return NULL;
    return tree_get(tree_get(reader->graph, "tensor_values"), tree_text(tree_get(tensor, "name")));
}

static bool is_taken(const struct program *program, const char *name) {
    for (int i = 0; i < program->input_count; i++)
        if (strcmp(program->inputs[i].name, name) == 0) return true;
    return false;
}

static void read_leaf(struct reader *reader, int index, const char *name, bool is_by_item) {
    struct program *program = reader->program;
    struct arena *arena = &program->graph.arena;
    if (tree_is(reader->specs[index], "constant_input")) return;
    if (program->input_count == MAX_INPUTS || !*name || strlen(name) >= TENSOR_NAME_BYTES ||
        is_taken(program, name))
        arena_refuse(arena,
                     "it must take at most %d tensors, with short names of their own; wrap it in a "
                     "module that does",
                     ENGINE_MAX_INPUTS);
    struct program_input *input = &program->inputs[program->input_count++];
    input->name = arena_text(arena, name, strlen(name));
    struct leaf *leaf = &reader->names.leaves[index];
    leaf->itself =
        (struct expression){{block_add_parameter(program->graph.body), TERM_OTHER}, name};
    const struct tree *meta = tensor_meta(reader, index);
    if (meta && tree_array(tree_get(meta, "sizes"))->count == 0) {
        read_lone_value(reader, meta, input, leaf);
        return;
    }
    if (meta) {
        read_tensor(reader, meta, is_by_item, input, leaf);
        return;
    }
    const struct tree *number = tree_find(tree_get(reader->specs[index], "arg"), "as_sym_int");
    if (!number)
        arena_refuse(arena, "its argument %s is neither a tensor nor an integer", input->name);
    *input = (struct program_input){input->name, SCALAR_INT64, .is_number = true};
    leaf->itself.term.type = TERM_INT;
    const struct tree *sym_int =
        tree_get(tree_get(reader->graph, "sym_int_values"), tree_text(tree_get(number, "as_name")));
    input->axes[0] = read_length(reader, sym_int, leaf->itself);
    require_range(reader, leaf->itself, input->axes[0], "");
}

/* As torchvision's detectors take their images. */
static bool is_list_of_one_image(const struct reader *reader, const struct nesting *nesting) {
    if (!nesting->is_list || nesting->count != 1 || nesting->members->leaf < 0) return false;
    const struct tree *meta = tensor_meta(reader, nesting->members->leaf);
    return meta && tree_get(meta, "sizes")->count == 3;
}

/* The keys of an argument that is a dict stand alone, unless another input has that name. */
static void read_argument(struct reader *reader, const struct nesting *nesting, const char *name,
                          bool is_outermost) {
    if (nesting->leaf >= 0 || is_list_of_one_image(reader, nesting)) {
        bool is_by_item = nesting->leaf < 0;
        read_leaf(reader, is_by_item ? nesting->members->leaf : nesting->leaf, name, is_by_item);
        return;
    }
    struct arena *arena = reader->names.arena;
    for (int i = 0; i < nesting->count; i++) {
        const char *key = nesting->members[i].key;
        bool stands_alone = key && is_outermost && !is_taken(reader->program, key) &&
                            (!nesting_find(&reader->names.arguments, key) || !strcmp(key, name));
        const char *own = stands_alone ? key
                          : key        ? arena_printf(arena, "%.128s.%.128s", name, key)
                                       : arena_printf(arena, "%.128s.%d", name, i);
        read_argument(reader, &nesting->members[i], own, false);
    }
}

static struct expression evaluate(struct reader *reader, const char *formula, struct term unknown) {
    reader->unknown.value = (struct expression){unknown, "n"};
    return expression_read(&reader->names, formula);
}

/* PyTorch derives a length from a symbol that no input shows only as a * n + b. */
static void check_derived(struct reader *reader, const struct derived *derived) {
    struct block *block = reader->names.block;
    reader->unknown.name = NULL;
    struct expression at_zero = evaluate(reader, derived->formula, int_term(block->graph, 0));
    if (!reader->unknown.name) {
        require_equal(reader, derived->length, at_zero);
        return;
    }
    struct term at_one = evaluate(reader, derived->formula, int_term(block->graph, 1)).term;
    struct term solved =
        compute(block, "floordiv",
                TERMS(compute(block, "sub", TERMS(derived->length.term, at_zero.term)),
                      compute(block, "sub", TERMS(at_one, at_zero.term))));
    struct expression found = evaluate(reader, derived->formula, solved);
    const char *form =
        arena_printf(reader->names.arena, "%s == %s", derived->length.text, found.text);
    require_size(block, compute(block, "eq", TERMS(derived->length.term, found.term)),
                 arena_printf(reader->names.arena, "%s for a whole n", form));
    require_range(reader, reader->unknown.value, range_of(reader, reader->unknown.name),
                  arena_printf(reader->names.arena, "%s and ", form));
    reader->unknown.value.text =
        arena_printf(reader->names.arena, "(the n of %s)", derived->length.text);
    reader->symbols[reader->symbol_count++] = reader->unknown;
}

/* Guards on strides only record the order in which the example lay in memory. */
static void check_guard(struct reader *reader, const char *code) {
    if (strstr(code, ".stride()") || strstr(code, ".storage_offset()") ||
        strstr(code, "IsNonOverlappingAndDense"))
        return;
    struct expression guard = expression_read(&reader->names, code);
    require_size(reader->names.block, guard.term, guard.text);
}

void inputs_read(struct program *program, const struct tree *root, const struct tree *const specs[],
                 int count, struct value *values[]) {
    struct arena *arena = root->arena;
    const struct tree *module = tree_get(root, "graph_module");
    if (count > ENGINE_MAX_OUTPUTS)
        arena_refuse(arena, "it takes more than %d values", ENGINE_MAX_OUTPUTS);
    struct reader *reader = ARENA_NEW(arena, struct reader, 1);
    *reader = (struct reader){{arena, program->graph.body, nesting_read_arguments(module, count),
                               ARENA_NEW(arena, struct leaf, count), count, find_symbol},
                              program,
                              tree_get(module, "graph"),
                              tree_get(root, "range_constraints"),
                              specs};
    program->inputs = ARENA_NEW(&program->graph.arena, struct program_input, MAX_INPUTS);
    const struct nesting *arguments = &reader->names.arguments;
    for (int i = 0; i < arguments->count; i++)
        read_argument(reader, &arguments->members[i], arguments->members[i].key, true);
    for (int i = 0; i < reader->derived_count; i++) check_derived(reader, &reader->derived[i]);
    const struct tree *guards = tree_find(root, "guards_code");
    for (int i = 0; guards && i < guards->count; i++)
        check_guard(reader, tree_text(guards->items[i]));
    for (int i = 0; i < count; i++) values[i] = reader->names.leaves[i].itself.term.value;
}
