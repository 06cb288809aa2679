#include "runtime/torch/outputs.hpp"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>

namespace saccade {
namespace {

struct Flattener {
    const Layout &layout;
    bool is_for_one_size;
    int64_t items, rows;
    at::Device device;
    std::vector<NamedTensor> outputs;

    void divide_by_rows(NamedTensor &output) const {
        auto known = layout.axes.find(output.name);
        FirstAxis axis = known == layout.axes.end() ? FirstAxis::one : known->second;
        bool fits = output.tensor.dim() > 0 && output.tensor.size(0) == rows;
        if (fits && (axis == FirstAxis::batch || (axis == FirstAxis::one && rows == 1))) {
            if (rows > items) output.tensor = output.tensor.narrow(0, 0, items);
            return;
        }
        if (items == 1 && known != layout.axes.end() && axis != FirstAxis::other && is_for_one_size)
            throw WrongSize("it is made for one size, and would return parts of this input as if "
                            "they were items");
        if (rows > items)
            throw BadModel(c10::str("its batch size is fixed at ", rows, ", and the first axis of ",
                                    output.name,
                                    " is not the batch; export it with a batch axis of length 1"));
        if (rows > 1) throw BadModel("the first axis of " + output.name + " is not the batch");
        output.item = 0;
    }

    void check_name(const NamedTensor &output) const {
        auto shares_an_item = [&](const NamedTensor &other) {
            return other.item == output.item || other.item == EVERY_ITEM ||
                   output.item == EVERY_ITEM;
        };
        auto clashes = [&](const NamedTensor &other) {
            return shares_an_item(other) && other.name == output.name;
        };
        if (output.name.size() >= TENSOR_NAME_BYTES || std::ranges::any_of(outputs, clashes))
            throw BadModel("its output " + output.name + " needs a short name of its own");
        if (static_cast<int64_t>(outputs.size()) >= ENGINE_MAX_OUTPUTS * items)
            throw BadModel(c10::str("it has more than ", +ENGINE_MAX_OUTPUTS, " outputs"));
    }

    void add_tensor(NamedTensor output) {
        at::Tensor &tensor = output.tensor;
        if (!tensor.defined()) return;
        if (tensor.is_quantized()) tensor = tensor.dequantize();
        if (tensor.is_floating_point() && tensor.scalar_type() != at::kDouble)
            tensor = tensor.to(at::kFloat);
        if (dtype_of(tensor.scalar_type()) == DT_COUNT || tensor.dim() > TENSOR_MAX_RANK ||
            tensor.layout() != at::kStrided)
            throw BadModel(c10::str("its output ", output.name,
                                    " is not a dense tensor of real numbers with at most ",
                                    +TENSOR_MAX_RANK, " axes"));
        tensor = tensor.to(device);
        if (output.item == EVERY_ITEM) divide_by_rows(output);
        check_name(output);
        outputs.push_back(std::move(output));
    }

    void add_list_by_item(const Member &list) {
        c10::ArrayRef<c10::IValue> entries = entries_of(list.value);
        if (static_cast<int64_t>(entries.size()) != rows)
            throw BadModel("its output " + leaf_name(list) + " lacks one entry for each item");
        for (int item = 0; item < items; item++) add_value({list.name, entries[item]}, item);
    }

    void add_value(const Member &member, int item) {
        const c10::IValue &value = member.value;
        if (value.isNone()) return;
        if (item == EVERY_ITEM && layout.lists_by_item.contains(member.name))
            return add_list_by_item(member);
        if (auto members = members_of(member)) {
            for (const Member &inner : *members) add_value(inner, item);
        } else if (value.isTensor()) {
            add_tensor({leaf_name(member), value.toTensor(), item});
        } else if (value.isScalar()) {
            at::Scalar scalar = value.toScalar();
            add_tensor({leaf_name(member),
                        at::scalar_tensor(scalar, at::device(device).dtype(scalar.type())), item});
        } else {
            throw BadModel("its output " + leaf_name(member) + " is a " + value.tagKind() +
                           ", not a tensor");
        }
    }
};

} // namespace

std::vector<NamedTensor> flatten_outputs(const c10::IValue &returned, const Layout &layout,
                                         bool is_for_one_size, int64_t items, int64_t rows,
                                         at::Device device) {
    Flattener flattener{layout, is_for_one_size, items, rows, device};
    flattener.add_value(top_of(returned), EVERY_ITEM);
    // An empty list may be a detector's answer.
    if (flattener.outputs.empty() && !members_of(top_of(returned)))
        throw BadModel("it returns no tensor");
    return std::move(flattener.outputs);
}

void rename_outputs(std::vector<NamedTensor> &outputs, const recipe &recipe, int64_t items) {
    for (int item = 0; recipe.output_name_count > 0 && item < items; item++) {
        int count = 0;
        for (NamedTensor &output : outputs) {
            if (output.item != EVERY_ITEM && output.item != item) continue;
            if (count < recipe.output_name_count) output.name = recipe.output_names[count];
            count++;
        }
        if (count != recipe.output_name_count)
            throw BadModel(c10::str("it has ", count,
                                    " outputs, but its manifest's \"outputs\" names ",
                                    recipe.output_name_count));
    }
}

} // namespace saccade
