#include "runtime/os/fast_exit.h"

#include "runtime/log/log.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

enum { OMP_PAUSE_HARD = 2 };

/* LLVM's and Intel's runtimes keep a file in /dev/shm until they are shut down, which only a
 * thread that has called them may ask for. */
static void stop_openmp(const char *library) {
    void *runtime = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (!runtime) return;
    int (*join)(void) = dlsym(runtime, "omp_get_max_threads");
    int (*pause)(int) = dlsym(runtime, "omp_pause_resource_all");
    if (!join || !pause) return;
    join();
    pause(OMP_PAUSE_HARD);
}

static int exit_status;

/* The sanitizers make their last checks in exit and _exit, and know nothing of quick_exit. */
static void finish(void) {
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    _exit(exit_status);
}

/* Before any module's handler, so that it runs after them. */
__attribute__((constructor)) static void register_finish(void) {
    at_quick_exit(finish);
}

void fast_exit(int status) {
    exit_status = status;
    stop_openmp("libomp.so");
    stop_openmp("libiomp5.so");
    fflush(NULL);
    log_flush();
    quick_exit(status);
}

void exit_at_once(int status) {
    log_flush();
    _exit(status);
}

/* With the status that a shell gives a process that the signal has killed. */
static void leave_on_signal(int number) {
    _exit(128 + number);
}

void exit_on_signals_as_init(void) {
    if (getpid() != 1) return;
    signal(SIGTERM, leave_on_signal);
    signal(SIGINT, leave_on_signal);
}
