#include "runtime/torch/graph/tuning.hpp"

#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/gpu/libtorch_layers.hpp"
#include "runtime/torch/gpu/tuning.hpp"
#include "runtime/torch/layout.hpp"
#include "runtime/torch/team.hpp"

#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>

namespace saccade {
namespace {

constexpr int64_t camera_pixels = int64_t{640} * 480;

const float *floats_of(const ::value *constant, ::arena *arena) {
    at::Tensor tensor = constant_of(constant).toTensor().to(at::kCPU, at::kFloat).contiguous();
    return keep(*arena, tensor)->const_data_ptr<float>();
}

constexpr graph_engine libtorch_engine = {bind_node, evaluate_node, floats_of};

bool holds_a_map(const Member &member) {
    if (member.value.isTensor()) return member.value.toTensor().dim() == 4;
    auto members = members_of(member);
    return members && std::ranges::any_of(*members, holds_a_map);
}

// A model that returns maps, at whatever size it is sent, is mostly sent photographs.
double zoom_for(const c10::IValue &returned, const engine_tuning &tuning) {
    if (tuning.free_pixels <= 0 || !holds_a_map({"", returned})) return 1;
    int64_t pixels =
        tuning.timed_pixels ? std::min(tuning.timed_pixels, camera_pixels) : camera_pixels;
    return std::max(
        1.0, std::sqrt(static_cast<double>(pixels) / static_cast<double>(tuning.free_pixels)));
}

void *allocate_packed(::arena *arena, size_t bytes) {
    return keep(*arena, empty_bytes(bytes))->mutable_data_ptr();
}

void run_in_libtorch(const ::layer *layer, const float *input, int height, int width) {
    ::view view = {SCALAR_FLOAT32, 4, {1, layer->shape.in_channels, height, width}};
    view_set_channels_last(&view);
    view.data = const_cast<float *>(input);
    LibtorchLayer(*layer, LibtorchLayer::exact)(tensor_of(view, at::kCPU), {});
}

} // namespace

Optimiser::Optimiser(std::shared_ptr<OwnedGraph> own)
    : ::optimiser{.graph = own.get(),
                  .engine = &libtorch_engine,
                  .zoom = 1,
                  .scratch = {throw_failure, SIZE_MAX}},
      owned_(std::move(own)) {
}

Optimiser::Optimiser(const Tunable &model, const engine_tuning &asked)
    : Optimiser(std::make_shared<OwnedGraph>()) {
    tuning = &asked;
    gpu = attached_device().is_cuda() ? attached_gpu().kernels : nullptr;
    max_rounds_ = model.max_rounds;
    model.make_graph(graph);
    Interpreter example(owned_, {max_rounds_});
    asked.reserve_cpu(asked.context);
    auto release = c10::make_scope_exit([&] { asked.release_cpu(asked.context); });
    zoom = zoom_for(example.run_example(model.stack(1)), asked);
}

Optimiser::~Optimiser() {
    arena_free(&scratch);
}

Tuned Optimiser::finish() const {
    Interpreter::Options options = {max_rounds_, attached_device().is_cpu()};
    return {std::make_unique<Interpreter>(owned_, options), swapped};
}

Tuned tune_graph(const Tunable &model, const engine_tuning &tuning) {
    c10::InferenceMode inference;
    if (attached_device().is_cuda()) return tune_for_gpu(model, tuning);
    Optimiser optimiser(model, tuning);
    cpu_layers cpu = {own_team(), allocate_packed, run_in_libtorch};
    layer_device device = cpu_layer_device(&cpu);
    optimiser.layers = &device;
    optimiser_run(&optimiser);
    return optimiser.swapped ? optimiser.finish() : Tuned();
}

} // namespace saccade
