#include "runtime/torch/model.hpp"

#include "runtime/torch/bfloat16.hpp"
#include "runtime/torch/keypoints.hpp"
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
    if (terms) network_ = apply_io_binding(std::move(network_), *terms);
    if (network_->traits.runs_along_first_axis) throw BadModel(sequence_first);
    if (facts) *facts = found;
}

int engine_model::tune(const engine_call &call, const engine_tuning &tuning) {
    Arguments example = make_arguments(call, wrap_inputs(call, attached_device()));
    int64_t rows = std::max<int64_t>(probe_.layout.padded_batch, 1);
    enter_device(false);
    return network_->tune(pad_batch(example, rows), tuning);
}

void engine_model::drop_tuning() {
    network_->drop_tuning();
    captured_.clear();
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
    enter_device(call.tuned);
    std::optional<CpuAutocast> autocast;
    if (call.bfloat16) autocast.emplace();
    c10::IValue returned = network_->forward(arguments, call.tuned);
    autocast.reset();
    enter_device(false);
    std::vector<NamedTensor> outputs =
        flatten_outputs(returned, layout, is_for_one_size, items, rows, inputs[0].device());
    rename_outputs(outputs, *call.recipe, items);
    if (call.keypoints.count > 0) outputs = find_keypoints(outputs, call.keypoints);
    make_dense(outputs, call.channels_last);
    return outputs;
}

void engine_model::capture(const engine_call &call) {
    c10::InferenceMode inference;
    captured_.emplace_back(call, [&](const auto &inputs) { return compute(call, inputs); });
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
    for (const CapturedCall &captured : captured_)
        if (captured.matches(call) && !is_watched()) return captured.replay(inputs);
    return compute(call, inputs);
}
