/* Puts one operator in the place of an activation that an exporter has spelt out. */
#include "runtime/graph/passes/passes.h"

#include <math.h>

enum { MAX_FACTORS = 4 };

static bool is_near(double number, double expected) {
    return fabs(number - expected) <= 1e-6 * fabs(expected);
}

/* A value that is changed in place is no longer what its node computed. */
static const struct node *source_of(const struct value *value, const char *names) {
    return value && !value->is_written ? value_from(value, names) : NULL;
}

/* A constant, times values that are no products themselves. */
struct product {
    double constant;
    struct value *factors[MAX_FACTORS];
    int count; /* above MAX_FACTORS if there are too many */
};

static void take_factors(struct optimiser *optimiser, struct value *value, int depth,
                         struct product *product) {
    double number = constant_number(optimiser, value);
    const struct node *node = depth ? source_of(value, "mul div") : value_from(value, "mul div");
    if (node && (depth > MAX_FACTORS || (depth && value->uses != 1) || node->argument_count != 2))
        node = NULL;
    double divisor =
        node && node_is(node, "div") ? constant_number(optimiser, node_input(node, 1)) : NAN;
    if (!isnan(number)) {
        product->constant *= number;
    } else if (node && (node_is(node, "mul") || !isnan(divisor))) {
        take_factors(optimiser, node_input(node, 0), depth + 1, product);
        if (isnan(divisor))
            take_factors(optimiser, node_input(node, 1), depth + 1, product);
        else
            product->constant /= divisor;
    } else if (product->count++ < MAX_FACTORS) {
        product->factors[product->count - 1] = value;
    }
}

static struct product product_of(struct optimiser *optimiser, struct value *value) {
    struct product product = {.constant = 1};
    take_factors(optimiser, value, 0, &product);
    return product;
}

/* x, if the value is x plus that constant; otherwise NULL. */
static struct value *addend_of(struct optimiser *optimiser, const struct value *value,
                               double constant) {
    const struct node *sum = source_of(value, "add");
    if (!sum || constant_number(optimiser, node_argument(sum, "alpha")) != 1) return NULL;
    for (int i = 0; i < 2; i++)
        if (constant_number(optimiser, node_input(sum, i)) == constant) return node_input(sum, !i);
    return NULL;
}

/* x, if the value is x + 3 clamped between 0 and 6, in one step or two; otherwise NULL. */
static struct value *ramp_of(struct optimiser *optimiser, const struct value *value) {
    float low = -INFINITY, high = INFINITY;
    struct conv_activation clamp;
    for (int step = 0; step < 2 && value && value->node && !value->is_written &&
                       match_activation(optimiser, value->node, &clamp) && clamp.kind == ACT_CLAMP;
         step++, value = node_input(value->node, 0)) {
        low = fmaxf(low, clamp.a);
        high = fminf(high, clamp.b);
    }
    return low == 0 && high == 6 ? addend_of(optimiser, value, 3) : NULL;
}

static bool is_erf_term(struct optimiser *optimiser, const struct value *value,
                        const struct value *x) {
    const struct node *erf = source_of(addend_of(optimiser, value, 1), "erf");
    if (!erf || node_input(erf, 0)->is_written) return false;
    struct product inner = product_of(optimiser, node_input(erf, 0));
    return inner.count == 1 && inner.factors[0] == x && is_near(inner.constant, M_SQRT1_2);
}

/* The operator that gives constant * x * other, or NULL. */
static const char *name_of(struct optimiser *optimiser, double constant, const struct value *x,
                           const struct value *other) {
    const struct node *gate = source_of(other, "sigmoid hardsigmoid");
    if (constant == 1 && gate && node_input(gate, 0) == x)
        return node_is(gate, "sigmoid") ? "aten::silu" : "aten::hardswish";
    if (is_near(constant, 1. / 6) && ramp_of(optimiser, other) == x) return "aten::hardswish";
    return constant == 0.5 && is_erf_term(optimiser, other, x) ? "aten::gelu" : NULL;
}

void name_activation(struct optimiser *optimiser, struct node *node) {
    if (!node_is(node, "mul div") || !was_floats(node_result(node), -1)) return;
    struct product product = product_of(optimiser, node_result(node));
    const char *name = NULL;
    struct value *x = NULL;
    if (product.count == 1 && is_near(product.constant, 1. / 6) &&
        (x = ramp_of(optimiser, product.factors[0])))
        name = "aten::hardsigmoid";
    for (int i = 0; !name && product.count == 2 && i < 2; i++) {
        x = product.factors[i];
        name = name_of(optimiser, product.constant, x, product.factors[!i]);
    }
    if (name && x && was_floats(x, -1) && !x->is_written)
        take_result(node, insert_call(optimiser, node, name, VALUES(x)));
}
