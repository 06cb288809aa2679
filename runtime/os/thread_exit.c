/* Lets an unloaded .pt2 package leave memory. Its library has a thread_local string, for its last
 * error, and glibc keeps a library mapped, weights and all, until every thread that used such a
 * variable has ended. Workers never end, and no call can withdraw a destructor, so a package's are
 * not registered. Only the daemon itself comes before the C++ runtime in a package's search for
 * this symbol, so the daemon exports it. Every other library's call is passed on as it is. */
#include "runtime/os/module.h"

#include <dlfcn.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the C++ ABI's and glibc's names */
int __cxa_thread_atexit_impl(void (*destroy)(void *), void *object, void *library);
MODULE_EXPORT int __cxa_thread_atexit(void (*destroy)(void *), void *object, void *library);

int __cxa_thread_atexit(void (*destroy)(void *), void *object, void *library) {
    Dl_info about;
    if (dladdr(library, &about) && about.dli_fname && strstr(about.dli_fname, "/data/aotinductor/"))
        return 0;
    return __cxa_thread_atexit_impl(destroy, object, library);
}
/* NOLINTEND(bugprone-reserved-identifier) */
