#include "runtime/torch/values.hpp"

#include "runtime/torch/graph/kernel_calls.hpp"
#include "runtime/torch/team.hpp"

extern "C" {
#include "runtime/cpu/pixels.h"
}

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <array>

namespace saccade {
namespace {

// In the order of enum dtype.
constexpr std::array<at::ScalarType, DT_COUNT> scalar_types = {
    at::kBool,  at::kByte, at::kUInt16, at::kUInt32, at::kUInt64, at::kChar,
    at::kShort, at::kInt,  at::kLong,   at::kFloat,  at::kDouble, at::kHalf};

// By a plain number, CUDA would multiply by the reciprocal, and round some levels otherwise.
void divide(const at::Tensor &values, double divisor) {
    if (divisor != 1) values.div_(at::scalar_tensor(divisor, values.options()));
}

// The usual case of convert_pixels, in one pass and with the same bits.
at::Tensor convert_bytes(const at::Tensor &pixels, const input_spec &spec, const recipe &recipe) {
    at::Tensor image =
        at::empty((spec.channels_last ? pixels : pixels.permute({0, 3, 1, 2})).sizes(), at::kFloat);
    pixel_conversion call = {.input = pixels.const_data_ptr<uint8_t>(),
                             .output = image.mutable_data_ptr<float>(),
                             .batch = static_cast<size_t>(pixels.size(0)),
                             .pixels = static_cast<size_t>(pixels.size(1) * pixels.size(2)),
                             .channels = static_cast<int>(pixels.size(3)),
                             .reverses = recipe.bgr,
                             .to_planes = !spec.channels_last,
                             .divisor = static_cast<float>(255 / recipe.range),
                             .team = own_team()};
    std::copy_n(recipe.mean, call.channels, call.mean);
    std::copy_n(recipe.std, call.channels, call.deviation);
    pixels_convert(&call);
    return image;
}

at::Tensor convert_pixels(const at::Tensor &pixels, const input_spec &spec, const recipe &recipe) {
    bool bytes_in = pixels.scalar_type() == at::kByte;
    if (bytes_in && pixels.is_cpu() && spec.dtype == DT_FLOAT32 &&
        pixels.size(3) <= PIXELS_MAX_CHANNELS)
        return convert_bytes(pixels, spec, recipe);
    int64_t channel_axis = spec.channels_last ? 3 : 1;
    at::Tensor image = spec.channels_last ? pixels : pixels.permute({0, 3, 1, 2});
    if (recipe.bgr) image = image.flip(channel_axis);
    if (spec.dtype == DT_UINT8)
        return (bytes_in ? image : image.mul(255).round_().clamp_(0, 255).to(at::kByte))
            .contiguous();

    image = image.to(scalar_types.at(spec.dtype), /*non_blocking=*/false, /*copy=*/true,
                     at::MemoryFormat::Contiguous);
    if (bytes_in)
        divide(image, 255 / recipe.range);
    else if (recipe.range != 1)
        image.mul_(recipe.range);
    for (int64_t channel = 0; channel < image.size(channel_axis); channel++) {
        if (recipe.mean[channel] == 0 && recipe.std[channel] == 1) continue;
        divide(image.select(channel_axis, channel).sub_(recipe.mean[channel]), recipe.std[channel]);
    }
    return image;
}

// As contiguous(), but quicker for a transpose.
at::Tensor made_dense(const at::Tensor &tensor) {
    if (tensor.is_contiguous() || !tensor.is_cpu() || tensor.scalar_type() != at::kFloat ||
        !has_view(tensor))
        return tensor.contiguous();
    at::Tensor dense = at::empty(tensor.sizes(), tensor.options());
    copy_view(view_of(tensor), view_of(dense));
    return dense;
}

} // namespace

Arguments clone_arguments(Arguments arguments) {
    for (Argument &argument : arguments) argument.tensor = argument.tensor.clone();
    return arguments;
}

dtype dtype_of(at::ScalarType type) {
    return static_cast<dtype>(std::ranges::find(scalar_types, type) - scalar_types.begin());
}

void set_type(input_spec &spec, at::ScalarType type) {
    spec.half = type == at::kHalf       ? HALF_FLOAT16
                : type == at::kBFloat16 ? HALF_BFLOAT16
                                        : HALF_NONE;
    spec.dtype = spec.half == HALF_NONE ? dtype_of(type) : DT_FLOAT32;
    if (spec.dtype == DT_COUNT)
        throw BadModel(c10::str("its input ", spec.name, " is of type ", type,
                                "; wrap it in a module that takes real numbers"));
}

at::ScalarType type_of(const input_spec &spec) {
    if (spec.half == HALF_NONE) return scalar_types.at(spec.dtype);
    return spec.half == HALF_FLOAT16 ? at::kHalf : at::kBFloat16;
}

void remark(engine_facts &facts, const std::string &line) {
    set_text(facts.remarks, facts.remarks + line + "\n");
}

std::vector<at::Tensor> wrap_inputs(const engine_call &call, at::Device device) {
    std::vector<at::Tensor> inputs;
    for (int i = 0; i < call.inputs.count; i++) {
        const tensor &input = call.inputs.items[i].tensor;
        inputs.push_back(at::for_blob(input.data, at::IntArrayRef(input.shape, input.rank))
                             .options(at::device(device).dtype(scalar_types.at(input.dtype)))
                             .target_device(device)
                             .make_tensor());
    }
    return inputs;
}

Arguments make_arguments(const engine_call &call, const std::vector<at::Tensor> &inputs) {
    Arguments arguments;
    arguments.numbers = call.inputs.numbers;
    for (size_t i = 0; i < inputs.size(); i++) {
        const engine_input &input = call.inputs.items[i];
        const input_spec &spec = *input.spec;
        at::Tensor tensor =
            input.is_image ? convert_pixels(inputs[i], spec, *call.recipe) : inputs[i];
        if (spec.half != HALF_NONE && tensor.is_floating_point()) tensor = tensor.to(type_of(spec));
        // An example or a manifest with that rank is the author's word.
        bool may_lack_an_axis = spec.layer_rank > 2 && tensor.dim() == spec.layer_rank - 1 &&
                                tensor.dim() != spec.rank + 1 && !spec.is_bound;
        arguments.push_back({input.name, spec.slot, tensor, may_lack_an_axis});
    }
    return arguments;
}

void make_dense(std::vector<NamedTensor> &outputs, bool channels_last) {
    for (NamedTensor &output : outputs) {
        at::Tensor &tensor = output.tensor;
        if (channels_last && tensor.dim() == 4) tensor = tensor.permute({0, 2, 3, 1});
        tensor = made_dense(tensor.resolve_neg());
    }
}

engine_outputs export_outputs(std::vector<NamedTensor> outputs) {
    auto storage = std::make_unique<engine_storage>();
    storage->held = std::move(outputs);
    const void *bad_index = nullptr;
    for (const auto &[name, tensor, item] : storage->held) {
        if (item == bad_index_flag) {
            bad_index = tensor.const_data_ptr();
            continue;
        }
        named_tensor &described = storage->described.emplace_back(engine_output{{}, item}).value;
        set_text(described.name, name);
        described.tensor.dtype = dtype_of(tensor.scalar_type());
        described.tensor.rank = static_cast<int>(tensor.dim());
        std::ranges::copy(tensor.sizes(), described.tensor.shape);
        described.tensor.data = tensor.data_ptr();
    }
    return {storage->described.data(), static_cast<int>(storage->described.size()), bad_index,
            storage.release()};
}

} // namespace saccade
