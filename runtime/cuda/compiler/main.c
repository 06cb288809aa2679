/* The build's compiler for the kernels, over NVRTC, which PyTorch's wheels bring while nvcc is not
 * among them.
 *
 *     compile_kernels SOURCE OUTPUT [NVRTC's options...]
 *
 * It writes OUTPUT.cubin, OUTPUT.ptx, and OUTPUT.log with each kernel's registers and spills. */
#include <limits.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_OPTIONS = 32 };

static void fail(const char *what, const char *why) {
    fprintf(stderr, "compile_kernels: %s: %s\n", what, why);
    exit(1);
}

static void check(nvrtcResult result) {
    if (result != NVRTC_SUCCESS) fail("NVRTC", nvrtcGetErrorString(result));
}

struct product {
    const char *suffix;
    nvrtcResult (*measure)(nvrtcProgram program, size_t *bytes);
    nvrtcResult (*read)(nvrtcProgram program, char *data);
    size_t ending_bytes; /* a text's zero, which the file leaves out */
};

static const struct product machine_code = {"cubin", nvrtcGetCUBINSize, nvrtcGetCUBIN, 0};
static const struct product ptx = {"ptx", nvrtcGetPTXSize, nvrtcGetPTX, 1};
static const struct product messages = {"log", nvrtcGetProgramLogSize, nvrtcGetProgramLog, 1};

static void write_product(nvrtcProgram program, const struct product *product, FILE *file) {
    size_t bytes;
    check(product->measure(program, &bytes));
    char *data = malloc(bytes);
    if (!data) fail(product->suffix, "there is not enough memory");
    check(product->read(program, data));
    fwrite(data, 1, bytes - product->ending_bytes, file);
    free(data);
}

static void save_product(nvrtcProgram program, const struct product *product, const char *output) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.%s", output, product->suffix);
    FILE *file = fopen(path, "wb");
    if (!file) fail(path, "cannot create it");
    write_product(program, product, file);
    if (ferror(file) || fclose(file) != 0) fail(path, "cannot write it");
}

int main(int argc, char **argv) {
    if (argc < 3 || argc > MAX_OPTIONS) fail("usage", "SOURCE OUTPUT [NVRTC's options...]");
    const char *options[MAX_OPTIONS] = {"--std=c++17", "--ptxas-options=--verbose"};
    int count = 2;
    for (int i = 3; i < argc; i++) options[count++] = argv[i];
    int major, minor;
    check(nvrtcVersion(&major, &minor));
    /* Its cache would start the driver, and skip the report of registers. */
    if (major * 100 + minor >= 1209) options[count++] = "--no-cache";

    char text[PATH_MAX + 16];
    snprintf(text, sizeof text, "#include \"%s\"\n", argv[1]);
    nvrtcProgram program;
    check(nvrtcCreateProgram(&program, text, "kernels.cu", 0, NULL, NULL));
    nvrtcResult result = nvrtcCompileProgram(program, count, options);
    if (result != NVRTC_SUCCESS) write_product(program, &messages, stderr);
    check(result);
    save_product(program, &messages, argv[2]);
    save_product(program, &ptx, argv[2]);
    save_product(program, &machine_code, argv[2]);
    check(nvrtcDestroyProgram(&program));
    return 0;
}
