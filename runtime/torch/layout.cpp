#include "runtime/torch/layout.hpp"

#include <algorithm>

namespace saccade {
namespace {

std::string join(const std::string &name, const std::string &key) {
    return name.empty() ? key : name + "." + key;
}

Returned counterpart(const Member &container, const Returned &other, const std::string &name) {
    auto members = other ? members_of({container.name, *other}) : std::nullopt;
    if (!members) return std::nullopt;
    auto found = std::ranges::find(*members, name, &Member::name);
    return found == members->end() ? std::nullopt : Returned(found->value);
}

// `first` is from a batch of `rows`, and `second` from one of second_rows.
bool is_list_by_item(const Member &first, int64_t rows, const Returned &second,
                     int64_t second_rows) {
    // Tracing takes a dict of tuples, but not one of lists.
    if (!first.value.isList() && (!first.value.isTuple() || first.name.empty())) return false;
    c10::ArrayRef<c10::IValue> entries = entries_of(first.value);
    if (std::ssize(entries) != rows) return false;
    if (rows != second_rows && second && std::ssize(entries_of(*second)) == second_rows)
        return true;
    // A trace fixes a list's length. Its entries then show whether they have a batch axis.
    return entries[0].isGenericDict() ? !second
                                      : entries[0].isTensor() && !starts_with(entries[0], rows);
}

void learn(Layout &layout, const Member &first, int64_t rows, const Returned &second,
           int64_t second_rows) {
    if (is_list_by_item(first, rows, second, second_rows)) {
        layout.lists_by_item.insert(first.name);
    } else if (auto members = members_of(first)) {
        for (const Member &member : *members)
            learn(layout, member, rows, counterpart(first, second, member.name), second_rows);
    } else if (!first.value.isNone()) {
        bool follows = starts_with(second, second_rows);
        bool stays = !second || starts_with(second, rows);
        layout.axes[leaf_name(first)] = !starts_with(first.value, rows) ? FirstAxis::other
                                        : follows                       ? FirstAxis::batch
                                        : stays                         ? FirstAxis::one
                                                                        : FirstAxis::other;
    }
}

} // namespace

bool Layout::keeps_batch_axes() const {
    return std::ranges::none_of(
        axes, [](const auto &output) { return output.second == FirstAxis::other; });
}

c10::ArrayRef<c10::IValue> entries_of(const c10::IValue &value) {
    if (value.isTuple()) return value.toTupleRef().elements().asArrayRef();
    return value.isList() ? value.toListRef() : c10::ArrayRef<c10::IValue>();
}

std::optional<std::vector<Member>> members_of(const Member &container) {
    const auto &[name, value] = container;
    std::vector<Member> members;
    if (value.isGenericDict()) {
        for (const auto &entry : value.toGenericDict()) {
            const c10::IValue &key = entry.key();
            members.push_back(
                {join(name, key.isString() ? key.toStringRef() : c10::str(key)), entry.value()});
        }
        return members;
    }
    if (!value.isTuple() && !value.isList()) return std::nullopt;
    c10::ArrayRef<c10::IValue> values = entries_of(value);
    auto fields = value.isTuple() ? value.toTupleRef().type()->schema() : nullptr;
    for (size_t i = 0; i < values.size(); i++)
        members.push_back({fields ? join(name, fields->arguments()[i].name())
                                  : c10::str(name, name.empty() ? "output" : ".", i),
                           values[i]});
    return members;
}

std::string leaf_name(const Member &leaf) {
    return leaf.name.empty() ? "output0" : leaf.name;
}

Member top_of(const c10::IValue &returned) {
    if (!returned.isTuple()) return {"", returned};
    const auto &parts = returned.toTupleRef().elements();
    bool has_losses =
        parts.size() == 2 && parts[0].isGenericDict() && parts[0].toGenericDict().empty();
    return {"", has_losses ? parts[1] : returned};
}

bool starts_with(const Returned &value, int64_t length) {
    return value && value->isTensor() && value->toTensor().defined() &&
           value->toTensor().dim() > 0 && value->toTensor().size(0) == length;
}

Layout learn_layout(const c10::IValue &first, int64_t rows, const Returned &second,
                    int64_t second_rows) {
    Layout layout;
    learn(layout, top_of(first), rows, second ? Returned(top_of(*second).value) : second,
          second_rows);
    return layout;
}

} // namespace saccade
