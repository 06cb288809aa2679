#include "runtime/os/unpacked.h"

#include "runtime/os/module.h"

#include <dlfcn.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { OPEN_FOLDERS = 4 };

static _Thread_local char folder[PATH_MAX];

/* The daemon exports this in place of the C library's, to learn the name. */
MODULE_EXPORT char *mkdtemp(char *template) {
    char *(*make)(char *) = dlsym(RTLD_NEXT, "mkdtemp");
    char *made = make(template);
    if (made && !*folder) snprintf(folder, sizeof folder, "%s", made);
    return made;
}

void unpacked_forget(void) {
    *folder = '\0';
}

static int remove_one(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

void unpacked_remove(void) {
    if (*folder) nftw(folder, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    unpacked_forget();
}
