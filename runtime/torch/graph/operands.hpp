// A node's arguments at run time, in the types that its operator takes.
#pragma once

#include "runtime/torch/graph/constants.hpp"

namespace saccade {

// What each value of a graph holds during one run, by its id.
using Slots = std::vector<c10::IValue>;

class Operand {
public:
    // The type may be null for any. A constant tensor that is written is read from its slot.
    Operand(const ::value *value, const c10::TypePtr &type);

    c10::IValue get(const Slots &slots) const;

private:
    c10::IValue make_list(const Slots &slots) const;

    enum class Form : uint8_t { constant, slot, list } form_;
    c10::IValue constant_;
    int slot_;
    std::vector<Operand> items_;
    c10::TypePtr type_; // null, or not optional
    bool is_optional_;
};

} // namespace saccade
