#include "runtime/graph/optimiser.h"

#include "runtime/graph/analysis.h"
#include "runtime/graph/passes/passes.h"

static pass_fn *const preparing[] = {loosen_view, swap_transposed_convolution};

static pass_fn *const simplifying[] = {
    drop_identity,
    fold_constants,
    hoist_rank,
    remove_mutation,
    swap_transposed_convolution,
    loosen_view,
    name_activation,
    join_split_pieces,
    spell_out_transformer,
    sink_permute,
    fold_constants,
};

static pass_fn *const fusing_layers[] = {fuse_layer, fuse_means, fuse_stem, fuse_chain};

static pass_fn *const fusing_on_cpu[] = {
    find_size_work,   fuse_attention,     fuse_products, fuse_norm,       fuse_group_norm,
    fuse_pooling,     fuse_reduction,     fuse_pad,      fuse_upsampling, fuse_grid_sample,
    fuse_elementwise, fuse_concatenation, fuse_copy,
};

static pass_fn *const finishing[] = {
    fold_into_weights, fold_constants, drop_copy, place_concatenation, mark_returned,
};

static void run_passes(struct optimiser *optimiser, pass_fn *const passes[], int count) {
    for (int i = 0; i < count; i++) optimiser_run_pass(optimiser, passes[i]);
}

void optimiser_prepare(struct optimiser *optimiser) {
    graph_analyse(optimiser->graph);
    run_passes(optimiser, preparing, LENGTH(preparing));
}

void optimiser_run(struct optimiser *optimiser) {
    graph_analyse(optimiser->graph);
    run_passes(optimiser, simplifying, LENGTH(simplifying));
    if (optimiser->layers) run_passes(optimiser, fusing_layers, LENGTH(fusing_layers));
    if (optimiser->layers && !optimiser->gpu)
        run_passes(optimiser, fusing_on_cpu, LENGTH(fusing_on_cpu));
    run_passes(optimiser, finishing, LENGTH(finishing));
}

void optimiser_run_pass(struct optimiser *optimiser, pass_fn *pass) {
    struct graph *graph = optimiser->graph;
    int count = 0;
    FOR_EACH_NODE(node, graph) count++;
    struct node **nodes = ARENA_NEW(&graph->arena, struct node *, count);
    count = 0;
    FOR_EACH_NODE(node, graph) nodes[count++] = node;
    for (int i = 0; i < count; i++) {
        const struct node *owner = nodes[i]->block->owner;
        if (!owner || !owner->kernel) pass(optimiser, nodes[i]);
        arena_free(&optimiser->scratch);
    }
    graph_analyse(graph);
}

static struct node *insert_node(struct node *before, const char *name,
                                struct value *const arguments[], int count, int result_count) {
    before->block->insert_before = before;
    struct node *node = block_add_node(before->block, name, arguments, count, result_count);
    before->block->insert_before = NULL;
    node->position = before->position;
    node->writers_before = before->writers_before;
    return node;
}

struct value *insert_call(struct optimiser *optimiser, struct node *before, const char *name,
                          struct value *const arguments[], int count) {
    struct node *node = insert_node(before, name, arguments, count, 1);
    optimiser->engine->bind(node);
    return node_result(node);
}

static void swap_results(struct value **one, struct value **other) {
    struct value *first = *one, *second = *other;
    struct node *node = first->node;
    first->node = second->node;
    second->node = node;
    *one = second;
    *other = first;
}

void take_result(struct node *node, struct value *value) {
    swap_results(node->results.items, value->node->results.items);
    node->has_effect = false;
}

static struct node *last_of(const struct fusion *fusion) {
    struct node *last = fusion->nodes[0];
    for (int i = 1; i < fusion->count; i++)
        if (fusion->nodes[i]->position > last->position) last = fusion->nodes[i];
    return last;
}

struct reads {
    const struct value *value;
    int count;
    bool is_any_written;
};

static void count_read(struct value *value, void *context) {
    struct reads *reads = context;
    reads->count += value == reads->value;
    reads->is_any_written |= value->is_written;
}

static int uses_within(const struct fusion *fusion, const struct value *value) {
    int uses = 0;
    for (int i = 0; i < fusion->count; i++) {
        struct reads reads = {value};
        visit_reads(fusion->nodes[i], count_read, &reads);
        uses += fusion->nodes[i]->kernel ? reads.count > 0 : reads.count;
    }
    return uses;
}

bool can_fuse(const struct fusion *fusion) {
    const struct node *last = last_of(fusion);
    for (int i = 0; i < fusion->count; i++) {
        const struct node *node = fusion->nodes[i];
        struct reads reads = {0};
        visit_reads(node, count_read, &reads);
        if (node->block != last->block || node->writes ||
            (reads.is_any_written && node->writers_before != last->writers_before))
            return false;
        for (int k = node == last; k < node->results.count; k++) {
            const struct value *result = node->results.items[k];
            if (result != fusion->also_gives && result->uses != uses_within(fusion, result))
                return false;
        }
    }
    return true;
}

static void rename_reads(struct block *block, const struct value *from, struct value *to) {
    for (struct node *node = block->first; node; node = node->next) {
        for (int i = 0; i < node->argument_count; i++)
            if (node->arguments[i].value == from) node->arguments[i].value = to;
        if (node->kernel) rename_reads(node->blocks[0], from, to);
    }
}

/* The fused node gives that value from now on, and the node in its block gives a new one. */
static void give_result(struct node *fused, struct value *value) {
    struct value **place = value->node->results.items;
    while (*place != value) place++;
    struct value *inner = node_add_result(fused);
    swap_results(place, &fused->results.items[fused->results.count - 1]);
    rename_reads(fused->blocks[0], value, inner);
    block_add_output(fused->blocks[0], inner);
}

struct node *fuse(struct optimiser *optimiser, const struct fusion *fusion,
                  const struct kernel *kernel, struct value *const arguments[], int count) {
    struct node *last = last_of(fusion);
    struct node *fused = insert_node(last, "saccade::kernel", arguments, count, 0);
    struct block *block = node_add_block(fused);
    fused->kernel = kernel;
    for (int i = 0; i < fusion->count; i++) {
        struct node *node = fusion->nodes[i];
        block->insert_before = block->first;
        while (block->insert_before && block->insert_before->position <= node->position)
            block->insert_before = block->insert_before->next;
        block_take_node(block, node);
    }
    if (fusion->also_gives) give_result(fused, fusion->also_gives);
    give_result(fused, node_result(last));
    optimiser->kernels++;
    return fused;
}
