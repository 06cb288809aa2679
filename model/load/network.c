#include "model/load/network.h"

#include "model/repository/files.h"
#include "model/repository/triton/apply.h"
#include "model/repository/triton/config.h"
#include "model/repository/ultralytics.h"
#include "proto/archive/zip.h"
#include "proto/json/read.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Of the weights and the manifest. Users store it, so this must never change. White space outside
 * strings is left out, so that an editor's line endings make no difference. */
static void set_digest(struct model *model, uint64_t network_hash, char *manifest) {
    cJSON_Minify(manifest);
    uint64_t digest = XXH3_64bits_withSeed(manifest, strlen(manifest), network_hash);
    snprintf(model->digest, sizeof model->digest, "%016" PRIx64, digest);
}

/* NAME.json beside the file takes the place of the manifest inside it. So does a config.pbtxt that
 * declares tensors, since Triton's clients have never seen that manifest's effects. */
static enum status read_manifest(struct model *model, struct sidecar *sidecar, struct buffer *utf8,
                                 struct error *error) {
    const struct engine_facts *facts = &model->facts;
    struct buffer *text = &sidecar->text;
    if (!sidecar->exists && !triton_declares_tensors(model->triton))
        buffer_append(text, facts->manifest, facts->manifest_bytes);
    else if (!sidecar->exists && facts->manifest_bytes)
        model_note(model,
                   "config.pbtxt takes the place of the manifest inside it; to use both, put the "
                   "manifest in %s",
                   sidecar->path);
    if (text->failed) return FAIL_MEMORY(error);
    TRY(json_normalise(buffer_text(text), text->size, utf8, ST_BAD_MODEL, error));
    const char *json = buffer_text(utf8);
    if (utf8->failed) return FAIL_MEMORY(error);
    /* An empty file is a mistake, and not the lack of a manifest. */
    if (sidecar->exists && !utf8->size)
        return FAIL(error, ST_BAD_MODEL, "it is empty; remove it, or write {\"format\": 1}");
    return manifest_parse(json, utf8->size, &model->manifest, error);
}

/* It is no part of the digest, which is the same as for a file that is given no manifest. */
static enum status read_metadata(struct model *model, const cJSON *metadata, struct error *error) {
    struct buffer text = {0};
    ultralytics_write_manifest(metadata, &text);
    const char *json = buffer_text(&text);
    enum status status =
        text.failed ? FAIL_MEMORY(error) : manifest_parse(json, text.size, &model->manifest, error);
    model->manifest.is_from_metadata = text.size > 0;
    buffer_free(&text);
    return status;
}

static enum status blame_manifest(enum status status, const struct model *model,
                                  const struct sidecar *sidecar, struct error *error) {
    if (status != ST_OK && model->manifest.is_from_metadata)
        error_prefix(error, "Ultralytics' metadata in it does not fit, so write a manifest in %s: ",
                     sidecar->path);
    else if (status != ST_OK)
        error_prefix(error, "its manifest, %s, is wrong: ",
                     sidecar->exists ? sidecar->path : "saccade.json");
    return status;
}

static enum status configure(struct model *model, struct sidecar *sidecar, const cJSON *metadata,
                             struct buffer *text, struct error *error) {
    struct manifest *manifest = &model->manifest;
    TRY(blame_manifest(read_manifest(model, sidecar, text, error), model, sidecar, error));
    if (!text->size && !triton_declares_tensors(model->triton))
        TRY(blame_manifest(read_metadata(model, metadata, error), model, sidecar, error));
    if (model->triton) TRY(triton_apply(model, error));
    TRY(blame_manifest(signature_make(&model->facts, manifest, &model->signature, error), model,
                       sidecar, error));
    uint64_t hash = model->facts.hash;
    set_digest(model, model->triton ? triton_hash(model, hash) : hash, text->data);
    struct yolo_hints hints = ultralytics_hints(metadata);
    if (manifest->head->inspect)
        manifest->head->inspect(&hints, &model->facts, &manifest->head_options);
    if (manifest_interface_head(manifest) == &head_raw)
        model->metadata = ultralytics_describe(metadata);
    return ST_OK;
}

static enum status load_network(struct model *model, int index, const struct engine *engine,
                                const struct buffer *archive, size_t spare_bytes,
                                struct error *error) {
    const struct io_binding *io_binding =
        triton_declares_tensors(model->triton) ? &model->triton->io_binding : NULL;
    struct model_file file = {archive->data, archive->size, model->path, spare_bytes};
    return engine->load(&file, io_binding, &model->networks[index],
                        index == CPU_INDEX ? &model->facts : NULL, error);
}

static enum status load_files(struct model *model, const struct engine *engine, size_t room_bytes,
                              struct buffer *archive, struct sidecar *sidecar,
                              struct error *error) {
    TRY(files_read(model->path, room_bytes, archive, sidecar, &model->fingerprint, error));
    model->triton = sidecar->triton;
    sidecar->triton = NULL;
    if (model->path && zip_has_damaged_member(archive->data, archive->size))
        return FAIL(error, ST_BAD_MODEL, "it is damaged, as its checksums show; copy it again");
    TRY(load_network(model, CPU_INDEX, engine, archive, room_bytes, error));
    struct buffer manifest = {0};
    cJSON *metadata = ultralytics_read((struct slice){archive->data, archive->size});
    enum status status = configure(model, sidecar, metadata, &manifest, error);
    cJSON_Delete(metadata);
    buffer_free(&manifest);
    return status;
}

enum status model_load(struct model *model, const struct engine *engine, size_t room_bytes,
                       struct buffer *archive, struct error *error) {
    struct sidecar sidecar;
    enum status status = load_files(model, engine, room_bytes, archive, &sidecar, error);
    sidecar_free(&sidecar);
    TRY(status);
    for (const char *line = model->facts.remarks, *end; (end = strchr(line, '\n')); line = end + 1)
        model_note(model, "%.*s", (int)(end - line), line);
    for (int i = 0; i < model->signature.count; i++) {
        const struct input_spec *spec = &model->signature.ports[i].spec;
        if (spec->size_traced_in)
            model_note(model,
                       "the size of %s, %" PRId64 "x%" PRId64
                       ", is traced in, so others are refused; if they are right too, give "
                       "\"inputs\" a \"shape\" with -1 in the manifest",
                       spec->name, spec->axes[2].example, spec->axes[1].example);
    }
    return ST_OK;
}

enum status model_replicate(struct model *model, int index, const struct engine *engine,
                            const struct buffer *archive, struct error *error) {
    return load_network(model, index, engine, archive, 0, error);
}

void model_unload(struct model *model, int index, const struct engine *engine) {
    engine->unload(model->networks[index]);
    model->networks[index] = NULL;
}
