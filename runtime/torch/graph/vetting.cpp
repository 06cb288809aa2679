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

} // namespace saccade
