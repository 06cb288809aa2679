#include "server/request/held_files.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static size_t bytes_of(const struct held_file *file) {
    return sizeof *file + strlen(file->name) +
           (file->features ? features_bytes(file->features) : 0);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

struct held_file *held_files_add(struct held_files *all, const char *name) {
    size_t name_bytes = strlen(name) + 1;
    struct held_file *file = malloc(sizeof *file + name_bytes);
    if (!file) return NULL;
    *file = (struct held_file){memcpy(file + 1, name, name_bytes), 1};
    all->bytes += bytes_of(file);
    held_files_forget(all, name);
    if (tsearch(file, &all->tree, compare_names)) return file;
    held_file_release(all, file);
    return NULL;
}

struct held_file *held_files_find(const struct held_files *all, const char *name) {
    struct held_file **found =
        (struct held_file **)tfind((const void *)&name, &all->tree, compare_names);
    return found ? *found : NULL;
}

void held_files_forget(struct held_files *all, const char *name) {
    struct held_file *file = held_files_find(all, name);
    if (file) tdelete(file, &all->tree, compare_names);
    held_file_release(all, file);
}

void held_files_forget_all(struct held_files *all) {
    while (all->tree) held_files_forget(all, (*(struct held_file **)all->tree)->name);
}

void held_file_finish(struct held_files *all, struct held_file *file, struct features *features) {
    file->is_done = true;
    file->features = features;
    if (features) all->bytes += features_bytes(features);
}

struct held_file *held_file_hold(struct held_file *file) {
    if (file) file->holders++;
    return file;
}

void held_file_release(struct held_files *all, struct held_file *file) {
    if (!file || --file->holders) return;
    all->bytes -= bytes_of(file);
    features_release(file->features);
    free(file);
}
