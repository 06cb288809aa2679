/* The input is a file, or else its members' contents with a NUL between each and the next, so that
 * changes reach the JSON past the archive's offsets and checksums. */
#include "runtime/graph/export/export.h"

#include "proto/archive/zip.h"
#include "tests/fuzz/fuzz.h"

#include <setjmp.h>

static const char *const names[] = {
    "m/models/model.json",
    "m/data/weights/model_weights_config.json",
    "m/data/constants/model_constants_config.json",
    "m/extra/saccade.json",
    "m/data/weights/weight_0",
    "m/data/weights/weight_1",
    "m/data/constants/tensor_0",
};

static jmp_buf refused;

static void fail(const struct error *error) {
    REQUIRE(error->status == ST_BAD_MODEL && *error->message);
    longjmp(refused, 1);
}

static void append_number(struct buffer *out, uint64_t number, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        buffer_append(out, &(uint8_t){i < 8 ? number >> 8 * i : 0}, 1);
}

static void make_archive(const char *data, size_t size, struct buffer *out) {
    struct buffer directory = {0};
    for (int i = 0; i < LENGTH(names); i++) {
        size_t bytes = strnlen(data, size);
        buffer_append_text(&directory, "PK\1\2");
        append_number(&directory, 0, 16);
        append_number(&directory, bytes, 4);
        append_number(&directory, bytes, 4);
        append_number(&directory, strlen(names[i]), 14);
        append_number(&directory, out->size, 4);
        buffer_append_text(&directory, names[i]);
        buffer_append_text(out, "PK\3\4");
        append_number(out, 0, 26);
        buffer_append(out, data, bytes);
        if (bytes < size) bytes++;
        data += bytes;
        size -= bytes;
    }
    size_t start = out->size;
    buffer_append(out, directory.data, directory.size);
    buffer_append_text(out, "PK\5\6");
    append_number(out, 0, 6);
    append_number(out, LENGTH(names), 6);
    append_number(out, start, 6);
    buffer_free(&directory);
}

/* The engine trusts that a tensor's last element is there, and that a value is computed in a block
 * around its user, and before it. */
static void check_value(const struct value *value, const struct block *block,
                        const bool is_made[]) {
    REQUIRE(value);
    for (int i = 0; i < value->list.count; i++) check_value(value->list.items[i], block, is_made);
    if (value->kind == VALUE_TENSOR && view_count(value->view) > 0) {
        const struct view *view = value->view;
        int64_t last = 0;
        for (int i = 0; i < view->rank; i++) last += (view->shape[i] - 1) * view->strides[i];
        (void)((const volatile char *)view->data)[(last + 1) * scalar_bytes(view->type) - 1];
    }
    if (!value_block(value)) return;
    while (block != value_block(value) && block->owner) block = block->owner->block;
    REQUIRE(block == value_block(value) && (!value->node || is_made[value->id]));
}

static void check_block(const struct block *block, bool is_made[]) {
    for (const struct node *node = block->first; node; node = node->next) {
        for (int i = 0; i < node->argument_count; i++)
            check_value(node->arguments[i].value, block, is_made);
        for (int i = 0; i < 2 && node->blocks[i]; i++) check_block(node->blocks[i], is_made);
        for (int i = 0; i < node->results.count; i++) is_made[node->results.items[i]->id] = true;
    }
    for (int i = 0; i < block->outputs.count; i++)
        check_value(block->outputs.items[i], block, is_made);
}

static void read_file(struct program *program, const struct model_file *file) {
    if (setjmp(refused)) return;
    graph_init(&program->graph, fail);
    export_read(program, file);
    const struct block *body = program->graph.body;
    REQUIRE(body->parameters.count == program->input_count && body->outputs.count == 1);
    for (int i = 0; i < program->input_count; i++)
        REQUIRE(program->inputs[i].rank >= 0 && program->inputs[i].rank <= TENSOR_MAX_RANK);
    check_block(body, ARENA_NEW(&program->scratch, bool, program->graph.value_count));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct buffer archive = {0};
    struct model_file file = {data, size};
    if (!zip_recognise(data, size)) {
        make_archive((const char *)data, size, &archive);
        file = (struct model_file){archive.data, archive.size};
        REQUIRE(export_recognise(&file));
    }
    struct program program = {.scratch = {fail, SIZE_MAX}};
    if (export_recognise(&file)) read_file(&program, &file);
    arena_free(&program.scratch);
    arena_free(&program.graph.arena);
    buffer_free(&archive);
    return 0;
}
