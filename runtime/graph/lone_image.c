#include "runtime/graph/lone_image.h"

#include "runtime/graph/match.h"

enum { IMAGE_RANK = 3, RGB = 3 };

/* Its shape alone could also be a batch of three. */
static bool is_detector(const struct graph *graph) {
    FOR_EACH_NODE(node, graph) {
        if (node_is(node, "torchvision::nms saccade::non_max_suppression")) return true;
    }
    return false;
}

void program_batch_lone_image(struct program *program) {
    struct program_input *input = program->inputs;
    if (program->input_count != 1 || input->rank != IMAGE_RANK || input->axes[0].low != RGB ||
        input->axes[0].high != RGB || !is_detector(&program->graph))
        return;
    for (int i = input->rank++; i > 0; i--) input->axes[i] = input->axes[i - 1];
    input->axes[0] = (struct axis){1, 1, 1};

    struct block *body = program->graph.body;
    struct value *image = body->parameters.items[0];
    body->parameters.count = 0;
    struct value *batch = block_add_parameter(body);
    body->insert_before = body->first;
    image->replacement = CALL(body, "aten::squeeze.dim", batch, graph_int(&program->graph, 0));
    body->insert_before = NULL;
}
