// The table in runtime/engine.h: each entry catches everything and reports a status.
#include "runtime/torch/memory.hpp"
#include "runtime/torch/model.hpp"

#include <ATen/Parallel.h>
#include <torch/csrc/jit/passes/autocast.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/version.h>

#include <algorithm>
#include <mutex>

static_assert(TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 210,
              "saccade needs libtorch 2.10 or later");

namespace saccade {
namespace {

// The interpreter puts tracebacks, with the author's paths, before the cause. Keep only the cause.
std::string cause_of(std::string_view message) {
    if (message.find("TorchScript interpreter") != std::string_view::npos) {
        size_t cause = std::min(message.find("\nRuntimeError: "), message.find("\nbuiltins."));
        if (cause != std::string_view::npos) message.remove_prefix(message.find(": ", cause) + 2);
    }
    message.remove_prefix(std::min(message.find_first_not_of("\n "), message.size()));
    message = message.substr(0, std::min<size_t>(message.find('\n'), 400));
    return std::string(message.substr(0, message.find_last_not_of(". ") + 1));
}

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(
        phrases, [&](std::string_view phrase) { return text.find(phrase) != text.npos; });
}

// The interpreter wraps every exception in one type, so only the text tells them apart.
bool says_gpu_is_full(std::string_view cause) {
    return mentions(cause, {"CUDA out of memory", "CUDA error: out of memory", "_ALLOC_FAILED",
                            "DEVICE_ALLOCATION_FAILED"});
}

template <typename Action> status guarded(status failure, error *error, const Action &action) {
    try {
        action();
        return ST_OK;
    } catch (const BadModel &fault) {
        return FAIL(error, ST_BAD_MODEL, "%s", fault.what());
    } catch (const std::bad_alloc &) {
        return FAIL_MEMORY(error);
    } catch (const std::exception &fault) {
        const auto *torch_fault = dynamic_cast<const c10::Error *>(&fault);
        std::string_view text = torch_fault ? torch_fault->what_without_backtrace() : fault.what();
        if (mentions(text, {memory_refused})) return FAIL_MEMORY(error);
        std::string cause = cause_of(text);
        if (says_gpu_is_full(cause)) return FAIL_DEVICE_FULL(error);
        if (mentions(cause, {"unable to find an engine"}))
            return FAIL(
                error, ST_DEVICE_FULL,
                "cuDNN has no algorithm that fits the GPU's free memory and supports --precision");
        return FAIL(error, failure, "%s", cause.c_str());
    } catch (...) {
        return FAIL(error, failure, "libtorch threw an unknown exception");
    }
}

status start(allocator *allocator, const cuda_binding *cuda, precision precision, error *error) {
    return guarded(ST_INTERNAL, error, [&] {
        install_allocator(allocator);
        at::set_num_interop_threads(1);
        // The profiling executor recompiles for new shapes, and gains nothing on a CPU. The other
        // switch, setGraphExecutorOptimize(false), also stops freezing from inlining submodules.
        torch::jit::getProfilingMode() = false;
        // The dispatcher casts as it does in eager PyTorch; TorchScript's own pass refuses graphs.
        torch::jit::setAutocastMode(false);
        start_gpus(cuda, precision);
    });
}

status attach_thread(device *device, int threads, error *error) {
    return guarded(ST_INTERNAL, error, [&] {
        static std::mutex shared_pool;
        std::scoped_lock lock(shared_pool);
        // A thread's first parallel call would overwrite its count, so make that happen first.
        at::get_num_threads();
        at::set_num_threads(threads);
        attach_device(*device);
    });
}

status load(const void *bytes, size_t size, engine_model **model, engine_facts *facts,
            error *error) {
    return guarded(ST_BAD_MODEL, error, [&] {
        *model = new engine_model({static_cast<const char *>(bytes), size}, facts);
    });
}

void unload(engine_model *model) {
    error ignored;
    delete model;
    guarded(ST_INTERNAL, &ignored, trim_device);
}

status tune(engine_model *model, tier tier, int *swapped, error *error) {
    return guarded(ST_BAD_MODEL, error, [&] { *swapped = model->tune(tier); });
}

status capture(engine_model *model, const engine_call *call, error *error) {
    return guarded(ST_BAD_MODEL, error, [&] { model->capture(*call); });
}

void drop_tuning(engine_model *model) {
    model->drop_tuning();
}

status run(engine_model *model, const engine_call *call, engine_outputs *outputs, error *error) {
    return guarded(ST_MODEL_REJECTED_INPUT, error,
                   [&] { *outputs = export_outputs(model->run(*call)); });
}

void release(engine_outputs *outputs) {
    delete outputs->storage;
    *outputs = {};
}

} // namespace
} // namespace saccade

extern "C" __attribute__((visibility("default"))) const engine saccade_engine = {
    .version = TORCH_VERSION,
    .start = saccade::start,
    .attach_thread = saccade::attach_thread,
    .load = saccade::load,
    .unload = saccade::unload,
    .tune = saccade::tune,
    .capture = saccade::capture,
    .drop_tuning = saccade::drop_tuning,
    .run = saccade::run,
    .release = saccade::release,
};
