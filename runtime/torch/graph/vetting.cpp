#include "runtime/torch/graph/vetting.hpp"

#include "runtime/torch/faults.hpp"

#include <torch/csrc/jit/runtime/operator.h>

namespace saccade {
namespace {

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts,
                               [&](std::string_view start) { return text.starts_with(start); });
}

// Those that PyTorch's exporter and its decompositions write.
bool is_known_private_operator(std::string_view name) {
    return starts_with_any(name, {"__",
                                  "_adaptive_avg_pool",
                                  "_addmm_activation",
                                  "_assert",
                                  "_cdist_forward",
                                  "_conj",
                                  "_convolution",
                                  "_embedding_bag",
                                  "_euclidean_dist",
                                  "_fft_",
                                  "_is_all_true",
                                  "_is_any_true",
                                  "_linalg_",
                                  "_local_scalar_dense",
                                  "_log_softmax",
                                  "_native_batch_norm_legit",
                                  "_native_multi_head_attention",
                                  "_pdist_forward",
                                  "_prelu_kernel",
                                  "_safe_softmax",
                                  "_scaled_dot_product_",
                                  "_shape_as_tensor",
                                  "_softmax",
                                  "_to_copy",
                                  "_transformer_encoder_layer_fwd",
                                  "_trilinear",
                                  "_unique",
                                  "_unsafe_index",
                                  "_unsafe_view",
                                  "_upsample_",
                                  "_weight_norm"});
}

bool is_harmless_in_aten(std::string_view name) {
    return (!name.starts_with('_') || is_known_private_operator(name)) &&
           !mentions(name, {"backward", "sparse", "mkldnn", "fbgemm", "cudnn", "miopen"}) &&
           !starts_with_any(name,
                            {"from_file", "set", "resize", "record_stream", "empty_quantized"});
}

bool is_plain_data(const c10::TypePtr &type) {
    using Kind = c10::TypeKind;
    if (type->kind() == Kind::ListType || type->kind() == Kind::OptionalType)
        return is_plain_data(type->containedType(0));
    return std::ranges::count(std::array{Kind::IntType, Kind::FloatType, Kind::BoolType,
                                         Kind::NumberType, Kind::TensorType, Kind::VarType},
                              type->kind());
}

// TorchScript's own operators on numbers and lists. Repeating a list could take any memory.
bool is_harmless_in_script(const c10::FunctionSchema &schema) {
    bool repeats_list = schema.name() == "aten::mul" &&
                        schema.returns()[0].type()->kind() == c10::TypeKind::ListType;
    return starts_with_any(schema.name(), {"aten::", "prim::"}) && !repeats_list &&
           schema.aliasAnalysis() != c10::AliasAnalysisKind::CONSERVATIVE &&
           !schema.returns().empty() &&
           (!schema.is_mutable() || schema.arguments()[0].type()->hasFreeVariables()) &&
           std::ranges::all_of(schema.arguments(), is_plain_data, &c10::Argument::type);
}

// Of integers, these would raise a signal. libtorch looks for a zero only in tensors.
void check_division(const torch::jit::Stack &stack) {
    const c10::IValue &dividend = stack[0];
    TORCH_CHECK(!dividend.isInt() || !stack[1].isInt() || stack[1].toInt() != 0,
                "division by zero");
    TORCH_CHECK(!dividend.isInt() || dividend.toInt() != INT64_MIN, "a size has overflowed");
    if (!dividend.isTensor() || !dividend.toTensor().is_cpu()) return;
    const at::Tensor &values = dividend.toTensor();
    if (values.scalar_type() != at::kInt && values.scalar_type() != at::kLong) return;
    at::Tensor is_least = values.eq(values.scalar_type() == at::kInt ? INT32_MIN : INT64_MIN);
    if (!is_least.any().item<bool>()) return;
    at::Tensor overflows = stack[1].isTensor() ? is_least.logical_and(stack[1].toTensor().eq(-1))
                                               : is_least.mul(stack[1].toScalar().equal(-1));
    TORCH_CHECK(!overflows.any().item<bool>(), "a division of integers has overflowed");
}

// oneDNN reads the weights at the sizes that the states imply.
void check_lstm(const torch::jit::Stack &stack) {
    const at::Tensor &input = stack[0].toTensor();
    std::vector<at::Tensor> states = stack[1].toTensorVector(), weights = stack[2].toTensorVector();
    int64_t directions = stack[7].toBool() ? 2 : 1, layers = stack[4].toInt();
    int64_t outputs = states.at(0).size(2), cells = states.at(1).size(2);
    bool fits = input.dim() == 3 && layers > 0 && layers <= std::ssize(weights);
    for (const at::Tensor &state : states)
        fits = fits && state.dim() == 3 && state.size(0) == layers * directions &&
               state.size(1) == input.size(stack[8].toBool() ? 0 : 1);
    size_t next = 0;
    auto take = [&](at::IntArrayRef sizes) {
        return next < weights.size() && weights[next++].sizes() == sizes;
    };
    for (int64_t i = 0; fits && i < layers * directions; i++)
        fits = take({4 * cells, i < directions ? input.size(2) : directions * outputs}) &&
               take({4 * cells, outputs}) &&
               (!stack[3].toBool() || (take({4 * cells}) && take({4 * cells}))) &&
               (outputs == cells || take({outputs, cells}));
    TORCH_CHECK(fits, "an LSTM's input, states and weights do not fit one another");
}

} // namespace

c10::TypePtr without_optional(const c10::TypePtr &type) {
    return type->kind() == c10::TypeKind::OptionalType ? type->containedType(0) : type;
}

bool is_harmless(const torch::jit::Operator &found) {
    std::string_view name = found.schema().name();
    if (!found.isC10Op()) return is_harmless_in_script(found.schema());
    if (name.starts_with("aten::")) return is_harmless_in_aten(name.substr(name.find(':') + 2));
    // What is left is ours, or from an --op-library.
    return !starts_with_any(name,
                            {"_", "c10d", "debugprims", "inductor", "mkl", "onednn", "prepacked",
                             "profiler", "quantized", "sparse", "static_runtime", "symm_mem"});
}

bool has_known_enums(const ::node *node, const c10::FunctionSchema &schema) {
    for (int i = 0; i < node->argument_count; i++) {
        const ::value *value = node->arguments[i].value;
        c10::TypeKind kind = without_optional(schema.arguments()[i].real_type())->kind();
        int64_t number = value->kind == VALUE_INT ? value->integer : -1;
        bool is_known = true;
        if (kind == c10::TypeKind::ScalarTypeType)
            is_known = value_from(value, "prim::dtype") ||
                       (number >= 0 && number <= SCALAR_UINT64 &&
                        scalar_bytes(static_cast<scalar_type>(number)));
        if (kind == c10::TypeKind::LayoutType) is_known = number == static_cast<int>(at::kStrided);
        if (kind == c10::TypeKind::MemoryFormatType)
            is_known = number >= 0 && number <= static_cast<int>(at::MemoryFormat::ChannelsLast3d);
        if (!is_known && !is_none(value)) return false;
    }
    return true;
}

torch::jit::Operation guarded_operation(const torch::jit::Operator &found) {
    const c10::FunctionSchema &schema = found.schema();
    void (*check)(const torch::jit::Stack &) = nullptr;
    if (mentions(schema.name(), {"div", "remainder", "fmod"}) && schema.arguments().size() > 1)
        check = check_division;
    if (schema.name() == "aten::lstm" && schema.overload_name() == "input") check = check_lstm;
    if (!check) return found.getOperation();
    return [check, operation = found.getOperation()](torch::jit::Stack &stack) mutable {
        check(stack);
        operation(stack);
    };
}

} // namespace saccade
