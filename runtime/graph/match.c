#include "runtime/graph/match.h"

#include <math.h>
#include <string.h>

bool node_is(const struct node *node, const char *names) {
    if (!node) return false;
    const char *name = strncmp(node->name, "aten::", 6) ? node->name : node->name + 6;
    size_t length = strlen(name);
    for (const char *at = names; length && (at = strstr(at, name)); at++)
        if ((at == names || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return !node->writes || name[length - 1] == '_';
    return false;
}

struct value *node_argument(const struct node *node, const char *name) {
    for (int i = 0; i < node->argument_count; i++)
        if (node->arguments[i].name && strcmp(node->arguments[i].name, name) == 0)
            return node->arguments[i].value;
    return NULL;
}

struct node *value_from(const struct value *value, const char *names) {
    bool is_first = value && value->kind == VALUE_RESULT && node_result(value->node) == value;
    return is_first && node_is(value->node, names) ? value->node : NULL;
}

struct node *sole_user(const struct value *value) {
    return value->uses == 1 && value->user && value->user->block == value_block(value) ? value->user
                                                                                       : NULL;
}

bool is_none(const struct value *value) {
    return value && value->kind == VALUE_NONE;
}

bool is_false(const struct value *value) {
    return value && value->kind == VALUE_BOOL && !value->integer;
}

bool is_int(const struct value *value, int64_t expected) {
    return value && value->kind == VALUE_INT && value->integer == expected;
}

bool is_weight(const struct value *value) {
    return value && value->kind == VALUE_TENSOR && !value->is_written &&
           value->view->type == SCALAR_FLOAT32 && view_count(value->view) > 0 &&
           view_count(value->view) <= INT32_MAX;
}

bool match_ints(const struct value *value, int64_t integers[], int most, int *count) {
    if (!value || value->kind != VALUE_LIST || value->list.count > most) return false;
    *count = value->list.count;
    for (int i = 0; i < *count; i++) {
        if (value->list.items[i]->kind != VALUE_INT) return false;
        integers[i] = value->list.items[i]->integer;
    }
    return true;
}

bool match_pair(const struct value *value, int pair[2]) {
    int64_t integers[2] = {0};
    int count;
    if (!match_ints(value, integers, 2, &count) || !count) return false;
    for (int i = 0; i < 2; i++) {
        int64_t integer = integers[i % count];
        if (integer < 0 || integer > UINT16_MAX) return false;
        pair[i] = (int)integer;
    }
    return true;
}

bool is_pair_of(const struct value *value, int expected) {
    int pair[2];
    return match_pair(value, pair) && pair[0] == expected && pair[1] == expected;
}

double constant_number(struct optimiser *optimiser, const struct value *value) {
    if (value && (value->kind == VALUE_INT || value->kind == VALUE_FLOAT)) return value->number;
    if (!value || value->kind != VALUE_TENSOR || value->is_written || value->view->rank != 0)
        return NAN;
    enum scalar_type type = value->view->type;
    bool is_real = type == SCALAR_FLOAT32 || type == SCALAR_FLOAT64 || type == SCALAR_INT64;
    return is_real ? *optimiser->engine->floats(value, &optimiser->scratch) : NAN;
}

bool was_floats(const struct value *value, int rank) {
    return value && value->view && value->view->type == SCALAR_FLOAT32 &&
           (rank < 0 || value->view->rank == rank);
}

static float number_or(struct optimiser *optimiser, const struct node *node, const char *name,
                       float if_absent) {
    const struct value *value = node_argument(node, name);
    return !value || is_none(value) ? if_absent : (float)constant_number(optimiser, value);
}

static struct conv_activation activation_of(struct optimiser *optimiser, const struct node *node) {
#define NUMBER(name, if_absent) number_or(optimiser, node, name, if_absent)
#define IS(names, ...)                                                                             \
    if (node_is(node, names)) return (struct conv_activation) {                                    \
            __VA_ARGS__                                                                            \
        }
    const float selu_alpha = 1.6732632423543772F, selu_scale = 1.0507009873554805F;
    const struct value *form = node_argument(node, "approximate");
    IS("relu", ACT_CLAMP, 0, INFINITY);
    IS("relu6", ACT_CLAMP, 0, 6);
    IS("hardtanh", ACT_CLAMP, NUMBER("min_val", NAN), NUMBER("max_val", NAN));
    IS("clamp clip clamp_min clamp_max", ACT_CLAMP, NUMBER("min", -INFINITY),
       NUMBER("max", INFINITY));
    IS("leaky_relu", ACT_LEAKY_RELU, NUMBER("negative_slope", NAN));
    IS("selu", ACT_ELU, selu_alpha * selu_scale, selu_scale);
    if (NUMBER("input_scale", NAN) == 1)
        IS("elu", ACT_ELU, NUMBER("alpha", NAN) * NUMBER("scale", NAN), NUMBER("scale", NAN));
    IS("hardsigmoid", ACT_HARDSIGMOID);
    IS("hardswish", ACT_HARDSWISH);
    IS("sigmoid", ACT_SIGMOID);
    IS("silu", ACT_SILU);
    IS("tanh", ACT_TANH);
    if (form && form->kind == VALUE_STRING && strcmp(form->text, "none") == 0) IS("gelu", ACT_GELU);
    if (form && form->kind == VALUE_STRING && strcmp(form->text, "tanh") == 0)
        IS("gelu", ACT_GELU_TANH);
    return (struct conv_activation){ACT_NONE};
#undef IS
#undef NUMBER
}

bool match_activation(struct optimiser *optimiser, const struct node *node,
                      struct conv_activation *activation) {
    if (!node) return false;
    struct conv_activation found = activation_of(optimiser, node);
    if (found.kind == ACT_NONE || isnan(found.a) || isnan(found.b)) return false;
    *activation = found;
    return true;
}

bool match_global_pool(const struct node *node, bool *keeps_axes) {
    *keeps_axes = true;
    if (node_is(node, "adaptive_avg_pool2d _adaptive_avg_pool2d"))
        return is_pair_of(node_argument(node, "output_size"), 1);
    int64_t axes[2];
    int count;
    if (!node_is(node, "mean") || !is_none(node_argument(node, "dtype")) ||
        !match_ints(node_argument(node, "dim"), axes, 2, &count) || count != 2 ||
        node_argument(node, "keepdim")->kind != VALUE_BOOL)
        return false;
    *keeps_axes = node_argument(node, "keepdim")->integer;
    unsigned seen = 0;
    for (int i = 0; i < 2; i++)
        if (axes[i] >= -4 && axes[i] < 4) seen |= 1U << (axes[i] + 4) % 4;
    return seen == (1U << 2 | 1U << 3);
}
