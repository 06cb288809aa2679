/* The shim is opened at run time, not linked, for three reasons: OpenMP reads its settings when it
 * is loaded, before main could set them; libtorch exports a libuv of its own, which must not
 * capture our calls; and libtorch's folder must not supply our other libraries. */
#include "runtime/engine.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SHIM_NAME "libsaccade_torch.so"

/* Idle OpenMP threads spin, by default for up to 200 ms, and so take cores from decoding. About a
 * millisecond still spans the gap between two layers. An operator's own choice wins. */
static void shorten_spinning(void) {
    if (getenv("OMP_WAIT_POLICY")) return;
    setenv("KMP_BLOCKTIME", "1", 0);
    setenv("GOMP_SPINCOUNT", "20000", 0);
}

enum status engine_open(const struct engine **engine, struct error *error) {
    char path[PATH_MAX + sizeof SHIM_NAME] = "";
    char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
    memcpy(slash ? slash + 1 : path, SHIM_NAME, sizeof SHIM_NAME);

    shorten_spinning();
    void *shim = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    *engine = shim ? dlsym(shim, "saccade_engine") : NULL;
    if (*engine) return ST_OK;
    return FAIL(error, ST_INTERNAL,
                "cannot load libtorch (%s); keep " SHIM_NAME
                " beside saccade, and run make again if libtorch has moved",
                dlerror());
}
