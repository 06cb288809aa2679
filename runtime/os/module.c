#include "runtime/os/module.h"

#include "proto/image/decode.h"
#include "runtime/log/mute.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { PATH_BYTES = PATH_MAX + NAME_MAX + 1 };

static const char *locate(const char *file, char path[PATH_BYTES]) {
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX);
    char *slash = length > 0 ? memrchr(path, '/', length) : NULL;
    snprintf(slash ? slash + 1 : path, NAME_MAX + 1, "%s", file);
    return path;
}

bool module_exists(const char *file) {
    char path[PATH_BYTES];
    return access(locate(file, path), F_OK) == 0;
}

enum status module_open(const char *file, const char *symbol, const void **table,
                        struct error *error) {
    char path[PATH_BYTES];
    void *module = dlopen(locate(file, path), RTLD_LAZY | RTLD_LOCAL);
    *table = module ? dlsym(module, symbol) : NULL;
    if (*table) return ST_OK;
    errno = 0;
    const char *cause = dlerror(); /* which sets errno to the loader's */
    return FAIL(error, errno == EMFILE ? ST_TOO_MANY_CONNECTIONS : ST_INTERNAL,
                "cannot load %s (%s); keep it beside saccade, and build or install again if a "
                "library has moved",
                file, cause);
}

/* An image is decoded only for a loaded model, so libtorch always comes first. */
__attribute__((constructor)) static void prepare_for_decoders(void) {
    decode_set_opener(module_open);
    mute_stderr_while(decode_is_in_module);
}
