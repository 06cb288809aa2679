/* Spells out the operators that torch.nn.MultiheadAttention and TransformerEncoderLayer call in
 * TorchScript, so that later passes find their linear layers, attention and norms. */
#include "runtime/graph/passes/passes.h"

struct writer {
    struct optimiser *optimiser;
    struct node *node;
};

#define GIVEN(name) node_argument(writer->node, name)
#define INSERT(name, ...) insert_call(writer->optimiser, writer->node, name, VALUES(__VA_ARGS__))
#define INT(integer) graph_int(writer->optimiser->graph, integer)
#define INTS(...)                                                                                  \
    graph_ints(writer->optimiser->graph, (const int64_t[]){__VA_ARGS__},                           \
               LENGTH(((int64_t[]){__VA_ARGS__})))

/* The example has run already, so a value is told that it had the shape of the node's result. */
static struct value *as_tokens(const struct writer *writer, struct value *value) {
    value->view = node_result(writer->node)->view;
    return value;
}

static struct value *write_attention(const struct writer *writer, struct value *tokens,
                                     int64_t heads) {
    struct value *packed = INSERT("aten::linear", tokens, GIVEN("qkv_weight"), GIVEN("qkv_bias"));
    packed =
        INSERT("aten::permute", INSERT("aten::unflatten.int", packed, INT(2), INTS(3, heads, -1)),
               INTS(2, 0, 3, 1, 4));
    struct value *parts[3];
    for (int i = 0; i < 3; i++) parts[i] = INSERT("aten::select.int", packed, INT(0), INT(i));
    struct value *mixed =
        INSERT("aten::scaled_dot_product_attention", parts[0], parts[1], parts[2]);
    mixed = INSERT("aten::flatten.using_ints", INSERT("aten::transpose.int", mixed, INT(1), INT(2)),
                   INT(2));
    return as_tokens(writer, INSERT("aten::linear", as_tokens(writer, mixed), GIVEN("proj_weight"),
                                    GIVEN("proj_bias")));
}

static struct value *write_feed_forward(const struct writer *writer, struct value *tokens) {
    struct value *wide = INSERT("aten::linear", tokens, GIVEN("ffn_weight_1"), GIVEN("ffn_bias_1"));
    wide = INSERT(GIVEN("use_gelu")->integer ? "aten::gelu" : "aten::relu", wide);
    struct view view = *tokens->view;
    view.shape[2] = GIVEN("ffn_weight_1")->view->shape[0];
    view_set_dense(&view);
    wide->view = KEEP(writer->optimiser, view);
    return as_tokens(writer,
                     INSERT("aten::linear", wide, GIVEN("ffn_weight_2"), GIVEN("ffn_bias_2")));
}

static struct value *write_norm(const struct writer *writer, struct value *tokens, int half) {
    return as_tokens(writer, INSERT("aten::layer_norm", tokens, INTS(GIVEN("embed_dim")->integer),
                                    GIVEN(half ? "norm_weight_2" : "norm_weight_1"),
                                    GIVEN(half ? "norm_bias_2" : "norm_bias_1"), GIVEN("eps")));
}

static struct value *write_layer(const struct writer *writer, struct value *tokens, int64_t heads) {
    bool norms_first = GIVEN("norm_first")->integer;
    for (int half = 0; half < 2; half++) {
        struct value *read = norms_first ? write_norm(writer, tokens, half) : tokens;
        struct value *change =
            half ? write_feed_forward(writer, read) : write_attention(writer, read, heads);
        tokens = as_tokens(writer, INSERT("aten::add.Tensor", change, tokens));
        if (!norms_first) tokens = write_norm(writer, tokens, half);
    }
    return tokens;
}

void spell_out_transformer(struct optimiser *optimiser, struct node *node) {
    bool is_layer = node_is(node, "_transformer_encoder_layer_fwd");
    if (optimiser->gpu || !optimiser->layers ||
        (!is_layer && !node_is(node, "_native_multi_head_attention")))
        return;
    const struct writer *writer = &(struct writer){optimiser, node};
    struct value *tokens = node_input(node, 0), *heads = GIVEN(is_layer ? "num_heads" : "num_head");
    if (!is_none(GIVEN("mask")) || heads->kind != VALUE_INT ||
        GIVEN("embed_dim")->kind != VALUE_INT || !was_floats(tokens, 3) ||
        !was_floats(node_result(node), 3))
        return;
    if (is_layer && GIVEN("use_gelu")->kind == VALUE_BOOL &&
        GIVEN("norm_first")->kind == VALUE_BOOL && is_weight(GIVEN("ffn_weight_1")))
        take_result(node, write_layer(writer, tokens, heads->integer));
    if (!is_layer && GIVEN("key") == tokens && GIVEN("value") == tokens &&
        !node->results.items[1]->uses)
        take_result(node, write_attention(writer, tokens, heads->integer));
}
