#include "runtime/torch/values.hpp"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <array>

namespace saccade {
namespace {

// In the order of enum dtype.
constexpr std::array<at::ScalarType, DT_COUNT> scalar_types = {
    at::kBool,  at::kByte, at::kUInt16, at::kUInt32, at::kUInt64, at::kChar,
    at::kShort, at::kInt,  at::kLong,   at::kFloat,  at::kDouble};

// DT_COUNT if there is none.
dtype dtype_of(const at::Tensor &tensor) {
    return static_cast<dtype>(std::ranges::find(scalar_types, tensor.scalar_type()) -
                              scalar_types.begin());
}

struct Flattener {
    at::Device device;
    std::vector<NamedTensor> outputs;

    void add_tensor(const std::string &name, at::Tensor tensor) {
        if (tensor.is_floating_point() && tensor.scalar_type() != at::kDouble)
            tensor = tensor.to(at::kFloat);
        if (dtype_of(tensor) == DT_COUNT || tensor.dim() > TENSOR_MAX_RANK ||
            tensor.layout() != at::kStrided)
            throw BadModel("its output " + name +
                           " is not a dense tensor of real numbers with at most " +
                           std::to_string(TENSOR_MAX_RANK) + " axes");
        auto same_name = [&](const NamedTensor &other) { return name == other.name; };
        if (name.size() >= TENSOR_NAME_BYTES || std::ranges::any_of(outputs, same_name))
            throw BadModel("its output " + name + " needs a short name of its own");
        if (outputs.size() == ENGINE_MAX_OUTPUTS)
            throw BadModel("it has more than " + std::to_string(ENGINE_MAX_OUTPUTS) + " outputs");
        outputs.push_back({name, tensor.to(device)});
    }

    // At the top, name is empty: a dict gives its keys, and anything else output0, output1...
    // Below the top, keys and positions are joined to the name with dots.
    void add_value(const std::string &name, const c10::IValue &value) {
        if (value.isNone()) return;
        if (value.isGenericDict()) {
            for (const auto &entry : value.toGenericDict()) {
                std::string key =
                    entry.key().isString() ? entry.key().toStringRef() : c10::str(entry.key());
                add_value(name.empty() ? key : c10::str(name, ".", key), entry.value());
            }
            return;
        }
        if (value.isTuple() || value.isList()) {
            c10::ArrayRef<c10::IValue> members =
                value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
            for (size_t i = 0; i < members.size(); i++)
                add_value(c10::str(name, name.empty() ? "output" : ".", i), members[i]);
            return;
        }
        std::string own = name.empty() ? "output0" : name;
        if (value.isTensor()) {
            add_tensor(own, value.toTensor());
        } else if (value.isScalar()) {
            at::Scalar scalar = value.toScalar();
            add_tensor(own, at::scalar_tensor(scalar, at::device(device).dtype(scalar.type())));
        } else {
            throw BadModel("its output " + own + " is a " + value.tagKind() + ", not a tensor");
        }
    }
};

} // namespace

at::Tensor wrap_input(const engine_call &call, at::Device device) {
    return at::for_blob(call.input.data, at::IntArrayRef(call.input.shape, call.input.rank))
        .options(at::device(device).dtype(scalar_types.at(call.input.dtype)))
        .target_device(device)
        .make_tensor();
}

at::Tensor image_as_floats(const at::Tensor &pixels, at::ScalarType float_type) {
    at::Tensor image =
        pixels.permute({0, 3, 1, 2})
            .to(float_type, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
    if (pixels.scalar_type() != at::kByte) return image;
    // By a plain number, CUDA would multiply by the reciprocal, and round some levels otherwise.
    return image.div_(at::scalar_tensor(255, image.options()));
}

std::vector<NamedTensor> flatten_outputs(const c10::IValue &returned, at::Device device) {
    Flattener flattener{device};
    flattener.add_value("", returned);
    if (flattener.outputs.empty()) throw BadModel("it returns no tensor");
    return std::move(flattener.outputs);
}

void make_dense(std::vector<NamedTensor> &outputs, bool channels_last) {
    for (auto &[name, tensor] : outputs) {
        if (channels_last && tensor.dim() == 4) tensor = tensor.permute({0, 2, 3, 1});
        tensor = tensor.resolve_neg().contiguous();
    }
}

engine_outputs export_outputs(std::vector<NamedTensor> outputs) {
    auto storage = std::make_unique<engine_storage>();
    storage->held = std::move(outputs);
    for (const auto &[name, tensor] : storage->held) {
        named_tensor &described = storage->described.emplace_back();
        name.copy(described.name, name.size());
        described.tensor.dtype = dtype_of(tensor);
        described.tensor.rank = static_cast<int>(tensor.dim());
        std::ranges::copy(tensor.sizes(), described.tensor.shape);
        described.tensor.data = tensor.data_ptr();
    }
    return {storage->described.data(), static_cast<int>(storage->described.size()),
            storage.release()};
}

} // namespace saccade
