/* The shim is opened at run time, not linked, for three reasons: OpenMP reads its settings when it
 * is loaded, before main could set them; libtorch exports a libuv of its own, which must not
 * capture our calls; and libtorch's folder must not supply our other libraries. */
#include "runtime/engine.h"

#include "runtime/os/module.h"

#include <stdlib.h>

/* Idle OpenMP threads spin, by default for up to 200 ms, and so take cores from decoding. About a
 * millisecond still spans the gap between two layers. An operator's own choice wins. */
static void shorten_spinning(void) {
    if (getenv("OMP_WAIT_POLICY")) return;
    setenv("KMP_BLOCKTIME", "1", 0);
    setenv("GOMP_SPINCOUNT", "20000", 0);
}

/* oneDNN generates code for each layer at each size. Its own cache is the process's, and holds some
 * ten sizes of a ResNet. Each thread has more in front of it, which keep evicted code alive, and a
 * miss in which costs little. An operator's own choice wins. */
static void bound_code_caches(void) {
    if (!getenv("DNNL_PRIMITIVE_CACHE_CAPACITY"))
        setenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "1024", 0);
    setenv("LRU_CACHE_CAPACITY", "128", 0);
}

enum status engine_open(struct allocator *allocator, bool with_cuda, enum precision precision,
                        const struct engine **engine, struct error *error) {
    const void *cuda = NULL;
    const void *shim;
    shorten_spinning();
    bound_code_caches();
    /* First, because libtorch asks only once whether it has CUDA. */
    if (with_cuda) TRY(module_open("libsaccade_torch_cuda.so", "saccade_torch_cuda", &cuda, error));
    TRY(module_open(TORCH_MODULE, "saccade_engine", &shim, error));
    *engine = shim;
    return (*engine)->start(allocator, cuda, precision, error);
}

const char *precision_name(enum precision precision) {
    static const char *const names[] = {PRECISION_NAMES};
    return names[precision];
}

const struct format_names *format_names(enum model_format format) {
    static const struct format_names names[] = {
        [FORMAT_TORCHSCRIPT] = {"TorchScript", "torchscript", "pytorch_torchscript"},
        [FORMAT_AOTINDUCTOR] = {"AOTInductor", "aotinductor", "torch_aoti"},
        [FORMAT_EXPORT] = {"torch.export", "export", "pytorch_export"},
        [FORMAT_ONNX] = {"ONNX", "onnx", "onnx_onnxv1"},
    };
    return &names[format];
}
