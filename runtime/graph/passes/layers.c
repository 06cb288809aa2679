/* Gives each layer to the device's kernels, then joins those that feed only one another. */
#include "runtime/cpu/counting.h"
#include "runtime/graph/passes/chain.h"
#include "runtime/graph/passes/passes.h"

static const struct filter *last_filter(const struct chain *chain) {
    return chain->filters[chain->length - 1];
}

/* Whether another layer may follow in the same chain. */
static bool is_open(const struct chain *chain) {
    return chain && !last_filter(chain)->shape.adds && !chain->means_rank &&
           !layer_spreads(&chain->form) && !(chain->gpu && chain->form.is_linear);
}

void fuse_layer(struct optimiser *optimiser, struct node *node) {
    struct layer layer;
    if (!match_layer(optimiser, node, optimiser->layers->supports, &layer)) return;
    const struct chain *before = layer.input->uses == 1 ? node_chain(layer.input->node) : NULL;
    struct filter filter = {layer.shape};
    if (!optimiser->layers->pack(optimiser, &layer, is_open(before) ? last_filter(before) : NULL,
                                 &filter))
        return;
    struct chain chain = chain_of(optimiser->gpu, KEEP(optimiser, filter), layer.form);
    struct value *none = graph_none(optimiser->graph);
    fuse(optimiser, &layer.fusion, KEEP(optimiser, chain),
         VALUES(layer.input, layer.residual ? layer.residual : none,
                layer.gate ? layer.gate : none));
    optimiser->swapped++;
}

/* A global pool is gathered while the map is still in the cache. */
void fuse_means(struct optimiser *optimiser, struct node *node) {
    bool keeps_axes;
    if (optimiser->gpu || !match_global_pool(node, &keeps_axes)) return;
    struct value *map = node_input(node, 0);
    struct node *source = map->node;
    const struct chain *own = node_chain(source);
    if (!own || own->form.is_linear || layer_spreads(&own->form) || own->means_rank ||
        map->is_written || source->block != node->block)
        return;
    struct chain chain = *own;
    chain.form.least_rank = 4;
    chain.means_rank = keeps_axes ? 4 : 2;
    /* Others may read the map before the pool does. */
    if (source->next != node) {
        node->block->insert_before = source->next;
        block_take_node(node->block, node);
        node->block->insert_before = NULL;
    }
    node->position = source->position + 1;
    node->writers_before = source->writers_before;
    fuse(optimiser, &(struct fusion){{source, node}, 2, map}, KEEP(optimiser, chain),
         VALUES(node_input(source, CHAIN_INPUT), node_input(source, CHAIN_RESIDUAL),
                node_input(source, CHAIN_GATE)));
}

/* Adds the node that alone reads the chain's result, if it can be added. */
static bool extend(struct chain *chain, struct fusion *fusion) {
    const struct value *result = node_result(fusion->nodes[fusion->count - 1]);
    struct node *node = is_open(chain) ? sole_user(result) : NULL;
    const struct chain *next = node_chain(node);
    if (!node || !next || node_input(node, CHAIN_INPUT) != result ||
        node_input(node, CHAIN_RESIDUAL) == result || next->filters[0]->shape.gated ||
        next->form.is_linear != chain->form.is_linear ||
        next->filters[0]->shape.in_channels != last_filter(chain)->shape.out_channels ||
        chain->length + next->length > CONV_MAX_CHAIN)
        return false;
    struct fusion longer = *fusion;
    longer.nodes[longer.count++] = node;
    longer.also_gives = next->means_rank ? node->results.items[1] : NULL;
    if (!can_fuse(&longer)) return false;

    *fusion = longer;
    for (int i = 0; i < next->length; i++) chain->filters[chain->length++] = next->filters[i];
    struct layer_form form = next->form;
    form.least_rank = max_int(form.least_rank, chain->form.least_rank);
    form.most_rank = min_int(form.most_rank, chain->form.most_rank);
    chain->form = form;
    chain->means_rank = next->means_rank;
    return true;
}

static void swap_first_two(struct values *values) {
    struct value *first = values->items[0];
    values->items[0] = values->items[1];
    values->items[1] = first;
}

static void join(struct optimiser *optimiser, const struct chain *chain,
                 const struct fusion *fusion) {
    const struct node *first = fusion->nodes[0], *last = fusion->nodes[fusion->count - 1];
    struct node *fused =
        fuse(optimiser, fusion, KEEP(optimiser, *chain),
             VALUES(node_input(first, CHAIN_INPUT), node_input(last, CHAIN_RESIDUAL),
                    node_input(first, CHAIN_GATE)));
    if (!fusion->also_gives) return;
    /* The means come second. */
    swap_first_two(&fused->results);
    swap_first_two(&fused->blocks[0]->outputs);
}

static bool is_stem(const struct chain *chain) {
    const struct filter *first = chain->filters[0], *second = chain->filters[1];
    if (!chain->gpu) return conv_is_stem(first->on_cpu, second->on_cpu);
    return chain->gpu->may_be_stem(&first->shape) && second->on_gpu.method == GPU_TILED;
}

/* A stem is computed inside the next layer's tiles, so doctor times the two as one. */
void fuse_stem(struct optimiser *optimiser, struct node *node) {
    if (!node_chain(node)) return;
    struct chain chain = *node_chain(node);
    struct fusion fusion = {{node}, 1};
    if (extend(&chain, &fusion) && is_stem(&chain)) join(optimiser, &chain, &fusion);
}

void fuse_chain(struct optimiser *optimiser, struct node *node) {
    if (!node_chain(node)) return;
    struct chain chain = *node_chain(node);
    struct fusion fusion = {{node}, 1};
    chain.kernel.is_shown_in_parts = true;
    while (extend(&chain, &fusion)) continue;
    if (fusion.count > 1) join(optimiser, &chain, &fusion);
}

static bool is_only_returned(const struct value *value) {
    while (value->uses == 1 && value->user &&
           node_is(value->user, "prim::TupleConstruct prim::DictConstruct prim::ListConstruct"))
        value = node_result(value->user);
    const struct values *returned = &value_block(value)->outputs;
    return value->uses == 1 && !value_block(value)->owner && returned->items[0] == value;
}

/* Such a chain may be computed after the graph has returned, if nothing changes what it reads. */
void mark_returned(struct optimiser *optimiser, struct node *node) {
    if (!node_chain(node) || node->block->owner || node_input(node, CHAIN_INPUT)->is_written ||
        node_result(node)->is_written || !is_only_returned(node_result(node)))
        return;
    struct chain chain = *node_chain(node);
    chain.kernel.is_only_returned = true;
    node->kernel = KEEP(optimiser, chain);
}
