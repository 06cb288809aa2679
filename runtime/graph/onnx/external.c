/* Reads a tensor's data from another file, which must be within the model's folder. */
#include "runtime/graph/onnx/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *entry_of(const Onnx__TensorProto *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (strcmp(tensor->external_data[i]->key, key) == 0) return tensor->external_data[i]->value;
    return NULL;
}

/* Negative if it is no count. */
static int64_t count_of(const char *text, int64_t if_absent) {
    if (!text) return if_absent;
    size_t digits = strspn(text, "0123456789");
    return digits && digits <= 18 && !text[digits] ? strtoll(text, NULL, 10) : -1;
}

static bool goes_up(const char *location) {
    for (const char *at = location; (at = strstr(at, "..")); at++)
        if ((at == location || at[-1] == '/') && (at[2] == '/' || !at[2])) return true;
    return false;
}

/* Follows no link, so that one made since the path was resolved cannot lead out. */
static int open_beneath(const char *folder, char *path) {
    int descriptor = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char *name; descriptor >= 0 && (name = strsep(&path, "/"));) {
        int kind = path ? O_PATH | O_DIRECTORY : O_RDONLY | O_NONBLOCK | O_NOCTTY;
        int next = openat(descriptor, name, kind | O_NOFOLLOW | O_CLOEXEC), failure = errno;
        close(descriptor);
        descriptor = next;
        errno = failure;
    }
    return descriptor;
}

/* NULL, or why not. */
static const char *open_data(const char *model_path, const char *location, int *descriptor,
                             struct stat *facts) {
    const char *outside = "it is not within the model's folder";
    char path[2 * PATH_MAX], folder[PATH_MAX], target[PATH_MAX];
    if (!model_path) return "the model has no folder";
    if (location[0] == '/' || goes_up(location)) return outside;
    if (strlen(location) >= PATH_MAX) return strerror(ENAMETOOLONG);
    snprintf(path, sizeof path, "%s", model_path);
    if (!realpath(dirname(path), folder)) return strerror(errno);
    snprintf(path, sizeof path, "%s/%s", folder, location);
    if (!realpath(path, target)) return strerror(errno);
    size_t length = folder[1] ? strlen(folder) : 0;
    if (strncmp(target, folder, length) != 0 || target[length] != '/') return outside;
    if (stat(target, facts) != 0 || !S_ISREG(facts->st_mode)) return "it is not a regular file";
    *descriptor = open_beneath(folder, target + length + 1);
    return *descriptor < 0 ? strerror(errno) : NULL;
}

static void close_data(void *descriptor) {
    if (*(int *)descriptor >= 0) close(*(int *)descriptor);
    *(int *)descriptor = -1;
}

/* A mapping would be no faster, and would crash if the file were then cut short. */
static const char *read_data(struct onnx_file *file, Onnx__TensorProto *tensor,
                             const char *location, int64_t offset, size_t bytes) {
    const char *short_file = "it is cut off, or belongs to another model";
    int *descriptor = arena_copy(file->arena, &(int){-1}, 1, sizeof(int));
    arena_defer(file->arena, close_data, descriptor);
    struct stat facts = {0};
    const char *failure = open_data(file->path, location, descriptor, &facts);
    if (failure) return failure;
    if (offset + (int64_t)bytes > facts.st_size) return short_file;
    if (file->spare_bytes && file->external_bytes > file->spare_bytes)
        arena_fail_for_memory(file->arena);
    char *data = onnx_make_room(file, tensor, bytes);
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(*descriptor, data + done, bytes - done, offset + (off_t)done);
        if (got > 0)
            done += got;
        else if (!got || errno != EINTR)
            return got ? strerror(errno) : short_file;
    }
    close_data(descriptor);
    return NULL;
}

void onnx_read_external(struct onnx_file *file, Onnx__TensorProto *tensor, size_t bytes) {
    const char *location = entry_of(tensor, "location");
    int64_t offset = count_of(entry_of(tensor, "offset"), 0);
    if (!location || offset < 0 ||
        count_of(entry_of(tensor, "length"), (int64_t)bytes) != (int64_t)bytes)
        arena_refuse(file->arena, "its tensor \"%.200s\" has a wrong location, offset or length",
                     tensor->name);
    if (bytes > ONNX_MAX_EXTERNAL_BYTES - file->external_bytes)
        arena_refuse(file->arena, "it has more than %zu GB of external data",
                     ONNX_MAX_EXTERNAL_BYTES >> 30);
    file->external_bytes += bytes;
    const char *failure = read_data(file, tensor, location, offset, bytes);
    if (failure)
        arena_refuse(file->arena, "its external data, %.300s, cannot be read: %s", location,
                     failure);
}
