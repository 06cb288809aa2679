#include "runtime/torch/gpu/tuning.hpp"

#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/gpu/index_guard.hpp"
#include "runtime/torch/gpu/libtorch_layers.hpp"
#include "runtime/torch/gpu/methods.hpp"

#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>

#include <iomanip>

namespace saccade {
namespace {

// Each layer was timed alone. This catches what converting between the two kinds has cost. Where
// requests have sizes of their own, cuDNN's planning weighs against it too.
constexpr double slowdown_allowed = 1.05, slowdown_allowed_at_any_size = 1.25;

void finish_graph(const std::shared_ptr<torch::jit::Graph> &graph) {
    if (gpu_precision() != PRECISION_FLOAT32) optimise_libtorch_layers(*graph);
    torch::jit::EliminateDeadCode(graph);
}

TunedModule without_kernels(const Tunable &model) {
    TunedModule tuned = {freeze_copy(model.plain)};
    auto graph = tuned.module.get_method("forward").graph();
    if (gpu_precision() != PRECISION_FLOAT32) loosen_views(graph);
    finish_graph(graph);
    return tuned;
}

// A kernel that is wrong for one layer is trusted with none, so the work then begins again.
TunedModule with_kernels(const Tunable &model, const engine_tuning &tuning, unsigned methods) {
    TunedModule tuned = {freeze_copy(model.plain)};
    auto graph = tuned.module.get_method("forward").graph();
    GpuMethodChooser chooser(*graph, model.stack(tuned.module, 1), tuning, methods);
    loosen_views(graph);
    tuned.swapped = swap_layers(*graph, std::bind_front(&GpuMethodChooser::pack, &chooser));
    if (unsigned wrong = chooser.note_wrong_methods())
        return with_kernels(model, tuning, methods & ~wrong);
    chooser.note_slower_methods();
    finish_graph(graph);
    return tuned;
}

// 0 if it cannot be run.
double time_of(const Tunable &model, const TunedModule &tuned, int items) {
    c10::InferenceMode inference;
    torch::jit::Stack stack = model.stack(tuned.module, items);
    if (stack.empty()) return 0;
    IndexWatch without_waiting;
    enter_device(true);
    auto restore = c10::make_scope_exit([] { enter_device(false); });
    try {
        return best_gpu_ms([&] { tuned.module.get_method("forward").function()(stack); });
    } catch (const std::exception &) {
        return 0;
    }
}

} // namespace

TunedModule tune_for_gpu(const Tunable &model, const engine_tuning &tuning) {
    if (!tuning.gpu_methods) return without_kernels(model);
    TunedModule ours = with_kernels(model, tuning, tuning.gpu_methods);
    if (!ours.swapped || !tuning.is_timed) return ours;
    TunedModule theirs = without_kernels(model);
    int items = tuning.timed_items;
    double their_ms = time_of(model, theirs, items);
    if (their_ms == 0) their_ms = time_of(model, theirs, items = 1); // It may take no batch.
    double our_ms = time_of(model, ours, items);
    double allowed = tuning.free_pixels > 0 ? slowdown_allowed_at_any_size : slowdown_allowed;
    if (their_ms == 0 || our_ms <= their_ms * allowed) return ours;
    note(tuning, "kernels are off on ", attached_gpu().name, ", because with them a batch takes ",
         std::setprecision(3), our_ms, " ms against ", their_ms, " ms");
    return theirs;
}

} // namespace saccade
