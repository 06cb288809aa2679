#include "model/repository/catalog.h"

#include "model/repository/builtin.h"
#include "model/repository/files.h"
#include "model/repository/paths.h"
#include "model/repository/triton/versions.h"
#include "runtime/log/log.h"
#include "runtime/os/file.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where one model is there in several formats, the first of these wins. */
static const char *const extensions[] = {".pt", ".pt2", ".torchscript", ".ptl", ".onnx"};

struct scan {
    struct catalog *catalog;
    enum empty_path_policy empty_paths;
    int finds;    /* which counts both files of a clash */
    int versions; /* in the latest folder that has a config.pbtxt */
    struct error *error;
};

static bool has_text(const struct buffer *texts, const char *text) {
    for (size_t at = 0; !texts->failed && at < texts->size; at += strlen(texts->data + at) + 1)
        if (strcmp(texts->data + at, text) == 0) return true;
    return false;
}

PRINTF_LIKE(2) static void remark(struct scan *scan, const char *format, ...) {
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    buffer_append(&scan->catalog->remarks, text, strlen(text) + 1);
}

static int length_without_slashes(const char *folder) {
    size_t length = strlen(folder);
    while (length && folder[length - 1] == '/') length--;
    return (int)length;
}

static void note_unreadable(struct scan *scan, const char *path, int failure) {
    remark(scan, "%s cannot be read: %s", path, strerror(failure));
    buffer_append(&scan->catalog->unreadable, path, length_without_slashes(path));
    buffer_append(&scan->catalog->unreadable, "", 1);
}

/* In the layout NAME/VERSION/model.pt the folders name the model, and elsewhere the file does. A
 * config.pbtxt lets the file have any name. */
static void name_model(struct source *model) {
    struct version_place place;
    const char *file = model_file_name(model->path);
    snprintf(model->name, sizeof model->name, "%.*s", model_stem_length(file), file);
    if (!triton_locate(model->path, &place) ||
        (strcmp(model->name, "model") != 0 && !triton_has_config(place.folder)))
        return;
    memcpy(model->name, place.name, sizeof model->name);
    memcpy(model->version, place.version, sizeof model->version);
}

/* The second file of a clash only gives the first a problem. */
static enum status add_source(struct scan *scan, struct source source) {
    struct catalog *catalog = scan->catalog;
    struct source *earlier = (struct source *)catalog_find(catalog, &source);
    scan->finds++;
    if (earlier) {
        error_set(&earlier->problem, ST_BAD_SETTING, "%s and %s would both be named %s; rename one",
                  earlier->path, source.path, source.name);
        return ST_OK;
    }
    if (catalog->count == CATALOG_MAX_MODELS)
        return FAIL(scan->error, ST_BAD_SETTING, "there are more than %d models; serve fewer",
                    CATALOG_MAX_MODELS);
    source.stamp = files_stamp(source.path);
    if (source.path && !(source.path = strdup(source.path))) return FAIL_MEMORY(scan->error);
    catalog->sources[catalog->count++] = source;
    return ST_OK;
}

static enum status add_model(struct scan *scan, const char *path, const struct error *problem) {
    struct source source = {.path = (char *)path, .version = "1"};
    name_model(&source);
    if (problem) source.problem = *problem;
    return add_source(scan, source);
}

/* Weights from torch.save often lie beside their export, and are named .pt too. */
static bool could_be_served(const char *path) {
    if (strcmp(path + model_stem_length(path), ".pt") != 0) return file_check(path) == 0;
    return file_tail_has(path, "/constants.pkl");
}

static bool is_among(const char *extension, const char *const *list, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(extension, list[i]) == 0) return true;
    return false;
}

/* Files are opened only where there is a choice, since --watch scans every second. */
static bool has_rival(const char *path) {
    int stem = model_stem_length(path);
    for (int i = 0; i < LENGTH(extensions); i++) {
        char rival[PATH_MAX + 16];
        snprintf(rival, sizeof rival, "%.*s%s", stem, path, extensions[i]);
        if (strcmp(rival, path) != 0 && access(rival, F_OK) == 0) return true;
    }
    return false;
}

static bool is_wanted(struct scan *scan, const char *path) {
    static const char *const others[] = {".pth", ".ts", ".jit", ".ptl", ".safetensors"};
    int stem = model_stem_length(path);
    if (is_among(path + stem, others, LENGTH(others)))
        remark(scan, "%s is left out; to try it, name the file", path);
    if (!is_among(path + stem, extensions, LENGTH(extensions))) return false;
    if (!has_rival(path)) return true;
    for (int i = 0; i < LENGTH(extensions); i++) {
        char best[PATH_MAX + 16];
        snprintf(best, sizeof best, "%.*s%s", stem, path, extensions[i]);
        if (!could_be_served(best)) continue;
        if (strcmp(best, path) == 0) break;
        remark(scan, "%s is left out in favour of %s", path, best);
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
    struct stat about;
    if (snprintf(path, sizeof path, "%.*s/%s", length_without_slashes(folder), folder, name) >=
        PATH_MAX)
        return ST_OK;
    int failure = stat(path, &about) == 0 ? 0 : errno;
    /* It has gone since the folder was listed. A link that leads nowhere is still there. */
    if (failure == ENOENT && lstat(path, &about) != 0) return ST_OK;
    bool is_model = is_among(path + model_stem_length(path), extensions, LENGTH(extensions));
    if (failure && !is_model) {
        note_unreadable(scan, path, failure);
        return ST_OK;
    }
    if (!failure && S_ISDIR(about.st_mode)) {
        if (is_version_name(name) && level != LEVEL_VERSION && !triton_has_config(path))
            return scan_folder(scan, path, LEVEL_VERSION);
        int before = scan->finds;
        if (level == LEVEL_GIVEN) TRY(scan_folder(scan, path, LEVEL_NAME));
        if (is_model && scan->finds == before)
            remark(scan, "%s is left out; it is a folder, not a model's file", path);
        return ST_OK;
    }
    if (level == LEVEL_GIVEN) return is_wanted(scan, path) ? add_model(scan, path, NULL) : ST_OK;
    if (strncmp(name, "model.", 6) != 0) return ST_OK;
    /* Triton's other backends are named, so that nobody waits for a model that was passed over. */
    if (strcmp(name, "model.plan") != 0 && !is_wanted(scan, path)) return ST_OK;
    if (level == LEVEL_VERSION) return add_model(scan, path, NULL);
    remark(scan, "%s is left out; move it into a version's folder, such as 1", path);
    return ST_OK;
}

static enum status pass_unreadable(struct scan *scan, const char *path, int failure,
                                   enum level level) {
    struct error problem;
    if (level != LEVEL_GIVEN || scan->empty_paths == EMPTY_PATHS_PASS) {
        note_unreadable(scan, path, failure);
        return ST_OK;
    }
    files_refuse_path(failure, &problem);
    return add_model(scan, path, &problem);
}

static enum status add_version(void *context, const char *file, enum version_fate fate) {
    struct scan *scan = context;
    scan->versions++;
    if (fate == VERSION_SERVED) return add_model(scan, file, NULL);
    if (fate == VERSION_EMPTY) {
        remark(scan, "%s is missing, so that version is left out", file);
        return ST_OK;
    }
    remark(scan,
           "%s is left out by the version_policy of config.pbtxt, which by default serves only the "
           "highest",
           file);
    buffer_append(&scan->catalog->passed_over, file, strlen(file) + 1);
    return ST_OK;
}

/* A folder with a config.pbtxt is one model's. One that was given may hold other models instead. */
static enum status scan_versions(struct scan *scan, const char *given, enum level level) {
    char folder[PATH_MAX];
    char file[PATH_MAX + 16];
    int before = scan->finds;
    snprintf(folder, sizeof folder, "%.*s", length_without_slashes(given), given);
    scan->versions = 0;
    TRY(triton_list_versions(folder, add_version, scan));
    if (scan->finds > before) return ST_OK;
    if (!scan->versions && level == LEVEL_GIVEN) {
        remark(scan, "%s/config.pbtxt is not read, since no version's folder lies beside it",
               folder);
        return ST_OK;
    }
    struct error problem = {ST_BAD_MODEL,
                            "it has no version's folder; put the model in 1/model.pt"};
    struct triton_config *config;
    if (triton_read_config(folder, &config, &problem) == ST_OK && scan->versions)
        error_set(&problem, ST_BAD_MODEL,
                  "the version_policy of its config.pbtxt selects no version that is there");
    triton_config_free(config);
    problem.status = ST_BAD_MODEL;
    snprintf(file, sizeof file, "%s/1/model.pt", folder);
    return add_model(scan, file, &problem);
}

static enum status scan_folder(struct scan *scan, const char *folder, enum level level) {
    static const struct error empty = {
        ST_BAD_MODEL, "the folder holds no NAME.pt, NAME.pt2, NAME.onnx or NAME/VERSION/model.pt"};
    struct dirent **entries;
    int before = scan->finds;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0) return pass_unreadable(scan, folder, errno, level);
    bool has_config = level != LEVEL_VERSION && triton_has_config(folder);
    enum status status = has_config ? scan_versions(scan, folder, level) : ST_OK;
    bool is_done = scan->finds > before;
    for (int i = 0; i < count; i++) {
        if (status == ST_OK && !is_done)
            status = scan_entry(scan, folder, entries[i]->d_name, level);
        free(entries[i]);
    }
    free(entries);
    if (status != ST_OK || level != LEVEL_GIVEN || scan->finds > before) return status;
    if (scan->empty_paths == EMPTY_PATHS_FAIL) return add_model(scan, folder, &empty);
    remark(scan, "%s: %s", folder, empty.message);
    return ST_OK;
}

static enum status scan_path(struct scan *scan, const char *path) {
    struct stat about;
    if (stat(path, &about) != 0) return pass_unreadable(scan, path, errno, LEVEL_GIVEN);
    if (!S_ISDIR(about.st_mode)) return add_model(scan, path, NULL);
    char folder[PATH_MAX];
    char file[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", length_without_slashes(path), path);
    return triton_find_file(folder, file) ? add_model(scan, file, NULL)
                                          : scan_folder(scan, path, LEVEL_GIVEN);
}

enum status catalog_scan(const char *const *paths, int count, enum empty_path_policy empty_paths,
                         struct catalog *catalog, struct error *error) {
    struct scan scan = {catalog, empty_paths, .error = error};
    /* Only the pages that are used are ever touched. */
    *catalog = (struct catalog){malloc(CATALOG_MAX_MODELS * sizeof *catalog->sources)};
    if (!catalog->sources) return FAIL_MEMORY(error);
    if (!count) return add_source(&scan, (struct source){.name = BUILTIN_MODEL_NAME, "1"});
    for (int i = 0; i < count; i++) TRY(scan_path(&scan, paths[i]));
    bool failed =
        catalog->remarks.failed || catalog->unreadable.failed || catalog->passed_over.failed;
    return failed ? FAIL_MEMORY(error) : ST_OK;
}

void catalog_dispose(struct catalog *catalog) {
    for (int i = 0; i < catalog->count; i++) free(catalog->sources[i].path);
    free(catalog->sources);
    buffer_free(&catalog->remarks);
    buffer_free(&catalog->unreadable);
    buffer_free(&catalog->passed_over);
    *catalog = (struct catalog){0};
}

void catalog_rename(struct catalog *catalog, const char *name) {
    static const char several[] = "--model-name has no effect, since there are several models";
    if (!*name) return;
    for (int i = 1; i < catalog->count; i++) {
        if (source_is(&catalog->sources[i], catalog->sources[0].name, NULL)) continue;
        buffer_append(&catalog->remarks, several, sizeof several);
        return;
    }
    for (int i = 0; i < catalog->count; i++)
        snprintf(catalog->sources[i].name, MODEL_NAME_BYTES, "%s", name);
}

const struct source *catalog_find(const struct catalog *catalog, const struct source *like) {
    for (int i = 0; i < catalog->count; i++)
        if (source_is(&catalog->sources[i], like->name, like->version)) return &catalog->sources[i];
    return NULL;
}

bool catalog_is_blind_to(const struct catalog *catalog, const char *path) {
    const struct buffer *paths = &catalog->unreadable;
    for (size_t at = 0, length; path && at < paths->size; at += length + 1) {
        length = strlen(paths->data + at);
        if (strncmp(path, paths->data + at, length) == 0 && (!path[length] || path[length] == '/'))
            return true;
    }
    return false;
}

bool catalog_passes_over(const struct catalog *catalog, const char *path) {
    return path && has_text(&catalog->passed_over, path);
}

void catalog_report(struct catalog *catalog, struct buffer *earlier_remarks) {
    struct buffer remarks = buffer_take(&catalog->remarks);
    bool is_same =
        remarks.size == earlier_remarks->size &&
        (!remarks.size || memcmp(remarks.data, earlier_remarks->data, remarks.size) == 0);
    for (size_t at = 0; !is_same && !remarks.failed && at < remarks.size;
         at += strlen(remarks.data + at) + 1)
        if (!has_text(earlier_remarks, remarks.data + at)) log_warning("%s", remarks.data + at);
    buffer_free(earlier_remarks);
    *earlier_remarks = remarks;
}
