#include "runtime/torch/gpu/tuning.hpp"

#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/gpu/index_guard.hpp"
#include "runtime/torch/gpu/libtorch_layers.hpp"
#include "runtime/torch/gpu/methods.hpp"

#include <c10/util/ScopeExit.h>

#include <iomanip>

namespace saccade {
namespace {

// Each layer was timed alone. This catches what converting between the two kinds has cost. Where
// requests have sizes of their own, cuDNN's planning weighs against it too.
constexpr double slowdown_allowed = 1.05, slowdown_allowed_at_any_size = 1.25;

Tuned finish(Optimiser &optimiser) {
    optimiser_run(&optimiser);
    if (gpu_precision() != PRECISION_FLOAT32) optimise_libtorch_layers(optimiser);
    return optimiser.finish();
}

Tuned without_kernels(const Tunable &model, const engine_tuning &tuning) {
    Optimiser optimiser(model, tuning);
    return finish(optimiser);
}

// A kernel that is wrong for one layer is trusted with none, so the work then begins again.
Tuned with_kernels(const Tunable &model, const engine_tuning &tuning) {
    for (unsigned methods = tuning.gpu_methods;;) {
        Optimiser optimiser(model, tuning);
        GpuMethodChooser chooser(tuning, methods);
        layer_device device = chooser.device();
        optimiser.layers = &device;
        Tuned tuned = finish(optimiser);
        if (unsigned wrong = chooser.note_wrong_methods()) {
            methods &= ~wrong;
            continue;
        }
        chooser.note_slower_methods();
        return tuned;
    }
}

// 0 if it cannot be run.
double time_of(const Tunable &model, const Tuned &tuned, int items) {
    torch::jit::Stack stack = model.stack(items);
    IndexWatch without_waiting;
    enter_device(true);
    auto restore = c10::make_scope_exit([] { enter_device(false); });
    try {
        return best_gpu_ms([&] { tuned.interpreter->run(stack); });
    } catch (const std::exception &) {
        return 0;
    }
}

} // namespace

Tuned tune_for_gpu(const Tunable &model, const engine_tuning &tuning) {
    if (!tuning.gpu_methods) return without_kernels(model, tuning);
    Tuned ours = with_kernels(model, tuning);
    if (!ours.swapped || !tuning.is_timed) return ours;
    Tuned theirs = without_kernels(model, tuning);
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
