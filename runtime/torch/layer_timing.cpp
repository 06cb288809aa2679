#include "runtime/torch/layer_timing.hpp"

#include "runtime/torch/layout.hpp"

#include <c10/core/InferenceMode.h>
#include <c10/util/accumulate.h>
#include <torch/csrc/jit/runtime/graph_executor.h>

namespace saccade {
namespace {

constexpr Size unseen_size = {56, 56}; // of a layer inside a branch or a loop
constexpr int64_t camera_pixels = int64_t{640} * 480;

bool holds_a_map(const Member &member) {
    if (member.value.isTensor()) return member.value.toTensor().dim() == 4;
    auto members = members_of(member);
    return members && std::ranges::any_of(*members, holds_a_map);
}

} // namespace

LayerSizes::LayerSizes(torch::jit::Graph &graph, torch::jit::Stack example,
                       const engine_tuning &tuning) {
    std::vector<const torch::jit::Node *> layers;
    for (const torch::jit::Node *node : graph.nodes())
        if (may_start_layer(node)) layers.push_back(node);
    if (example.empty() || layers.empty()) return;
    auto copy = graph.copy();
    for (torch::jit::Node *node : copy->nodes()) {
        if (!may_start_layer(node)) continue;
        torch::jit::WithInsertPoint before(node);
        copy->registerOutput(copy->insert(c10::aten::size, {node->input(0)}));
    }
    {
        c10::InferenceMode inference;
        CpuReservation reservation(tuning);
        torch::jit::GraphExecutor(copy, "sizes").run(example);
    }
    int64_t pixels =
        tuning.timed_pixels ? std::min(tuning.timed_pixels, camera_pixels) : camera_pixels;
    // A model that returns maps, at whatever size it is sent, is mostly sent photographs.
    if (tuning.free_pixels > 0 && holds_a_map({"", example[0]}))
        zoom = std::max(
            1.0, std::sqrt(static_cast<double>(pixels) / static_cast<double>(tuning.free_pixels)));
    auto zoomed = [&](int64_t side) {
        return side == 1 ? 1 : static_cast<int>(static_cast<double>(side) * zoom);
    };
    for (size_t i = 0; i < layers.size(); i++) {
        std::vector<int64_t> sizes = example[1 + i].toIntVector();
        if (layers[i]->kind() == c10::aten::linear)
            sizes_[layers[i]] = {zoomed(c10::multiply_integers(sizes.begin(), sizes.end() - 1)), 1};
        else
            sizes_[layers[i]] = {zoomed(sizes.end()[-2]), zoomed(sizes.back())};
    }
}

bool LayerSizes::has_seen(const Layer &layer) const {
    return sizes_.contains(layer.nodes.front());
}

Size LayerSizes::of(const Layer &layer) const {
    return has_seen(layer) ? sizes_.at(layer.nodes.front()) : unseen_size;
}

} // namespace saccade
