#include "proto/http/path.h"

#include <string.h>

static bool walk(const char *pattern, const char *path, const char *name, struct slice *part) {
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++) return false;
            continue;
        }
        const char *after = strchr(pattern, '}') + 1;
        size_t segment = strcspn(path, "/"), ending = strcspn(after, "/");
        if (segment <= ending) return false;
        size_t length = segment - ending;
        if (name && strncmp(pattern, name, strlen(name)) == 0) *part = (struct slice){path, length};
        pattern = after;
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
