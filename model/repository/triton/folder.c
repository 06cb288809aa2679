#include "model/repository/triton/folder.h"

#include "model/repository/paths.h"
#include "proto/json/read.h"
#include "runtime/os/file.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static const char config_name[] = "config.pbtxt";

bool is_version_name(const char *name) {
    size_t digits = strspn(name, "0123456789");
    return digits && digits <= VERSION_MAX_DIGITS && !name[digits];
}

/* False unless the version's folder is spelt out, with its model's before it. */
static bool read_place(char *folder, struct version_place *place) {
    const char *version = model_file_name(folder);
    if (!is_version_name(version)) return false;
    memcpy(place->version, version, strlen(version) + 1);
    snprintf(place->folder, sizeof place->folder, "%s", dirname(folder));
    snprintf(place->name, sizeof place->name, "%.*s", NAME_MAX, model_file_name(place->folder));
    return place->name[strspn(place->name, ".")] != '\0';
}

bool triton_locate(const char *file, struct version_place *place) {
    char path[PATH_MAX];
    char folder[PATH_MAX];
    snprintf(path, sizeof path, "%s", file);
    const char *parent = dirname(path);
    snprintf(folder, sizeof folder, "%s", parent);
    /* Links are followed only where the path does not spell both folders out. */
    return read_place(folder, place) || (realpath(parent, folder) && read_place(folder, place));
}

/* One that is too long is left empty, and so is found nowhere. */
static const char *join(const char *folder, const char *name, char path[PATH_MAX]) {
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX) *path = '\0';
    return path;
}

/* A link that leads nowhere counts, so that the model is not served as if it had no config. */
bool triton_has_config(const char *folder) {
    char path[PATH_MAX];
    struct stat about;
    return lstat(join(folder, config_name, path), &about) == 0;
}

static enum status read_file(const char *path, size_t max_bytes, struct buffer *text,
                             uint64_t *fingerprint, struct error *error) {
    char cause[FILE_FAILURE_BYTES];
    int failure = file_read(path, max_bytes, text);
    if (failure == ENOMEM) return FAIL_MEMORY(error);
    if (failure)
        return FAIL(error, ST_BAD_MODEL, "%s%s",
                    failure > 0 && failure != EFBIG ? "it cannot be read: " : "",
                    file_explain(failure, max_bytes, cause));
    *fingerprint = XXH3_64bits_withSeed(text->data, text->size, *fingerprint);
    return ST_OK;
}

/* Labels go to clients, so a config must not be able to name any file that the daemon can read. */
static enum status read_labels(const char *folder, struct triton_tensor *output,
                               uint64_t *fingerprint, struct error *error) {
    char path[PATH_MAX];
    char real[PATH_MAX];
    char home[PATH_MAX];
    if (!realpath(join(folder, output->label_file, path), real) || !realpath(folder, home))
        return FAIL(error, ST_BAD_MODEL, "it cannot be read from the model's folder: %s",
                    strerror(errno));
    if (strncmp(real, home, strlen(home)) != 0 || real[strlen(home)] != '/')
        return FAIL(error, ST_BAD_MODEL, "it lies outside the model's folder; copy it there");
    struct buffer text = {0};
    enum status status = read_file(real, JSON_MAX_BYTES, &text, fingerprint, error);
    if (status == ST_OK) status = labels_read_lines(text.data, text.size, &output->labels, error);
    buffer_free(&text);
    return status;
}

static enum status read_all_labels(const char *folder, struct triton_tensors *outputs,
                                   uint64_t *fingerprint, struct error *error) {
    /* Every output may name the same large file. */
    size_t lines = 0, bytes = 0;
    for (int i = 0; i < outputs->count; i++) {
        struct triton_tensor *output = &outputs->items[i];
        if (*output->label_file && read_labels(folder, output, fingerprint, error) != ST_OK) {
            error_prefix(error, "label_filename \"%.200s\": ", output->label_file);
            return error->status;
        }
        lines += output->labels.count;
        for (int j = 0; j < output->labels.count; j++) bytes += strlen(output->labels.names[j]);
        if (lines > LABELS_MAX_LINES || bytes > JSON_MAX_BYTES)
            return FAIL(error, ST_BAD_MODEL,
                        "the outputs' labels together are more than %d lines or %d MiB",
                        LABELS_MAX_LINES, JSON_MAX_BYTES >> 20);
    }
    return ST_OK;
}

static enum status read_folder(const char *folder, bool with_labels, struct triton_config **config,
                               uint64_t *fingerprint, struct error *error) {
    char path[PATH_MAX];
    struct buffer text = {0};
    *config = NULL;
    if (!triton_has_config(folder)) return ST_OK;
    enum status status =
        read_file(join(folder, config_name, path), PBTXT_MAX_BYTES, &text, fingerprint, error);
    if (status == ST_OK) status = triton_config_parse(text.data, text.size, config, error);
    buffer_free(&text);
    if (status == ST_OK && with_labels)
        status = read_all_labels(folder, &(*config)->outputs, fingerprint, error);
    if (status == ST_OK) return ST_OK;
    triton_config_free(*config);
    *config = NULL;
    error_prefix(error, "in its %s, ", config_name);
    return status;
}

enum status triton_read_config(const char *folder, struct triton_config **config,
                               struct error *error) {
    return read_folder(folder, false, config, &(uint64_t){0}, error);
}

enum status triton_read(const char *file, struct triton_config **config, uint64_t *fingerprint,
                        struct error *error) {
    struct version_place place;
    *config = NULL;
    if (!triton_locate(file, &place)) return ST_OK;
    return read_folder(place.folder, true, config, fingerprint, error);
}

uint64_t triton_stamp(const char *file, uint64_t seed) {
    char path[PATH_MAX];
    struct version_place place;
    struct triton_config *config;
    struct error unused;
    if (!triton_locate(file, &place)) return seed;
    uint64_t stamp = file_stamp(join(place.folder, config_name, path), seed);
    triton_read_config(place.folder, &config, &unused);
    for (int i = 0; config && i < config->outputs.count; i++) {
        const char *labels = config->outputs.items[i].label_file;
        if (*labels) stamp = file_stamp(join(place.folder, labels, path), stamp);
    }
    triton_config_free(config);
    return stamp;
}
