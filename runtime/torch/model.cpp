#include "runtime/torch/model.hpp"

#include "runtime/torch/bfloat16.hpp"
#include "runtime/torch/gpu/index_guard.hpp"
#include "runtime/torch/gpu/keypoints.hpp"
#include "runtime/torch/outputs.hpp"
#include "runtime/torch/watching.hpp"

#include <c10/core/InferenceMode.h>

using namespace saccade;

engine_model::engine_model(std::string_view bytes, const io_binding *terms, engine_facts *facts) {
    Archive archive = open_archive(bytes);
    manifest_ = std::move(archive.manifest);
    engine_facts found = {manifest_.c_str(), manifest_.size(), archive.hash, archive.compiled};
    enter_device(false);
    network_ = archive.compiled ? load_package(archive, found) : load_script(archive, found);
    found.decides_by_value |= network_->traits.decides_by_value;
    found.writes_its_state = network_->traits.writes_its_state;
    if (terms) network_ = apply_io_binding(std::move(network_), *terms);
    if (network_->traits.runs_along_first_axis) throw BadModel(sequence_first);
    if (facts) *facts = found;
}

int engine_model::tune(const engine_call &call, const engine_tuning &tuning) {
    Arguments example = make_arguments(call, wrap_inputs(call, attached_device()));
    int64_t rows = std::max<int64_t>(probe_.layout.padded_batch, 1);
    enter_device(false);
    if (tuning.has_keypoints) {
        std::string fault = judge_keypoints_kernels(tuning.is_timed);
        head_in_kernels_ = fault.empty();
        if (!head_in_kernels_)
            note(tuning, "the keypoints kernels are off on ", attached_gpu().name, ", because ",
                 fault);
    }
    return network_->tune(pad_batch(example, rows), tuning);
}

void engine_model::drop_graphs() {
    if (graphs_.empty()) return;
    GpuTurn turn(GpuTurn::alone);
    graphs_.clear();
}

void engine_model::drop_tuning() {
    network_->drop_tuning();
}

engine_cost engine_model::measure(const engine_call &call) {
    double ms = 0;
    cuda_memory_use use =
        cuda().memory_use(attached_gpu().ordinal, [&] { ms = best_gpu_ms([&] { run(call); }); });
    return {ms, use.peak_bytes, use.room_bytes};
}

bool engine_model::keeps_batch_axes() const {
    return probe_.layout.keeps_batch_axes();
}

bool engine_model::is_reentrant() const {
    return reentrant_;
}

std::vector<NamedTensor> engine_model::compute(const engine_call &call,
                                               const std::vector<at::Tensor> &inputs) {
    const Layout &layout = probe_.layout;
    int64_t items = inputs[0].size(0);
    int64_t rows = layout.padded_batch ? layout.padded_batch : items;
    if (items > rows) throw BadModel(c10::str("its batch size is fixed at ", rows));
    if (items > 1 && layout.mixes)
        throw BadModel("a blank or a bright item changes its neighbour's answer");
    // Shapes that a manifest lists are the author's word on what the model takes.
    bool is_for_one_size =
        network_->traits.folds_into_batch && !call.inputs.items[0].spec->shape_checked;
    Arguments arguments = pad_batch(make_arguments(call, inputs), rows);
    IndexWatch indices;
    enter_device(call.tuned);
    std::optional<CpuAutocast> autocast;
    if (call.bfloat16) autocast.emplace();
    c10::IValue returned = network_->forward(arguments, call.tuned);
    autocast.reset();
    enter_device(false);
    std::vector<NamedTensor> outputs =
        flatten_outputs(returned, layout, is_for_one_size, items, rows, inputs[0].device());
    rename_outputs(outputs, *call.recipe, items);
    if (call.keypoints.count > 0)
        outputs = find_keypoints(outputs, call.keypoints, head_in_kernels_);
    make_dense(outputs, call.channels_last);
    if (indices.any_bad.defined()) outputs.push_back({"", indices.any_bad, bad_index_flag});
    return outputs;
}

void engine_model::capture(const engine_call &call) {
    c10::InferenceMode inference;
    // Its graph would go on reading the tensors that the model has since replaced and freed.
    if (network_->traits.writes_its_state) throw BadModel("it writes its own state");
    graphs_.capture(call, [&](const auto &inputs) { return compute(call, inputs); });
}

void engine_model::capture_if_recurring(const engine_call &call) {
    c10::InferenceMode inference;
    graphs_.capture_if_recurring(call, [&](const auto &inputs) { return compute(call, inputs); });
}

std::vector<NamedTensor> engine_model::run(const engine_call &call) {
    c10::InferenceMode inference;
    enter_device(false);
    std::vector<at::Tensor> inputs = wrap_inputs(call, attached_device());
    if (call.probe_batch || !probe_.final) {
        reentrant_ = probe_.final = false;
        probe_ = probe_batch_axes(*network_, make_arguments(call, inputs));
        reentrant_ = probe_.final && network_->is_reentrant() && attached_device().is_cpu();
    }
    if (auto replayed = is_watched() ? std::nullopt : graphs_.replay(call, inputs))
        return std::move(*replayed);
    std::vector<NamedTensor> outputs = compute(call, inputs);
    graphs_.count_eager_run(call);
    return outputs;
}
