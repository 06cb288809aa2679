#include "runtime/torch/graph/constants.hpp"

#include "runtime/torch/gpu/device.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <cstring>

namespace saccade {
namespace {

at::IntArrayRef shape_of(const ::view &view) {
    return {view.shape, static_cast<size_t>(view.rank)};
}

at::IntArrayRef strides_of(const ::view &view) {
    return {view.strides, static_cast<size_t>(view.rank)};
}

::value *constant_without_handle(::graph *graph, const c10::IValue &constant) {
    if (constant.isNone()) return graph_none(graph);
    if (constant.isBool()) return graph_bool(graph, constant.toBool());
    if (constant.isInt()) return graph_int(graph, constant.toInt());
    if (constant.isDouble()) return graph_float(graph, constant.toDouble());
    if (constant.isString()) return graph_string(graph, constant.toStringRef().c_str());
    if (constant.isTensor() && has_view(constant.toTensor())) {
        ::view view = view_of(constant.toTensor());
        return graph_tensor(graph, &view);
    }
    if (!constant.isIntList() && !constant.isDoubleList() && !constant.isTensorList())
        return graph_object(graph, nullptr);
    std::vector<::value *> items;
    for (const c10::IValue &item : constant.toListRef())
        items.push_back(make_constant(graph, item));
    return graph_list(graph, items.data(), static_cast<int>(items.size()));
}

} // namespace

void throw_failure(const error *error) {
    if (error->status == ST_OUT_OF_MEMORY) throw std::bad_alloc();
    check_launch(error->status == ST_BAD_MODEL ? ST_OK : error->status, *error);
    throw BadModel(error->message);
}

bool has_view(const at::Tensor &tensor) {
    return tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
           tensor.has_storage() && !tensor.is_neg() && !tensor._is_zerotensor() &&
           tensor.dim() <= TENSOR_MAX_RANK &&
           scalar_bytes(static_cast<scalar_type>(tensor.scalar_type()));
}

::view view_of(const at::Tensor &tensor) {
    ::view view = {static_cast<scalar_type>(tensor.scalar_type()), static_cast<int>(tensor.dim())};
    std::ranges::copy(tensor.sizes(), view.shape);
    std::ranges::copy(tensor.strides(), view.strides);
    view.data = const_cast<void *>(tensor.const_data_ptr());
    return view;
}

at::Tensor tensor_of(const ::view &view, at::Device device) {
    return at::for_blob(view.data, shape_of(view))
        .strides(strides_of(view))
        .options(at::device(device).dtype(static_cast<at::ScalarType>(view.type)))
        .target_device(device)
        .make_tensor();
}

::value *make_constant(::graph *graph, const c10::IValue &constant) {
    ::value *value = constant_without_handle(graph, constant);
    value->handle = keep(graph->arena, constant);
    return value;
}

void adopt_tensor(::graph *graph, ::value *value) {
    if (value->kind != VALUE_TENSOR || value->handle) return;
    ::view &view = *value->view;
    int64_t extent = view_count(&view) > 0;
    for (int axis = 0; extent && axis < view.rank; axis++)
        extent += (view.shape[axis] - 1) * view.strides[axis];
    at::Tensor flat = at::empty({extent}, static_cast<at::ScalarType>(view.type));
    if (extent) std::memcpy(flat.mutable_data_ptr(), view.data, flat.nbytes());
    // Such numbers take part in sums on sizes, which on a GPU would end in a wait.
    bool is_number = view.rank == 0 && (view.type == SCALAR_INT64 || view.type == SCALAR_FLOAT64);
    if (!is_number) flat = flat.to(attached_device());
    at::Tensor tensor = flat.as_strided(shape_of(view), strides_of(view));
    view = view_of(tensor);
    value->handle = keep(graph->arena, c10::IValue(tensor));
}

c10::IValue constant_of(const ::value *value) {
    if (value->handle) return *static_cast<const c10::IValue *>(value->handle);
    switch (value->kind) {
    case VALUE_BOOL: return value->integer != 0;
    case VALUE_INT: return value->integer;
    case VALUE_FLOAT: return value->number;
    case VALUE_STRING: return std::string(value->text);
    case VALUE_DEVICE: return attached_device();
    default: return {};
    }
}

} // namespace saccade
