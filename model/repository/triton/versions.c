#include "model/repository/triton/versions.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool try_file(const char *folder, const char *name, char file[PATH_MAX]) {
    return snprintf(file, PATH_MAX, "%s/%s", folder, name) < PATH_MAX && access(file, F_OK) == 0;
}

/* False if it is not there. config may be NULL. */
static bool choose_file(const char *folder, const struct triton_config *config,
                        char file[PATH_MAX]) {
    if (config && *config->model_file) return try_file(folder, config->model_file, file);
    const char *usual = config && config->is_compiled ? "model.pt2"
                        : config && config->is_onnx   ? "model.onnx"
                                                      : "model.pt";
    const char *names[] = {usual,        "model.pt", "model.pt2", "model.torchscript",
                           "model.onnx", usual};
    for (int i = 0; i < LENGTH(names); i++)
        if (try_file(folder, names[i], file)) return true;
    return false;
}

struct listing {
    const char *folder;
    struct triton_config *config;
    struct dirent **entries;
    int count;
};

/* False if that entry is no folder. */
static bool inspect(const struct listing *listing, int index, char file[PATH_MAX], bool *has_file) {
    char folder[PATH_MAX];
    struct stat about;
    *has_file = false;
    if (!try_file(listing->folder, listing->entries[index]->d_name, folder) ||
        stat(folder, &about) != 0 || !S_ISDIR(about.st_mode))
        return false;
    *has_file = choose_file(folder, listing->config, file);
    return true;
}

static enum status visit_all(const struct listing *listing, version_fn *visit, void *context) {
    char file[PATH_MAX];
    bool has_file;
    int files = 0;
    for (int i = 0; i < listing->count; i++)
        files += inspect(listing, i, file, &has_file) && has_file;
    for (int i = 0, higher = files; i < listing->count; i++) {
        if (!inspect(listing, i, file, &has_file)) continue;
        higher -= has_file;
        enum version_fate fate = VERSION_SERVED;
        if (listing->config && files && !has_file)
            fate = VERSION_EMPTY;
        else if (listing->config && files &&
                 !triton_serves_version(listing->config, listing->entries[i]->d_name, higher))
            fate = VERSION_PASSED_OVER;
        TRY(visit(context, file, fate));
    }
    return ST_OK;
}

static int is_version(const struct dirent *entry) {
    return is_version_name(entry->d_name);
}

enum status triton_list_versions(const char *folder, version_fn *visit, void *context) {
    struct listing listing = {folder};
    struct error unused;
    listing.count = scandir(folder, &listing.entries, is_version, versionsort);
    if (listing.count < 0) return ST_OK;
    triton_read_config(folder, &listing.config, &unused);
    enum status status = visit_all(&listing, visit, context);
    triton_config_free(listing.config);
    for (int i = 0; i < listing.count; i++) free(listing.entries[i]);
    free(listing.entries);
    return status;
}

bool triton_find_file(const char *version_folder, char file[PATH_MAX]) {
    struct version_place place;
    struct triton_config *config;
    struct error unused;
    choose_file(version_folder, NULL, file);
    if (!triton_locate(file, &place) || !triton_has_config(place.folder)) return false;
    triton_read_config(place.folder, &config, &unused);
    choose_file(version_folder, config, file);
    triton_config_free(config);
    return true;
}
