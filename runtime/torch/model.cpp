#include "runtime/torch/model.hpp"

#include "runtime/torch/archive.hpp"
#include "runtime/torch/graph.hpp"
#include "runtime/torch/keypoints.hpp"

#include <c10/core/InferenceMode.h>
#include <torch/csrc/jit/serialization/import.h>

using namespace saccade;

namespace {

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

} // namespace

engine_model::engine_model(std::string_view bytes, engine_facts *facts) {
    Archive archive = open_archive(bytes);
    enter_device(false);
    // The weights are copied in the compute lane, so they are there before any run.
    plain_ = torch::jit::load(archive.source, attached_device());
    if (plain_.hasattr("training")) plain_.eval();
    check_signature(plain_);
    retarget(plain_, attached_device());

    manifest_ = std::move(archive.manifest);
    engine_facts found = {manifest_.c_str(), manifest_.size(), archive.hash};
    inspect_first_layer(plain_, found);
    inspect_indices(plain_, found);
    if (found.input_dtype == DT_FLOAT64) float_type_ = at::kDouble;
    if (facts) *facts = found;
}

int engine_model::tune(tier tier) {
    // Freezing copies a module, unless it is frozen already.
    torch::jit::Module frozen =
        torch::jit::freeze(plain_.hasattr("training") ? plain_ : plain_.clone());
    int swapped = swap_convolutions(frozen.get_method("forward").graph(), tier);
    if (swapped > 0) tuned_ = frozen;
    return swapped;
}

void engine_model::drop_tuning() {
    tuned_.reset();
    captured_.clear();
}

std::vector<NamedTensor> engine_model::compute(const engine_call &call, const at::Tensor &input) {
    torch::jit::Module &module = call.tuned && tuned_ ? *tuned_ : plain_;
    enter_device(call.tuned);
    c10::IValue returned =
        module.forward({call.is_image ? image_as_floats(input, float_type_) : input});
    enter_device(false);
    std::vector<NamedTensor> outputs = flatten_outputs(returned, input.device());
    if (call.keypoints.count > 0) outputs = find_keypoints(outputs, call.keypoints);
    make_dense(outputs, call.channels_last);
    return outputs;
}

void engine_model::capture(const engine_call &call) {
    c10::InferenceMode inference;
    captured_.emplace_back(call, [&](const at::Tensor &input) { return compute(call, input); });
}

std::vector<NamedTensor> engine_model::run(const engine_call &call) {
    c10::InferenceMode inference;
    enter_device(false);
    at::Tensor input = wrap_input(call, attached_device());
    for (const CapturedCall &captured : captured_)
        if (captured.matches(call)) return captured.replay(input);
    return compute(call, input);
}
