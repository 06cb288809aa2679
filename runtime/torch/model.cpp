#include "runtime/torch/model.hpp"

#include "runtime/torch/bfloat16.hpp"
#include "runtime/torch/faults.hpp"
#include "runtime/torch/gpu/index_guard.hpp"
#include "runtime/torch/gpu/keypoints.hpp"
#include "runtime/torch/nearest.hpp"
#include "runtime/torch/outputs.hpp"
#include "runtime/torch/program.hpp"
#include "runtime/torch/vision_ops.hpp"
#include "runtime/torch/watching.hpp"

#include <c10/core/InferenceMode.h>

using namespace saccade;

static void check_items_apart(const Layout &layout, int64_t items) {
    if (items > 1 && layout.why_mixed) throw BadModel(layout.why_mixed);
}

void engine_model::open(const model_file &file, bool is_bound, engine_facts &facts) {
    provide_torchvision();
    if (bool is_onnx = onnx_recognise(file.bytes, file.size); is_onnx || export_recognise(&file)) {
        facts.format = is_onnx ? FORMAT_ONNX : FORMAT_EXPORT;
        network_ = load_program(is_onnx ? onnx_read : export_read, file, is_bound, facts);
        return;
    }
    Archive archive = open_archive({static_cast<const char *>(file.bytes), file.size});
    manifest_ = std::move(archive.manifest);
    facts = {manifest_.c_str(), manifest_.size(), archive.hash,
             archive.compiled ? FORMAT_AOTINDUCTOR : FORMAT_TORCHSCRIPT};
    network_ = archive.compiled ? load_package(archive, facts) : load_script(archive, facts);
    if (facts.hints.ends_in_layer) return;
    facts.hints.has_sigmoid = mentions(archive.code, {"sigmoid", "expit"});
    facts.hints.has_softmax = mentions(archive.code, {"softmax"});
}

engine_model::engine_model(const model_file &file, const io_binding *binding, engine_facts *facts) {
    engine_facts found = {};
    enter_device(false);
    open(file, binding != nullptr, found);
    found.decides_by_value |= network_->traits.decides_by_value;
    found.writes_its_state = network_->traits.writes_its_state;
    // An I/O binding chooses among the outputs.
    if (!binding && !network_->traits.why_unservable.empty())
        throw BadModel(network_->traits.why_unservable);
    reentrant_ = network_->is_reentrant() && attached_device().is_cpu();
    if (binding) network_ = apply_io_binding(std::move(network_), *binding);
    if (network_->traits.runs_along_first_axis) throw BadModel(sequence_first);
    if (facts) *facts = found;
}

int engine_model::tune(const engine_call &call, const engine_tuning &tuning) {
    Arguments example = make_arguments(call, wrap_inputs(call, attached_device()));
    enter_device(false);
    int64_t rows = 1;
    {
        c10::InferenceMode inference;
        if (auto layout = layouts_.before_run(*network_, example)) rows = layout->padded_batch;
    }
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
    GpuLock lock(GpuLock::exclusive);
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
    return layouts_.example_keeps_batch_axes();
}

bool engine_model::is_reentrant() const {
    return reentrant_;
}

std::vector<NamedTensor> engine_model::compute(const engine_call &call,
                                               const std::vector<at::Tensor> &inputs) {
    int64_t items = inputs[0].size(0);
    Arguments arguments = make_arguments(call, inputs);
    LayoutCache::Found layout = layouts_.before_run(*network_, arguments);
    int64_t rows = layout && layout->padded_batch ? layout->padded_batch : items;
    if (items > rows) throw BadModel(c10::str("its batch size is fixed at ", rows));
    if (layout) check_items_apart(*layout, items);
    arguments = pad_batch(std::move(arguments), rows);
    // Nothing that an earlier request has left in the model may reach this one.
    network_->forget();
    IndexWatch indices;
    enter_device(call.tuned);
    std::optional<CpuAutocast> autocast;
    if (call.bfloat16) autocast.emplace();
    c10::IValue returned = network_->forward(arguments, call.tuned);
    autocast.reset();
    enter_device(false);
    if (!layout) {
        IndexWatch not_this_requests;
        layout = layouts_.after_run(*network_, arguments, returned);
        check_items_apart(*layout, items);
    }
    // Shapes that a manifest lists are the author's word on what the model takes.
    bool is_for_one_size = network_->traits.folds_into_batch && layouts_.is_examples(layout) &&
                           !call.inputs.items[0].spec->shape_checked;
    std::vector<NamedTensor> outputs =
        flatten_outputs(returned, *layout, is_for_one_size, items, rows, inputs[0].device());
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
    if (call.finds_nearest) return find_nearest(inputs);
    if (call.probe_batch) layouts_.learn_example(*network_, make_arguments(call, inputs));
    if (auto replayed = is_watched() ? std::nullopt : graphs_.replay(call, inputs))
        return std::move(*replayed);
    std::vector<NamedTensor> outputs = compute(call, inputs);
    graphs_.count_eager_run(call);
    return outputs;
}
