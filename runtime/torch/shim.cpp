// The table in runtime/engine.h: each entry catches everything and reports a status.
#include "runtime/torch/archive.hpp"
#include "runtime/torch/graph.hpp"
#include "runtime/torch/memory.hpp"
#include "runtime/torch/values.hpp"

#include <ATen/Parallel.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/version.h>

#include <mutex>

static_assert(TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 210,
              "saccade needs libtorch 2.10 or later");

struct engine_model {
    torch::jit::Module plain; // as the user's own Python would run it
    std::optional<torch::jit::Module> tuned;
    std::string manifest;
    at::ScalarType float_type = at::kFloat;
};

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
        if (text.find(memory_refused) != std::string_view::npos) return FAIL_MEMORY(error);
        return FAIL(error, failure, "%s", cause_of(text).c_str());
    } catch (...) {
        return FAIL(error, failure, "libtorch threw an unknown exception");
    }
}

status start(allocator *allocator, error *error) {
    return guarded(ST_INTERNAL, error, [&] {
        install_allocator(allocator);
        at::set_num_interop_threads(1);
        // The profiling executor recompiles for new shapes, and gains nothing on a CPU. The other
        // switch, setGraphExecutorOptimize(false), also stops freezing from inlining submodules.
        torch::jit::getProfilingMode() = false;
    });
}

status attach_thread(int threads, error *error) {
    return guarded(ST_INTERNAL, error, [&] {
        static std::mutex shared_pool;
        std::scoped_lock lock(shared_pool);
        // A thread's first parallel call would overwrite its count, so make that happen first.
        at::get_num_threads();
        at::set_num_threads(threads);
    });
}

void check_signature(const torch::jit::Module &module) {
    auto forward = module.find_method("forward");
    if (!forward) throw BadModel("it has no forward method");
    const auto &arguments = forward->function().getSchema().arguments();
    bool one_tensor =
        arguments.size() >= 2 && c10::TensorType::get()->isSubtypeOf(*arguments[1].type());
    for (size_t i = 2; i < arguments.size(); i++)
        one_tensor = one_tensor && arguments[i].default_value().has_value();
    if (!one_tensor)
        throw BadModel("its forward method must take one tensor; wrap it in a module that does");
}

status load(const void *bytes, size_t size, engine_model **loaded, engine_facts *facts,
            error *error) {
    return guarded(ST_BAD_MODEL, error, [&] {
        Archive archive = open_archive({static_cast<const char *>(bytes), size});
        auto model = std::make_unique<engine_model>();
        model->plain = torch::jit::load(archive.source, at::Device(at::kCPU));
        if (model->plain.hasattr("training")) model->plain.eval();
        check_signature(model->plain);
        inspect_first_layer(model->plain, *facts);
        if (facts->input_dtype == DT_FLOAT64) model->float_type = at::kDouble;
        model->manifest = std::move(archive.manifest);
        facts->manifest = model->manifest.c_str();
        facts->manifest_bytes = model->manifest.size();
        facts->hash = archive.hash;
        *loaded = model.release();
    });
}

void unload(engine_model *model) {
    delete model;
}

status tune(engine_model *model, tier tier, int *swapped, error *error) {
    return guarded(ST_BAD_MODEL, error, [&] {
        // Freezing copies a module, unless it is frozen already.
        torch::jit::Module frozen = torch::jit::freeze(
            model->plain.hasattr("training") ? model->plain : model->plain.clone());
        *swapped = swap_convolutions(frozen.get_method("forward").graph(), tier);
        if (*swapped > 0) model->tuned = frozen;
    });
}

void drop_tuning(engine_model *model) {
    model->tuned.reset();
}

status run(engine_model *model, const engine_call *call, engine_outputs *outputs, error *error) {
    return guarded(ST_MODEL_REJECTED_INPUT, error, [&] {
        c10::InferenceMode inference;
        torch::jit::Module &module = call->tuned && model->tuned ? *model->tuned : model->plain;
        auto storage = std::make_unique<engine_storage>();
        collect_outputs(module.forward({make_input(*call, model->float_type)}), call->channels_last,
                        *storage);
        outputs->tensors = storage->described.data();
        outputs->count = static_cast<int>(storage->described.size());
        outputs->storage = storage.release();
    });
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
    .drop_tuning = saccade::drop_tuning,
    .run = saccade::run,
    .release = saccade::release,
};
