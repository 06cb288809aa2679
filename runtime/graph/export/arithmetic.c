#include "runtime/graph/export/arithmetic.h"

#include <stdio.h>
#include <string.h>

struct function;
typedef struct term function_fn(struct block *block, const struct function *function,
                                const struct term terms[]);

struct function {
    const char *names; /* each between spaces */
    function_fn *apply;
    int arity;            /* a function of two takes more from the left, as Add(a, b, c) does */
    const char *node;     /* without its overload */
    enum term_type least; /* to which its arguments are widened */
};

static const char *const overloads[] = {"bool", "int", "float"};

struct term int_term(struct graph *graph, int64_t integer) {
    return (struct term){graph_int(graph, integer), TERM_INT};
}

static struct value *call_typed(struct block *block, const char *node, enum term_type type,
                                struct value *const arguments[], int count) {
    char name[64];
    snprintf(name, sizeof name, "%s.%s", node, overloads[type]);
    return block_add_node(block, name, arguments, count, 1)->results.items[0];
}

static struct term convert(struct block *block, struct term term, enum term_type type) {
    static const char *const nodes[] = {"aten::Bool", "aten::Int", "aten::Float"};
    if (term.type == type) return term;
    return (struct term){call_typed(block, nodes[type], term.type, VALUES(term.value)), type};
}

static enum term_type wider(enum term_type one, enum term_type other) {
    return one > other ? one : other;
}

static struct term plain(struct block *block, const struct function *function,
                         const struct term terms[]) {
    struct value *arguments[2];
    enum term_type type = function->least;
    for (int i = 0; i < function->arity; i++) type = wider(type, terms[i].type);
    for (int i = 0; i < function->arity; i++) arguments[i] = convert(block, terms[i], type).value;
    return (struct term){call_typed(block, function->node, type, arguments, function->arity), type};
}

static struct term comparison(struct block *block, const struct function *function,
                              const struct term terms[]) {
    return (struct term){plain(block, function, terms).value, TERM_BOOL};
}

static struct term cast(struct block *block, const struct function *function,
                        const struct term terms[]) {
    return convert(block, terms[0], function->least);
}

static struct term same(struct block *block, const struct function *function,
                        const struct term terms[]) {
    return convert(block, terms[0], wider(terms[0].type, function->least));
}

/* TorchScript's floor and ceil give an integer, and its round a float. */
static struct term rounding(struct block *block, const struct function *function,
                            const struct term terms[]) {
    if (terms[0].type != TERM_FLOAT) return convert(block, terms[0], TERM_INT);
    struct term whole = plain(block, function, terms);
    if (strcmp(function->node, "aten::round") != 0) whole.type = TERM_INT;
    return convert(block, whole, TERM_INT);
}

/* Sizes and their powers are exact in a double. */
static struct term power(struct block *block, const struct function *function,
                         const struct term terms[]) {
    struct term result = plain(block, function, terms);
    bool is_whole = wider(terms[0].type, terms[1].type) < TERM_FLOAT &&
                    !(terms[1].value->kind == VALUE_INT && terms[1].value->integer < 0);
    return is_whole ? convert(block, result, TERM_INT) : result;
}

static struct term negation(struct block *block, const struct function *function,
                            const struct term terms[]) {
    return (struct term){CALL(block, function->node, cast(block, function, terms).value),
                         TERM_BOOL};
}

static struct term choice(struct block *block, const struct function *function,
                          const struct term terms[]) {
    enum term_type type = wider(terms[1].type, terms[2].type);
    struct node *node =
        block_add_node(block, function->node, VALUES(cast(block, function, terms).value), 1);
    for (int i = 1; i <= 2; i++) {
        struct block *branch = node_add_block(node);
        block_add_output(branch, convert(branch, terms[i], type).value);
    }
    return (struct term){node->results.items[0], type};
}

static const struct function functions[] = {
    {" add Add ", plain, 2, "aten::add", TERM_INT},
    {" sub ", plain, 2, "aten::sub", TERM_INT},
    {" mul Mul ", plain, 2, "aten::mul", TERM_INT},
    {" floordiv FloorDiv CleanDiv ", plain, 2, "aten::floordiv", TERM_INT},
    {" truediv IntTrueDiv FloatTrueDiv Rational ", plain, 2, "aten::div", TERM_FLOAT},
    {" mod Mod PythonMod ", plain, 2, "aten::remainder", TERM_INT},
    {" pow Pow PowByNatural FloatPow ", power, 2, "aten::pow", TERM_FLOAT},
    {" max sym_max Max ", plain, 2, "prim::max", TERM_INT},
    {" min sym_min Min ", plain, 2, "prim::min", TERM_INT},
    {" and_ ", plain, 2, "aten::__and__", TERM_BOOL},
    {" or_ ", plain, 2, "aten::__or__", TERM_BOOL},
    {" xor ", plain, 2, "aten::__xor__", TERM_BOOL},
    {" lshift ", plain, 2, "aten::__lshift__", TERM_INT},
    {" rshift ", plain, 2, "aten::__rshift__", TERM_INT},
    {" eq ", comparison, 2, "aten::eq", TERM_INT},
    {" ne ", comparison, 2, "aten::ne", TERM_INT},
    {" lt ", comparison, 2, "aten::lt", TERM_INT},
    {" le ", comparison, 2, "aten::le", TERM_INT},
    {" gt ", comparison, 2, "aten::gt", TERM_INT},
    {" ge ", comparison, 2, "aten::ge", TERM_INT},
    {" neg ", plain, 1, "aten::neg", TERM_INT},
    {" abs Abs ", plain, 1, "prim::abs", TERM_INT},
    {" sqrt sym_sqrt _sym_sqrt OpaqueUnaryFn_sqrt ", plain, 1, "aten::sqrt", TERM_FLOAT},
    {" floor FloorToInt ", rounding, 1, "aten::floor", TERM_FLOAT},
    {" ceil ceiling CeilToInt ", rounding, 1, "aten::ceil", TERM_FLOAT},
    {" round RoundToInt ", rounding, 1, "aten::round", TERM_FLOAT},
    {" trunc sym_int TruncToInt cast_symbool_to_symint_guardless ", cast, 1, NULL, TERM_INT},
    {" sym_float ToFloat ", cast, 1, NULL, TERM_FLOAT},
    {" pos Integer Identity ", same, 1, NULL, TERM_INT},
    {" not_ sym_not ", negation, 1, "aten::__not__", TERM_BOOL},
    {" sym_ite ", choice, 3, "prim::If", TERM_BOOL},
};

static const struct function *find_function(struct arena *arena, const char *name) {
    char word[64];
    snprintf(word, sizeof word, " %.60s ", name);
    for (int i = 0; i < LENGTH(functions); i++)
        if (strstr(functions[i].names, word)) return &functions[i];
    arena_refuse(arena,
                 "it works out a size with %.60s, which saccade cannot; export it with that size "
                 "fixed",
                 name);
}

struct term compute(struct block *block, const char *name, const struct term terms[], int count) {
    struct arena *arena = &block->graph->arena;
    const struct function *function = find_function(arena, name);
    bool fits = count == function->arity || (count > 2 && function->arity == 2);
    for (int i = 0; i < count; i++) fits = fits && terms[i].type != TERM_OTHER;
    if (!fits) arena_refuse(arena, "it calls %.60s with other arguments than that takes", name);
    struct term result = function->apply(block, function, terms);
    for (int i = function->arity; i < count; i++)
        result = function->apply(block, function, (struct term[]){result, terms[i]});
    return result;
}

void require_size(struct block *block, struct term condition, const char *rule) {
    char message[320];
    snprintf(message, sizeof message, "it was exported for sizes where %s", rule);
    if (condition.type == TERM_OTHER)
        arena_refuse(&block->graph->arena, "it has a guard that is not true or false");
    block_add_node(
        block, "saccade::check_size",
        VALUES(convert(block, condition, TERM_BOOL).value, graph_string(block->graph, message)), 0);
}
