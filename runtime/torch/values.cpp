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

void add_tensor(const std::string &name, at::Tensor tensor, bool channels_last,
                engine_storage &storage) {
    if (tensor.is_floating_point() && tensor.scalar_type() != at::kDouble)
        tensor = tensor.to(at::kFloat);
    const auto *type = std::ranges::find(scalar_types, tensor.scalar_type());
    if (type == scalar_types.end() || tensor.dim() > TENSOR_MAX_RANK ||
        tensor.layout() != at::kStrided)
        throw BadModel("its output " + name +
                       " is not a dense tensor of real numbers with at most " +
                       std::to_string(TENSOR_MAX_RANK) + " axes");
    auto same_name = [&](const named_tensor &other) { return name == other.name; };
    if (name.size() >= TENSOR_NAME_BYTES || std::ranges::any_of(storage.described, same_name))
        throw BadModel("its output " + name + " needs a short name of its own");
    if (storage.described.size() == ENGINE_MAX_OUTPUTS)
        throw BadModel("it has more than " + std::to_string(ENGINE_MAX_OUTPUTS) + " outputs");

    if (channels_last && tensor.dim() == 4) tensor = tensor.permute({0, 2, 3, 1});
    tensor = tensor.resolve_neg().contiguous();
    named_tensor described{};
    name.copy(described.name, name.size());
    described.tensor.dtype = static_cast<dtype>(type - scalar_types.begin());
    described.tensor.rank = static_cast<int>(tensor.dim());
    std::ranges::copy(tensor.sizes(), described.tensor.shape);
    described.tensor.data = tensor.data_ptr();
    storage.held.push_back(tensor);
    storage.described.push_back(described);
}

// At the top, name is empty: a dict gives its keys, and anything else output0, output1...
// Below the top, keys and positions are joined to the name with dots.
void add_value(const std::string &name, const c10::IValue &value, bool channels_last,
               engine_storage &storage) {
    if (value.isNone()) return;
    if (value.isGenericDict()) {
        for (const auto &entry : value.toGenericDict()) {
            std::string key =
                entry.key().isString() ? entry.key().toStringRef() : c10::str(entry.key());
            add_value(name.empty() ? key : c10::str(name, ".", key), entry.value(), channels_last,
                      storage);
        }
        return;
    }
    if (value.isTuple() || value.isList()) {
        c10::ArrayRef<c10::IValue> members =
            value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
        for (size_t i = 0; i < members.size(); i++)
            add_value(c10::str(name, name.empty() ? "output" : ".", i), members[i], channels_last,
                      storage);
        return;
    }
    std::string own = name.empty() ? "output0" : name;
    if (value.isTensor())
        add_tensor(own, value.toTensor(), channels_last, storage);
    else if (value.isScalar())
        add_tensor(own, at::scalar_tensor(value.toScalar(), value.toScalar().type()), false,
                   storage);
    else
        throw BadModel("its output " + own + " is a " + value.tagKind() + ", not a tensor");
}

} // namespace

at::Tensor make_input(const engine_call &call, at::ScalarType float_type) {
    at::Tensor input =
        at::from_blob(call.input.data, at::IntArrayRef(call.input.shape, call.input.rank),
                      at::TensorOptions(scalar_types.at(call.input.dtype)));
    if (!call.is_image) return input;
    at::Tensor image =
        input.permute({0, 3, 1, 2})
            .to(float_type, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
    return call.input.dtype == DT_UINT8 ? image.div_(255) : image;
}

void collect_outputs(const c10::IValue &returned, bool channels_last, engine_storage &storage) {
    add_value("", returned, channels_last, storage);
    if (storage.described.empty()) throw BadModel("it returns no tensor");
}

} // namespace saccade
