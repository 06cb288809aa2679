#include "model/repository/files.h"

#include "model/repository/archive.h"
#include "model/repository/builtin.h"
#include "model/repository/paths.h"
#include "model/repository/triton/folder.h"
#include "proto/archive/onnx.h"
#include "proto/json/read.h"
#include "runtime/os/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { READ_ATTEMPTS = 3 };

void sidecar_free(struct sidecar *sidecar) {
    buffer_free(&sidecar->text);
    triton_config_free(sidecar->triton);
    sidecar->triton = NULL;
}

static void name_sidecar(const char *path, struct sidecar *sidecar) {
    snprintf(sidecar->path, sizeof sidecar->path, "%.*s.json", model_stem_length(path), path);
}

/* The names that exporters give to an ONNX file's external data. */
static uint64_t stamp_external_data(const char *path, uint64_t stamp) {
    static const char *const endings[] = {".onnx.data", ".onnx_data", ".data"};
    int stem = model_stem_length(path);
    for (int i = 0; i < LENGTH(endings) && strcmp(path + stem, ".onnx") == 0; i++) {
        char data[PATH_MAX + 16];
        snprintf(data, sizeof data, "%.*s%s", stem, path, endings[i]);
        stamp = file_stamp(data, stamp);
    }
    return stamp;
}

uint64_t files_stamp(const char *path) {
    if (!path) return 0;
    struct sidecar sidecar;
    name_sidecar(path, &sidecar);
    uint64_t stamp = stamp_external_data(path, file_stamp(path, XXH3_64bits(path, strlen(path))));
    return triton_stamp(path, file_stamp(sidecar.path, stamp));
}

enum status files_refuse_path(int failure, struct error *error) {
    char text[FILE_FAILURE_BYTES];
    if (failure == ENOMEM) return FAIL_MEMORY(error);
    return FAIL(error, ST_BAD_MODEL,
                "%s; give the path of a .pt, .pt2 or .onnx file, or of a folder of them",
                file_explain(failure, MAX_ARCHIVE_BYTES, text));
}

/* The seed stands for all that it has read. */
static enum status read_sidecar(const char *path, struct sidecar *sidecar, uint64_t *seed,
                                struct error *error) {
    char text[FILE_FAILURE_BYTES];
    *seed = 0;
    TRY(triton_read(path, &sidecar->triton, seed, error));
    int failure = file_read(sidecar->path, JSON_MAX_BYTES, &sidecar->text);
    sidecar->exists = !failure;
    *seed += XXH3_64bits(sidecar->text.data, sidecar->text.size) + sidecar->exists;
    if (!failure || failure == ENOENT) return ST_OK;
    return FAIL(error, ST_BAD_MODEL, "cannot read %s: %s", sidecar->path,
                file_explain(failure, JSON_MAX_BYTES, text));
}

static enum status read_all(const char *path, size_t room_bytes, struct buffer *archive,
                            struct sidecar *sidecar, uint64_t *seed, struct error *error) {
    int failure = archive_read(path, room_bytes, archive);
    if (failure && failure != ENOENT) return files_refuse_path(failure, error);
    TRY(read_sidecar(path, sidecar, seed, error));
    if (failure && sidecar->triton)
        return FAIL(error, ST_BAD_MODEL,
                    "its folder has no %s; add it, or name the file in default_model_filename",
                    model_file_name(path));
    return failure ? files_refuse_path(failure, error) : ST_OK;
}

enum status files_read(const char *path, size_t room_bytes, struct buffer *archive,
                       struct sidecar *sidecar, uint64_t *fingerprint, struct error *error) {
    *sidecar = (struct sidecar){0};
    if (!path) {
        buffer_append(archive, builtin_model_start,
                      (uintptr_t)builtin_model_end - (uintptr_t)builtin_model_start);
        return archive->failed ? FAIL_MEMORY(error) : ST_OK;
    }
    name_sidecar(path, sidecar);
    /* A link that flips between the two reads would pair old weights with a new manifest. */
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        uint64_t stamp = files_stamp(path);
        uint64_t seed;
        TRY(read_all(path, room_bytes, archive, sidecar, &seed, error));
        if (stamp == files_stamp(path)) {
            *fingerprint = XXH3_64bits_withSeed(archive->data, archive->size, seed);
            /* Its bytes do not show whether that has changed, so it is never taken for the same. */
            *fingerprint +=
                onnx_may_have_external_data((struct slice){archive->data, archive->size});
            return archive_check_sizes(archive, room_bytes, error);
        }
        buffer_free(archive);
        sidecar_free(sidecar);
    }
    return FAIL(error, ST_BAD_MODEL,
                "it is still being written; write it under another name, and then rename it");
}

bool files_have_fingerprint(const char *path, size_t max_memory, uint64_t fingerprint) {
    if (!path) return true;
    /* What was read from a pipe could not be read again for the load. */
    if (file_check(path) != 0) return false;
    struct sidecar sidecar = {0};
    struct error unused;
    uint64_t seed, found;
    name_sidecar(path, &sidecar);
    uint64_t stamp = files_stamp(path);
    bool read = read_sidecar(path, &sidecar, &seed, &unused) == ST_OK &&
                archive_hash(path, max_memory, seed, &found);
    sidecar_free(&sidecar);
    return read && found == fingerprint && stamp == files_stamp(path);
}
