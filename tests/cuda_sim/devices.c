/* The simulated driver and its GPUs: settings, errors and the trace. */
#include "tests/cuda_sim/state.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_MISTAKE = 97 };

struct state sim = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
static _Thread_local int current_gpu = -1;
static _Thread_local cudaError_t last_error;
static _Thread_local bool came_before_serving;

int state_lock(void) {
    return pthread_mutex_lock(&sim.lock);
}

void state_unlock(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&sim.lock);
}

void sim_mistake(const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "simulated CUDA: %s\n", text);
    _exit(EXIT_MISTAKE);
}

__attribute__((destructor)) static void check_released(void) {
    if (sim.live_objects)
        sim_mistake("%d streams, events or pinned blocks were left at exit", sim.live_objects);
}

__attribute__((constructor)) static void check_at_quick_exit_too(void) {
    if (at_quick_exit(check_released)) abort();
}

long sim_setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

static const char *path_of(const char *name, char path[PATH_MAX]) {
    const char *folder = getenv("SIM_FOLDER");
    snprintf(path, PATH_MAX, "%s/%s", folder ? folder : "/dev/null", name);
    return path;
}

bool state_has_file(const char *name) {
    char path[PATH_MAX];
    return access(path_of(name, path), F_OK) == 0;
}

bool state_remove_file(const char *name) {
    char path[PATH_MAX];
    return unlink(path_of(name, path)) == 0;
}

bool sim_is_serving(void) {
    return state_has_file("ready");
}

bool state_thread_is(const char *name) {
    char own[16];
    return pthread_getname_np(pthread_self(), own, sizeof own) == 0 && strcmp(own, name) == 0;
}

bool sim_thread_serves(void) {
    return came_before_serving && state_thread_is("saccade-gpu") && sim_is_serving();
}

uint64_t state_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void state_trace(int gpu, const char *kind, uint64_t start_ns, size_t bytes) {
    char path[PATH_MAX];
    int file = open(path_of("trace", path), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return;
    dprintf(file, "%d %s %llu %llu %zu %d\n", gpu, kind, (unsigned long long)start_ns,
            (unsigned long long)state_now_ns(), bytes, sim_is_serving());
    close(file);
}

void sim_note(const char *kind) {
    LOCKED;
    state_trace(sim_current_gpu(), kind, state_now_ns(), 0);
}

int sim_current_gpu(void) {
    if (current_gpu < 0) sim_mistake("a thread used CUDA before cudaSetDevice");
    return current_gpu;
}

cudaError_t sim_failure(void) {
    LOCKED;
    cudaError_t sticky = sim.failures[sim_current_gpu()];
    if (!sticky && last_error) sim_mistake("error %d was left for libtorch to find", last_error);
    return sticky;
}

void sim_break(cudaError_t code) {
    LOCKED;
    sim.failures[sim_current_gpu()] = code;
    pthread_cond_broadcast(&sim.changed);
}

cudaError_t state_report(cudaError_t code) {
    if (code != cudaSuccess) last_error = code;
    return code;
}

static int read_gpus(int capabilities[SIM_MAX_GPUS]) {
    char *text = getenv("SIM_GPUS");
    int count = 0;
    capabilities[0] = 90;
    for (; text && *text && count < SIM_MAX_GPUS; text += *text == ',')
        capabilities[count++] = (int)strtol(text, &text, 10);
    return text ? count : 1;
}

static int capability_of(int gpu) {
    int capabilities[SIM_MAX_GPUS];
    if (gpu < 0 || gpu >= read_gpus(capabilities)) sim_mistake("there is no GPU %d", gpu);
    return capabilities[gpu];
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = (int)sim_setting("SIM_DRIVER", CUDART_VERSION);
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    int capabilities[SIM_MAX_GPUS];
    if (sim_setting("SIM_DRIVER", CUDART_VERSION) < CUDART_VERSION)
        return state_report(cudaErrorInsufficientDriver);
    *count = read_gpus(capabilities);
    return state_report(*count ? cudaSuccess : cudaErrorNoDevice);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int gpu) {
    int capability = abs(capability_of(gpu));
    *value = attribute == cudaDevAttrComputeCapabilityMajor ? capability / 10 : capability % 10;
    if (attribute == cudaDevAttrMultiProcessorCount) *value = 132;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int gpu) {
    snprintf(properties->name, sizeof properties->name, "Simulated sm_%d", capability_of(gpu));
    properties->totalGlobalMem = (size_t)sim_setting("SIM_MEMORY_MB", 8192) << 20;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
    if (capability_of(gpu) < 0) return state_report(cudaErrorDevicesUnavailable);
    bool first = current_gpu != gpu;
    current_gpu = gpu;
    if (first) came_before_serving = !sim_is_serving();
    if (first) sim_note("enter");
    return cudaSuccess;
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
    LOCKED;
    sim.waits_sleep[sim_current_gpu()] = flags & cudaDeviceScheduleBlockingSync;
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t code = last_error;
    last_error = cudaSuccess;
    return code;
}

const char *cudaGetErrorString(cudaError_t code) {
    switch (code) {
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorDevicesUnavailable: return "the device is busy or unavailable";
    case cudaErrorIllegalAddress: return "illegal memory access";
    case cudaErrorAssert: return "device-side assert triggered";
    default: return "another error";
    }
}
