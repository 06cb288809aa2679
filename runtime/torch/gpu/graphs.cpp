#include "runtime/torch/gpu/graphs.hpp"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <span>

namespace saccade {
namespace {

constexpr size_t most_graphs = 128, most_sightings = 1024;
constexpr int runs_before_capture = 2, most_failures = 8;
// Only a graph that has been unused for so many calls makes way, or more shapes in rotation than
// there are graphs would each be captured again and again.
constexpr uint64_t stale_calls = 1000;
// A larger batch hides its launches anyway.
constexpr int64_t most_captured_values = 5000000;
// The pool never shrinks, and a larger shape cannot use the smaller ones' blocks.
constexpr int64_t shares_of_the_card = 16;

std::string key_of(const engine_call &call) {
    const keypoints_plan &plan = call.keypoints;
    std::string key;
    append_bytes(key, std::array<int, 6>{call.tuned, call.channels_last, plan.count, plan.radius,
                                         plan.halves, plan.is_counted});
    append_bytes(key, plan.threshold);
    append_numbers(key, call.inputs.numbers);
    for (const engine_input &input : std::span(call.inputs.items, call.inputs.count)) {
        key.append(input.name).push_back('\0');
        append_bytes(key,
                     std::array<int, 3>{input.is_image, input.tensor.dtype, input.tensor.rank});
        for (int64_t length : std::span(input.tensor.shape, input.tensor.rank))
            append_bytes(key, length);
    }
    return key;
}

bool is_worth_a_graph(const engine_call &call) {
    int64_t values = 0;
    for (const engine_input &input : std::span(call.inputs.items, call.inputs.count))
        values += c10::multiply_integers(at::IntArrayRef(input.tensor.shape, input.tensor.rank));
    return call.may_capture && !call.keypoints.is_counted && values <= most_captured_values;
}

// The tensor's block then goes back to the pool, for the next graph to use too.
void let_go(at::Tensor &tensor) {
    tensor = at::for_blob(tensor.data_ptr(), tensor.sizes())
                 .strides(tensor.strides())
                 .options(tensor.options())
                 .target_device(tensor.device())
                 .make_tensor();
}

} // namespace

auto Graphs::least_recent() const {
    return std::ranges::min_element(captured_, {},
                                    [](const auto &entry) { return entry.second.last_call; });
}

bool Graphs::has_room() const {
    return captured_.size() < most_graphs ||
           least_recent()->second.last_call + stale_calls < calls_;
}

void Graphs::capture(const engine_call &call, const Work &work) {
    enter_device(false);
    Captured made = {.inputs = wrap_inputs(call, attached_device()), .last_call = calls_};
    for (at::Tensor &input : made.inputs) input = input.clone(); // which the model may overwrite
    cuda().run_without_waiting([&] { work(made.inputs); });
    {
        OnCaptureStream capturing;
        made.graph = cuda().capture(
            [&] {
                for (at::Tensor &input : made.inputs) input = at::empty_like(input);
                made.outputs = work(made.inputs);
            },
            captured_.empty() ? nullptr : captured_.begin()->second.graph.get());
    }
    for (at::Tensor &input : made.inputs) let_go(input);
    for (NamedTensor &output : made.outputs) let_go(output.tensor);
    // Only now, since the pool lives only while one of its graphs does.
    if (captured_.size() >= most_graphs) captured_.erase(least_recent());
    captured_.insert_or_assign(key_of(call), std::move(made));
}

void Graphs::clear() {
    captured_.clear();
}

void Graphs::capture_if_recurring(const engine_call &call, const Work &work) {
    // Loading has checked a replay of each model that has a graph, and of no other.
    if (captured_.empty() || failures_ >= most_failures || !is_worth_a_graph(call) ||
        grown_bytes_ > static_cast<int64_t>(attached_gpu().memory_bytes) / shares_of_the_card)
        return;
    std::string key = key_of(call);
    auto seen = sightings_.find(key);
    if (seen == sightings_.end() || seen->second < runs_before_capture || !has_room()) return;
    GpuLock lock(GpuLock::try_exclusive);
    if (!lock.is_held()) return;
    sightings_.erase(key);
    int64_t before = cuda().reserved_bytes(attached_gpu().ordinal);
    try {
        capture(call, work);
    } catch (const std::exception &) {
        failures_++;
    }
    grown_bytes_ += std::max<int64_t>(cuda().reserved_bytes(attached_gpu().ordinal) - before, 0);
}

void Graphs::count_eager_run(const engine_call &call) {
    if (captured_.empty() || !is_worth_a_graph(call)) return;
    if (sightings_.size() >= most_sightings) sightings_.clear();
    int &runs = sightings_[key_of(call)];
    runs = std::min(runs + 1, runs_before_capture);
}

std::optional<std::vector<NamedTensor>> Graphs::replay(const engine_call &call,
                                                       const std::vector<at::Tensor> &inputs) {
    if (captured_.empty()) return std::nullopt;
    calls_++;
    auto found = captured_.find(key_of(call));
    if (found == captured_.end()) return std::nullopt;
    Captured &captured = found->second;
    captured.last_call = calls_;
    for (size_t i = 0; i < inputs.size(); i++) captured.inputs[i].copy_(inputs[i]);
    cuda().replay(*captured.graph);
    std::vector<NamedTensor> copies = captured.outputs;
    for (NamedTensor &output : copies) output.tensor = output.tensor.clone();
    return copies;
}

} // namespace saccade
