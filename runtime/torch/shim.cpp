// The table in runtime/engine.h: each entry catches everything and reports a status.
#include "runtime/torch/bfloat16.hpp"
#include "runtime/torch/faults.hpp"
#include "runtime/torch/memory.hpp"
#include "runtime/torch/model.hpp"
#include "runtime/torch/team.hpp"
#include "runtime/torch/watching.hpp"

#include <ATen/Parallel.h>
#include <torch/csrc/jit/passes/autocast.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/runtime/print_handler.h>
#include <torch/version.h>

#include <dlfcn.h>

#include <cstdio>
#include <filesystem>
#include <mutex>

static_assert(TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 210,
              "saccade needs libtorch 2.10 or later");

namespace saccade {
namespace {

template <typename Action> status guarded(status failure, error *error, const Action &action) {
    try {
        action();
        return ST_OK;
    } catch (const std::exception &fault) {
        return report_fault(fault, failure, error);
    } catch (...) {
        return FAIL(error, failure, "libtorch threw an unknown exception");
    }
}

// Standard error leads to the log, which no reader can stall. Standard output is for reports.
void print_to_log(const std::string &text) {
    std::fwrite(text.data(), 1, text.size(), stderr);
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
        torch::jit::setPrintHandler(print_to_log);
        if (precision == PRECISION_BFLOAT16) autocast_traced_convolutions();
        start_gpus(cuda, precision);
    });
}

// OpenMP's count, MKL's and the oneDNN cache that this clears are the thread's own. QNNPACK's
// shared pool is made by the first call and never again, and the process's count is only a default.
void set_team_size(int threads) {
    static std::mutex one_at_a_time;
    std::scoped_lock lock(one_at_a_time);
    // A thread's first parallel call would overwrite its count, so make that happen first.
    at::get_num_threads();
    at::set_num_threads(threads);
}

status attach_thread(device *device, int threads, error *error) {
    return guarded(ST_INTERNAL, error, [&] {
        set_team_size(threads);
        attach_device(*device);
    });
}

status load_operators(const char *path, error *error) {
    return guarded(ST_BAD_SETTING, error, [&] {
        open_libtorch();
        // With no slash in it, dlopen would search the system's folders and not this one.
        if (dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL)) return;
        throw std::runtime_error(
            c10::str("cannot load the --op-library (", dlerror(),
                     "); give one that was built for libtorch " TORCH_VERSION));
    });
}

status load(const model_file *file, const io_binding *binding, engine_model **model,
            engine_facts *facts, error *error) {
    GpuLock lock(GpuLock::shared);
    return guarded(ST_BAD_MODEL, error, [&] { *model = new engine_model(*file, binding, facts); });
}

void trim() {
    GpuLock lock(GpuLock::shared);
    error ignored;
    guarded(ST_INTERNAL, &ignored, trim_device);
}

void drop_graphs(engine_model *model) {
    model->drop_graphs();
}

void unload(engine_model *model) {
    if (model) drop_graphs(model);
    delete model;
    trim();
}

status tune(engine_model *model, const engine_call *call, const engine_tuning *tuning, int *swapped,
            error *error) {
    GpuLock lock(GpuLock::shared);
    return guarded(ST_BAD_MODEL, error, [&] { *swapped = model->tune(*call, *tuning); });
}

status capture(engine_model *model, const engine_call *call, error *error) {
    GpuLock lock(GpuLock::exclusive);
    return guarded(ST_BAD_MODEL, error, [&] { model->capture(*call); });
}

void drop_tuning(engine_model *model) {
    drop_graphs(model);
    model->drop_tuning();
}

status measure(engine_model *model, const engine_call *call, engine_cost *cost, error *error) {
    GpuLock lock(GpuLock::shared);
    return guarded(ST_MODEL_REJECTED_INPUT, error, [&] { *cost = model->measure(*call); });
}

status run(engine_model *model, const engine_call *call, engine_outputs *outputs, error *error) {
    return guarded(ST_MODEL_REJECTED_INPUT, error, [&] {
        if (call->may_capture) model->capture_if_recurring(*call);
        GpuLock lock(GpuLock::shared);
        std::vector<DeferredOutput> deferred;
        Deferral deferral(call->defers && !is_watched() ? &deferred : nullptr);
        *outputs = export_outputs(model->run(*call));
        outputs->storage->deferred = std::move(deferred);
    });
}

status complete(const engine_outputs *outputs, const void *data, const uint8_t *wanted,
                error *error) {
    return guarded(ST_INTERNAL, error, [&] {
        for (const DeferredOutput &output : outputs->storage->deferred)
            output.complete(data, wanted);
    });
}

bool is_reentrant(const engine_model *model) {
    return model->is_reentrant();
}

bool keeps_batch_axes(const engine_model *model) {
    return model->keeps_batch_axes();
}

void release(engine_outputs *outputs) {
    delete outputs->storage;
    *outputs = {};
}

status watch(const operator_watcher *watcher, error *error) {
    return guarded(ST_INTERNAL, error, [&] { watch_operators(watcher); });
}

status exercise(int64_t side, int64_t copied_bytes, error *error) {
    GpuLock lock(GpuLock::shared);
    return guarded(ST_INTERNAL, error, [&] { exercise_device(side, copied_bytes); });
}

} // namespace
} // namespace saccade

extern "C" __attribute__((visibility("default"))) const engine saccade_engine = {
    .version = TORCH_VERSION,
    .start = saccade::start,
    .attach_thread = saccade::attach_thread,
    .obey_yield = saccade::obey_yield,
    .load_operators = saccade::load_operators,
    .load = saccade::load,
    .unload = saccade::unload,
    .trim = saccade::trim,
    .tune = saccade::tune,
    .capture = saccade::capture,
    .drop_graphs = saccade::drop_graphs,
    .drop_tuning = saccade::drop_tuning,
    .measure = saccade::measure,
    .run = saccade::run,
    .complete = saccade::complete,
    .is_reentrant = saccade::is_reentrant,
    .keeps_batch_axes = saccade::keeps_batch_axes,
    .release = saccade::release,
    .watch = saccade::watch,
    .exercise = saccade::exercise,
};
