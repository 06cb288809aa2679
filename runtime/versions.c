#include "runtime/versions.h"

#include "runtime/engine.h"
#include "runtime/os/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A module's symbols include those of the libraries that it loads. */
static void print_origin(const void *symbol, FILE *out) {
    Dl_info library;
    char path[PATH_MAX];
    if (dladdr(symbol, &library) && realpath(library.dli_fname, path))
        fprintf(out, " from %s", path);
}

static enum status print_libtorch(FILE *out, struct error *error) {
    const void *table;
    const void *symbol;
    TRY(module_open(TORCH_MODULE, "saccade_engine", &table, error));
    TRY(module_open(TORCH_MODULE, "aoti_torch_abi_version", &symbol, error));
    const struct engine *engine = table;
    uint64_t (*abi_version)(void) = symbol;
    uint64_t packed = abi_version();
    char loaded[16];
    snprintf(loaded, sizeof loaded, "%d.%d.%d", (uint8_t)(packed >> 56), (uint8_t)(packed >> 48),
             (uint8_t)(packed >> 40));
    fprintf(out, "libtorch %s", loaded);
    print_origin(symbol, out);
    if (strcmp(loaded, engine->version) != 0)
        fprintf(out, ", but saccade was built for %s: build it again", engine->version);
    fputc('\n', out);
    return ST_OK;
}

static enum status ask_cuda(const char *function, const void **symbol, int *version,
                            struct error *error) {
    TRY(module_open(CUDA_MODULE, function, symbol, error));
    int (*get_version)(int *) = *symbol;
    *version = 0;
    get_version(version);
    return ST_OK;
}

static enum status print_cuda(FILE *out, struct error *error) {
    if (!module_exists(CUDA_MODULE)) {
        fputs("CUDA none\n", out);
        return ST_OK;
    }
    const void *symbol;
    int runtime;
    int driver;
    TRY(ask_cuda("cudaDriverGetVersion", &symbol, &driver, error));
    TRY(ask_cuda("cudaRuntimeGetVersion", &symbol, &runtime, error));
    fprintf(out, "CUDA %d.%d", runtime / 1000, runtime % 1000 / 10);
    print_origin(symbol, out);
    if (driver)
        fprintf(out, "; the driver supports %d.%d\n", driver / 1000, driver % 1000 / 10);
    else
        fputs("; there is no driver\n", out);
    return ST_OK;
}

static void print_kernels(FILE *out) {
    fputs("kernels " BUILT_TIERS "; usable here:", out);
    for (enum tier tier = TIER_PORTABLE; tier < TIER_COUNT; tier++)
        if (tier_available(tier)) fprintf(out, " %s", tier_name(tier));
    fputc('\n', out);
}

enum status versions_print(FILE *out, struct error *error) {
    enum status status = print_libtorch(out, error);
    if (status == ST_OK) status = print_cuda(out, error);
    print_kernels(out);
    return status;
}
