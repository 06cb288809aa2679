#include "runtime/graph/export/export.h"

#include "proto/archive/zip.h"
#include "runtime/graph/export/hash.h"
#include "runtime/graph/export/inputs.h"
#include "runtime/graph/export/nesting.h"
#include "runtime/graph/export/nodes.h"

#include <inttypes.h>

/* A minor version only adds to the schema, and what is unknown is refused where it is met. */
enum { SCHEMA_MAJOR = 8 };

static bool lies_in(const struct zip_member *member, const char *folder) {
    const char *slash = memchr(member->name, '/', member->name_bytes);
    return slash && member->name + member->name_bytes - slash >= (ptrdiff_t)strlen(folder) &&
           memcmp(slash, folder, strlen(folder)) == 0;
}

bool export_recognise(const struct model_file *file) {
    struct zip zip;
    struct error error;
    if (!zip_recognise(file->bytes, file->size) ||
        zip_open(file->bytes, file->size, &zip, &error) != ST_OK)
        return false;
    bool has_program = false;
    for (struct zip_member member; zip_next(&zip, &member);) {
        if (lies_in(&member, "/data/aotinductor/")) return false;
        has_program |= lies_in(&member, "/models/") ||
                       zip_name_ends_with(&member, "serialized_exported_program.json");
    }
    return has_program;
}

static const struct tree *read_root(struct archive *archive) {
    if (!archive_read(archive, "models/model.json").data ||
        !archive_read(archive, "data/weights/model_weights_config.json").data)
        arena_refuse(archive->arena,
                     "it is from an old torch.export.save, or has no program named "
                     "'model'; save it with that function of PyTorch 2.10 or later");
    struct slice order = archive_read(archive, "byteorder");
    if (order.size && *order.data != 'l')
        arena_refuse(archive->arena,
                     "its weights are big-endian; export it on this kind of machine");
    const struct tree *root = archive_read_json(archive, "models/model.json");
    int64_t major = tree_int(tree_get(tree_get(root, "schema_version"), "major"));
    if (major != SCHEMA_MAJOR)
        arena_refuse(archive->arena,
                     "it has version %" PRId64 " of torch.export's schema, and saccade reads "
                     "version %d; export it with PyTorch 2.10 to 2.16",
                     major, SCHEMA_MAJOR);
    return root;
}

/* One of "input_specs" or "output_specs", which describe the graph's own in order. */
static const struct tree *specs_of(const struct tree *module, const char *key, const char *own) {
    const struct tree *specs = tree_array(tree_get(tree_get(module, "signature"), key));
    if (specs->count != tree_array(tree_get(tree_get(module, "graph"), own))->count)
        refuse_damaged(module->arena, "its %s do not fit its graph", key);
    return specs;
}

/* The graph takes the weights as arguments too. Returns a value for each, or NULL. */
static struct value **read_inputs(struct program *program, struct archive *archive,
                                  const struct tree *root, const struct tree *specs) {
    struct arena *arena = archive->arena;
    struct value **values = ARENA_NEW(arena, struct value *, specs->count);
    const struct tree **users = ARENA_NEW(arena, const struct tree *, specs->count);
    int user_count = 0;
    for (int i = 0; i < specs->count; i++) {
        const struct tree *spec = tree_choice(specs->items[i]);
        struct weight weight;
        if (archive_find_weight(archive, spec, &weight)) {
            values[i] = graph_tensor(&program->graph, &weight.view);
            hash_weight(&program->hash, &weight);
        } else if (tree_is(spec, "user_input") || tree_is(spec, "constant_input")) {
            users[user_count++] = spec;
        } else {
            arena_refuse(arena,
                         "it holds a %.64s, which only Python can run; export it with only tensors "
                         "as its state, and with nothing that prints",
                         spec->key);
        }
    }
    struct value **given = ARENA_NEW(arena, struct value *, user_count);
    inputs_read(program, root, users, user_count, given);
    for (int i = 0; i < specs->count; i++)
        if (!values[i]) values[i] = *given++;
    return values;
}

/* After run_decompositions, a graph returns what it would have written into its own state. */
static void write_state(struct block *body, const struct tree *spec, struct value *value,
                        const struct tree *input_specs, struct value *const inputs[]) {
    bool is_buffer = tree_is(spec, "buffer_mutation");
    const char *key = is_buffer ? "buffer_name" : "parameter_name";
    const char *name = tree_text(tree_get(spec, key));
    for (int i = 0; i < input_specs->count; i++) {
        const struct tree *own = tree_find(tree_choice(input_specs->items[i]), key);
        if (own && inputs[i] && strcmp(tree_text(own), name) == 0)
            (void)CALL(body, "aten::copy_", inputs[i], value);
    }
}

static void read_outputs(struct block *body, const struct tree *module, struct values outputs,
                         const struct tree *input_specs, struct value *const inputs[]) {
    const struct tree *specs = specs_of(module, "output_specs", "outputs");
    if (specs->count > 2 * ENGINE_MAX_OUTPUTS)
        arena_refuse(module->arena, "it has more than %d outputs", ENGINE_MAX_OUTPUTS);
    struct values returned = {0};
    for (int i = 0; i < specs->count; i++) {
        const struct tree *spec = tree_choice(specs->items[i]);
        if (tree_is(spec, "user_output"))
            values_append(module->arena, &returned, outputs.items[i]);
        else if (tree_is(spec, "buffer_mutation") || tree_is(spec, "parameter_mutation"))
            write_state(body, spec, outputs.items[i], input_specs, inputs);
        else if (!tree_is(spec, "user_input_mutation"))
            arena_refuse(module->arena, "it returns a %.64s; export its forward pass alone",
                         spec->key);
    }
    struct nesting nesting = nesting_read(module, "out_spec", returned.count);
    block_add_output(body, nesting_build(&nesting, body, returned.items));
}

void export_read(struct program *program, const struct model_file *file) {
    struct archive archive;
    archive_open(&archive, &program->scratch, file);
    const struct tree *root = read_root(&archive);
    const struct tree *module = tree_get(root, "graph_module");
    const struct tree *graph = tree_get(module, "graph");
    const struct tree *specs = specs_of(module, "input_specs", "inputs");
    struct value **inputs = read_inputs(program, &archive, root, specs);

    int64_t steps = 0;
    struct scope scope = scope_open(graph, program->graph.body, &steps);
    for (int i = 0; i < specs->count; i++)
        if (inputs[i]) scope_define(&scope, tree_get(graph, "inputs")->items[i], inputs[i]);
    read_outputs(program->graph.body, module, nodes_read(&scope, graph), specs, inputs);
    hash_module(&program->hash, module);

    struct slice manifest = archive_read(&archive, "extra/saccade.json");
    if (!manifest.data) return;
    program->manifest = arena_text(&program->graph.arena, manifest.data, manifest.size);
    program->manifest_bytes = manifest.size;
}
