#include "runtime/torch/graph/operands.hpp"

#include "runtime/torch/graph/vetting.hpp"

#include <ATen/ScalarOps.h>

namespace saccade {
namespace {

using c10::TypeKind;

// As Python's numbers are: it does not decide the type of a result.
at::Tensor wrap_number(const c10::Scalar &number) {
    at::Tensor tensor = c10::scalar_to_tensor(number);
    tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
    return tensor;
}

// Operators take the types on their stack on trust, so whatever does not fit throws here.
c10::IValue convert(const c10::IValue &value, TypeKind kind) {
    switch (kind) {
    case TypeKind::TensorType: return value.isTensor() ? value : wrap_number(value.toScalar());
    case TypeKind::FloatType: return value.toScalar().toDouble();
    case TypeKind::IntType: return value.isBool() ? int64_t{value.toBool()} : value.toInt();
    case TypeKind::BoolType: return value.toScalar().toBool();
    case TypeKind::NumberType: return value.isTensor() ? value.toTensor().item() : value.toScalar();
    case TypeKind::ListType: return value.toList();
    case TypeKind::StringType: return value.toString();
    default: return value;
    }
}

} // namespace

Operand::Operand(const ::value *value, const c10::TypePtr &type)
    : slot_(value->id), type_(type ? without_optional(type) : nullptr),
      is_optional_(type_ != type) {
    if (value->kind != VALUE_LIST) {
        bool is_state = value->kind == VALUE_TENSOR && value->is_written;
        form_ = value_is_constant(value) && !is_state ? Form::constant : Form::slot;
        if (form_ == Form::slot) return;
        constant_ = constant_of(value);
        if (type_ && !(is_optional_ && constant_.isNone()))
            constant_ = convert(constant_, type_->kind());
        return;
    }
    bool is_typed = type_ && type_->kind() == TypeKind::ListType;
    TORCH_CHECK(is_typed || !type_ || type_->hasFreeVariables() ||
                    type_->kind() == TypeKind::AnyType,
                "a list was given where an operator takes ", type_->str());
    is_typed = is_typed && !type_->hasFreeVariables();
    // From here on it is the items' type.
    type_ = is_typed ? type_->containedType(0) : nullptr;
    if (!type_ && value->handle) type_ = constant_of(value).toList().elementType();
    for (const ::value *item : items_of(value->list)) items_.emplace_back(item, type_);
    form_ = Form::list;
    if (std::ranges::any_of(items_,
                            [](const Operand &item) { return item.form_ != Form::constant; }) ||
        !is_typed)
        return; // It may be changed, or kept.
    constant_ = make_list({});
    form_ = Form::constant;
}

c10::IValue Operand::make_list(const Slots &slots) const {
    c10::impl::GenericList list(type_ ? type_ : c10::IntType::get());
    list.reserve(items_.size());
    for (const Operand &item : items_) list.push_back(item.get(slots));
    if (type_ || list.empty()) return list;
    auto type_of_item = [](const c10::IValue &item) {
        return item.isTensor() ? c10::TensorType::get() : item.type();
    };
    c10::TypePtr common = type_of_item(list.get(0));
    for (size_t i = 1; i < list.size(); i++)
        if (*type_of_item(list.get(i)) != *common) common = c10::AnyType::get();
    list.unsafeSetElementType(common);
    return list;
}

c10::IValue Operand::get(const Slots &slots) const {
    if (form_ == Form::constant) return constant_;
    if (form_ == Form::list) return make_list(slots);
    const c10::IValue &value = slots[slot_];
    return !type_ || (is_optional_ && value.isNone()) ? value : convert(value, type_->kind());
}

} // namespace saccade
