#include "runtime/os/cgroup.h"

#include "runtime/os/file.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { MAX_TABLE_BYTES = 16 << 20 };

static bool list_has(const char *list, const char *word) {
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at += length)
        if ((at == list || at[-1] == ',') && strchr(",:\n", at[length])) return true;
    return false;
}

/* Finds our group in /proc/self/cgroup, whose lines are ID:CONTROLLERS:PATH. Version 2, asked for
 * with "", lists no controllers. */
static bool find_group(const char *groups, const char *controller, char path[PATH_MAX]) {
    for (const char *line = groups; *line; line += strspn(line, "\n")) {
        char controllers[128] = "";
        if (*controller ? sscanf(line, "%*[0-9]:%127[^:]:%4095[^\n]", controllers, path) == 2 &&
                              list_has(controllers, controller)
                        : sscanf(line, "0::%4095[^\n]", path) == 1)
            return true;
        line += strcspn(line, "\n");
    }
    return false;
}

struct mount {
    char top[PATH_MAX]; /* the group that appears at the mount point; not "/" in some containers */
    char point[PATH_MAX];
    char type[16], options[256];
};

struct walk {
    const char *root;
    const char *groups; /* the text of /proc/self/cgroup */
    cgroup_fn *visit;
    void *context;
};

static void walk_hierarchy(const struct walk *walk, const struct mount *mount,
                           const char *controller) {
    const char *root = walk->root;
    char group[PATH_MAX];
    if (!find_group(walk->groups, controller, group)) return;
    size_t hidden = strcmp(mount->top, "/") == 0 ? 0 : strlen(mount->top);
    bool below = strncmp(group, mount->top, hidden) == 0 && strchr("/", group[hidden]) &&
                 strncmp(group, "/..", 3) != 0;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s", root, mount->point,
                 below ? group + hidden : "") >= PATH_MAX)
        return;
    char *ancestors = folder + strlen(root) + strlen(mount->point);
    for (;;) {
        walk->visit(walk->context, folder);
        char *last = strrchr(ancestors, '/');
        if (!last) return;
        *last = '\0';
    }
}

static void walk_mount(const struct walk *walk, const char *line) {
    struct mount mount;
    const char *tail = strstr(line, " - ");
    if (!tail || sscanf(line, "%*s %*s %*s %4095s %4095s", mount.top, mount.point) != 2 ||
        sscanf(tail, " - %15s %*s %255s", mount.type, mount.options) != 2)
        return;
    if (strcmp(mount.type, "cgroup2") == 0) walk_hierarchy(walk, &mount, "");
    if (strcmp(mount.type, "cgroup") != 0) return;
    if (list_has(mount.options, "cpu")) walk_hierarchy(walk, &mount, "cpu");
    if (list_has(mount.options, "memory")) walk_hierarchy(walk, &mount, "memory");
}

static bool read_table(const char *root, const char *name, struct buffer *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/self/%s", root, name);
    return file_read(path, MAX_TABLE_BYTES, text) == 0;
}

void cgroups_visit(const char *root, cgroup_fn *visit, void *context) {
    struct buffer groups = {0};
    struct buffer mounts = {0};
    if (read_table(root, "cgroup", &groups) && read_table(root, "mountinfo", &mounts)) {
        struct walk walk = {root, groups.data, visit, context};
        char *rest = mounts.data;
        for (char *line; (line = strsep(&rest, "\n"));) walk_mount(&walk, line);
    }
    buffer_free(&groups);
    buffer_free(&mounts);
}
