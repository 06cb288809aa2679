#include "proto/http/path.h"

#include <string.h>

static bool walk(const char *pattern, const char *path, const char *name, struct slice *part) {
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++) return false;
            continue;
        }
        size_t length = strcspn(path, "/");
        if (!length) return false;
        if (name && strncmp(pattern, name, strlen(name)) == 0) *part = (struct slice){path, length};
        pattern += strcspn(pattern, "/");
        path += length;
    }
    return !*path;
}

bool path_matches(const char *pattern, const char *path) {
    return walk(pattern, path, NULL, NULL);
}

struct slice path_part(const char *pattern, const char *path, const char *name) {
    struct slice part = {0};
    return walk(pattern, path, name, &part) ? part : (struct slice){0};
}
