#include "model/catalog.h"

#include "model/builtin.h"
#include "runtime/file.h"
#include "runtime/log.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where one model is there in several formats, the first of these wins. */
static const char *const extensions[] = {".pt", ".pt2", ".torchscript"};

struct scan {
    struct catalog *catalog;
    struct error *error;
};

static bool is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static bool is_version(const char *name) {
    size_t digits = strspn(name, "0123456789");
    return digits && digits < MEMBER_SIZE(struct model, version) && !name[digits];
}

/* Cuts the last part off the path, and returns it. */
static char *take_last_part(char *path) {
    char *slash = strrchr(path, '/');
    if (!slash) return path + strlen(path);
    *slash = '\0';
    return slash + 1;
}

/* In the layout NAME/VERSION/model.pt the folders name the model, and elsewhere the file does. */
static void name_model(struct model *model) {
    char path[PATH_MAX];
    char folder[PATH_MAX];
    const char *file = model_file_name(model->path);
    snprintf(model->name, sizeof model->name, "%.*s", model_stem_length(file), file);
    if (strcmp(model->name, "model") != 0) return;
    snprintf(path, sizeof path, "%s", model->path);
    snprintf(folder, sizeof folder, "%s", dirname(path));
    /* Links are followed only where the path does not spell both folders out. */
    for (int attempt = 0; attempt < 2; attempt++) {
        if (attempt == 0)
            snprintf(path, sizeof path, "/%.*s", PATH_MAX - 2, folder);
        else if (!realpath(folder, path))
            return;
        const char *version = take_last_part(path);
        const char *name = take_last_part(path);
        if (!is_version(version) || name[strspn(name, ".")] == '\0') continue;
        snprintf(model->name, sizeof model->name, "%.*s", NAME_MAX, name);
        memcpy(model->version, version, strlen(version) + 1);
        return;
    }
}

static enum status add_model(struct scan *scan, const char *path) {
    struct catalog *catalog = scan->catalog;
    if (catalog->count == CATALOG_MAX_MODELS)
        return FAIL(scan->error, ST_BAD_SETTING, "there are more than %d models; serve fewer",
                    CATALOG_MAX_MODELS);
    struct model *model = &catalog->models[catalog->count++];
    model_init(model, BUILTIN_MODEL_NAME);
    if (!path) return ST_OK;
    model->path = strdup(path);
    if (!model->path) return FAIL_MEMORY(scan->error);
    name_model(model);
    for (const struct model *earlier = catalog->models; earlier < model; earlier++)
        if (strcmp(earlier->name, model->name) == 0 &&
            strcmp(earlier->version, model->version) == 0)
            return FAIL(scan->error, ST_BAD_SETTING, "%s and %s would both be named %s; rename one",
                        earlier->path, model->path, model->name);
    return ST_OK;
}

/* Weights from torch.save often lie beside their export, and are named .pt too. */
static bool could_be_served(const char *path) {
    if (strcmp(path + model_stem_length(path), ".pt") != 0) return access(path, F_OK) == 0;
    return file_tail_has(path, "/constants.pkl");
}

static bool is_among(const char *extension, const char *const *list, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(extension, list[i]) == 0) return true;
    return false;
}

static bool is_wanted(const char *path) {
    static const char *const others[] = {".pth", ".ts", ".jit", ".ptl", ".onnx", ".safetensors"};
    int stem = model_stem_length(path);
    if (is_among(path + stem, others, LENGTH(others)))
        log_line("%s is left out; to try it, name the file", path);
    if (!is_among(path + stem, extensions, LENGTH(extensions))) return false;
    for (int i = 0; i < LENGTH(extensions); i++) {
        char best[PATH_MAX + 16];
        snprintf(best, sizeof best, "%.*s%s", stem, path, extensions[i]);
        if (!could_be_served(best)) continue;
        if (strcmp(best, path) == 0) break;
        log_line("%s is left out in favour of %s", path, best);
        return false;
    }
    return true;
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

/* How deep the search is, in the layout REPOSITORY/NAME/VERSION. */
enum level { LEVEL_GIVEN, LEVEL_NAME, LEVEL_VERSION };

static enum status scan_folder(struct scan *scan, const char *folder, enum level level);

static enum status scan_entry(struct scan *scan, const char *folder, const char *name,
                              enum level level) {
    char path[PATH_MAX];
    size_t length = strlen(folder);
    while (length && folder[length - 1] == '/') length--;
    if (snprintf(path, sizeof path, "%.*s/%s", (int)length, folder, name) >= PATH_MAX) return ST_OK;
    if (is_folder(path)) {
        if (level != LEVEL_VERSION && is_version(name))
            return scan_folder(scan, path, LEVEL_VERSION);
        return level == LEVEL_GIVEN ? scan_folder(scan, path, LEVEL_NAME) : ST_OK;
    }
    if (level == LEVEL_GIVEN) return is_wanted(path) ? add_model(scan, path) : ST_OK;
    if (strncmp(name, "model.", 6) != 0) return ST_OK;
    /* Triton's other backends are named, so that nobody waits for a model that was passed over. */
    if (strcmp(name, "model.onnx") != 0 && strcmp(name, "model.plan") != 0 && !is_wanted(path))
        return ST_OK;
    if (level == LEVEL_VERSION) return add_model(scan, path);
    log_line("%s is left out; move it into a version's folder, such as 1", path);
    return ST_OK;
}

static enum status scan_folder(struct scan *scan, const char *folder, enum level level) {
    struct dirent **entries;
    int before = scan->catalog->count;
    int count = scandir(folder, &entries, is_visible, versionsort);
    int failure = count < 0 ? errno : 0;
    enum status status = ST_OK;
    for (int i = 0; i < count; i++) {
        if (status == ST_OK) status = scan_entry(scan, folder, entries[i]->d_name, level);
        free(entries[i]);
    }
    if (!failure) free(entries);
    if (failure && level != LEVEL_GIVEN) log_line("%s is left out: %s", folder, strerror(failure));
    if (status != ST_OK || level != LEVEL_GIVEN || scan->catalog->count > before) return status;
    TRY(add_model(scan, folder));
    error_set(&scan->catalog->models[before].failure, ST_BAD_MODEL, "%s",
              failure ? strerror(failure)
                      : "the folder holds no NAME.pt, NAME.pt2 or NAME/VERSION/model.pt");
    return ST_OK;
}

enum status catalog_scan(const char *const *paths, int count, struct catalog *catalog,
                         struct error *error) {
    struct scan scan = {catalog, error};
    /* Only the pages that are used are ever touched. */
    *catalog = (struct catalog){calloc(CATALOG_MAX_MODELS, sizeof *catalog->models)};
    if (!catalog->models) return FAIL_MEMORY(error);
    for (int i = 0; i < count; i++)
        TRY(is_folder(paths[i]) ? scan_folder(&scan, paths[i], LEVEL_GIVEN)
                                : add_model(&scan, paths[i]));
    return count ? ST_OK : add_model(&scan, NULL);
}

void catalog_dispose(struct catalog *catalog) {
    for (int i = 0; i < catalog->count; i++) model_dispose(&catalog->models[i]);
    free(catalog->models);
    *catalog = (struct catalog){0};
}

static bool is_better(const struct model *model, const struct model *best) {
    if (!best || model_is_served(model) != model_is_served(best))
        return !best || model_is_served(model);
    return strtoull(model->version, NULL, 10) > strtoull(best->version, NULL, 10);
}

enum status catalog_find(const struct catalog *catalog, const char *name, const char *version,
                         struct model **model, struct error *error) {
    struct model *named = NULL;
    *model = NULL;
    for (struct model *each = catalog->models; each < catalog->models + catalog->count; each++) {
        /* Those that failed count too: the request may have been meant for one. */
        if (!name && strcmp(each->name, catalog->models->name) != 0)
            return FAIL(error, ST_BAD_PARAMETER,
                        "there are several models; choose one with the parameter model (GET "
                        "/models lists them)");
        if (name && strcmp(each->name, name) != 0) continue;
        if (is_better(each, named)) named = each;
        if (version && strcmp(each->version, version) == 0) *model = each;
    }
    if (!named)
        return FAIL(error, ST_UNKNOWN_MODEL, "there is no model '%.256s'; GET /models lists them",
                    name);
    if (!version) *model = named;
    if (!*model)
        return FAIL(error, ST_UNKNOWN_MODEL, "the model has no version '%.64s'; it has version %s",
                    version, named->version);
    if (model_is_served(*model)) return ST_OK;
    return FAIL(error, ST_UNKNOWN_MODEL, "the model could not be loaded: %s",
                (*model)->failure.message);
}
