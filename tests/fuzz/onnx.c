/* A file is refused with a sentence, or gives a graph that reads only what it has computed. */
#include "runtime/graph/onnx/onnx.h"
#include "runtime/graph/analysis.h"
#include "tests/fuzz/fuzz.h"

#include <setjmp.h>

static jmp_buf refused;

static void refuse(const struct error *error) {
    REQUIRE(error->status == ST_BAD_MODEL && *error->message);
    longjmp(refused, 1);
}

static void require_known(struct value *value, void *is_known) {
    REQUIRE(value_is_constant(value) || ((bool *)is_known)[value->id]);
    if (value->kind != VALUE_TENSOR || !view_count(value->view)) return;
    size_t bytes = view_count(value->view) * scalar_bytes(value->view->type);
    (void)((volatile const char *)value->view->data)[bytes - 1];
}

static void set_known(const struct values *values, bool *is_known, bool truth) {
    for (int i = 0; i < values->count; i++) is_known[values->items[i]->id] = truth;
}

static void check_block(const struct block *block, bool *is_known) {
    set_known(&block->parameters, is_known, true);
    for (const struct node *node = block->first; node; node = node->next) {
        for (int i = 0; i < node->argument_count; i++)
            visit_items(node->arguments[i].value, require_known, is_known);
        for (int i = 0; i < 2 && node->blocks[i]; i++) check_block(node->blocks[i], is_known);
        set_known(&node->results, is_known, true);
    }
    for (int i = 0; i < block->outputs.count; i++)
        visit_items(block->outputs.items[i], require_known, is_known);
    set_known(&block->parameters, is_known, false);
    for (const struct node *node = block->first; node; node = node->next)
        set_known(&node->results, is_known, false);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct program program;
    program = (struct program){.scratch = {refuse, FUZZ_MAX_BLOCK_BYTES}};
    graph_init(&program.graph, refuse);
    program.graph.arena.limit_bytes = FUZZ_MAX_BLOCK_BYTES;
    if (!setjmp(refused)) {
        onnx_read(&program,
                  &(struct model_file){data, size}); /* With no folder, it opens nothing. */
        REQUIRE(program.graph.body->parameters.count == program.input_count);
        check_block(program.graph.body,
                    ARENA_NEW(&program.scratch, bool, program.graph.value_count));
    }
    arena_free(&program.scratch);
    arena_free(&program.graph.arena);
    return 0;
}
