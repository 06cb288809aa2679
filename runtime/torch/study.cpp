#include "runtime/torch/study.hpp"

#include "runtime/torch/faults.hpp"

#include <ATen/ops/cat.h>

#include <algorithm>

namespace saccade {
namespace {

using Returned = std::optional<c10::IValue>; // empty if the model threw

bool starts_with(const Returned &value, int64_t length) {
    return value && value->isTensor() && value->toTensor().defined() &&
           value->toTensor().dim() > 0 && value->toTensor().size(0) == length;
}

bool is_list_of(const Returned &value, int64_t length) {
    return value && value->isList() && static_cast<int64_t>(value->toListRef().size()) == length;
}

Returned counterpart(const Member &container, const Returned &other, const std::string &name) {
    auto members = other ? members_of({container.name, *other}) : std::nullopt;
    if (!members) return std::nullopt;
    auto found = std::ranges::find(*members, name, &Member::name);
    return found == members->end() ? std::nullopt : Returned(found->value);
}

// `first` is from a batch of `rows`, and `second` from one of second_rows.
bool is_list_by_item(const c10::IValue &first, int64_t rows, const Returned &second,
                     int64_t second_rows) {
    if (!is_list_of(first, rows)) return false;
    if (rows != second_rows && is_list_of(second, second_rows)) return true;
    // A trace fixes a list's length. Its entries then show whether they have a batch axis.
    const c10::IValue &entry = first.toListRef()[0];
    return entry.isGenericDict() ? !second : entry.isTensor() && !starts_with(entry, rows);
}

void learn(Layout &layout, const Member &first, int64_t rows, const Returned &second,
           int64_t second_rows) {
    if (is_list_by_item(first.value, rows, second, second_rows)) {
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

void collect_tensors(const c10::IValue &value, std::vector<at::Tensor> &tensors) {
    if (value.isTensor() && value.toTensor().defined()) tensors.push_back(value.toTensor());
    if (value.isScalar()) tensors.push_back(at::scalar_to_tensor(value.toScalar()));
    for (const Member &member : members_of({"", value}).value_or(std::vector<Member>()))
        collect_tensors(member.value, tensors);
}

// Copies, since an output may be the model's own state.
std::vector<at::Tensor> snapshot(const c10::IValue &returned) {
    std::vector<at::Tensor> tensors;
    collect_tensors(returned, tensors);
    for (at::Tensor &tensor : tensors)
        tensor = tensor.dequantize().to(at::kCPU, at::kDouble, false, /*copy=*/true).nan_to_num();
    return tensors;
}

bool are_close(const at::Tensor &a, const at::Tensor &b) {
    return a.sizes() == b.sizes() &&
           (a.numel() == 0 || a.allclose(b, 0, 1e-3 * a.abs().max().item<double>()));
}

// True if a batch of copies gives equal rows, and the item alone gives something else.
bool is_wrong_alone(const c10::IValue &alone, const c10::IValue &copies, int64_t rows,
                    bool names_batch) {
    std::vector<at::Tensor> singles = snapshot(alone);
    std::vector<at::Tensor> wholes = snapshot(copies);
    for (size_t i = 0; singles.size() == wholes.size() && i < singles.size(); i++) {
        if (!starts_with(wholes[i], rows) || !are_close(wholes[i][0], wholes[i][rows - 1]))
            continue;
        if (starts_with(singles[i], rows)) return true;
        if (names_batch && !are_close(wholes[i][0].squeeze(), singles[i].squeeze())) return true;
    }
    return false;
}

class Student {
public:
    Student(Network &network, Arguments batch) : network_(network), item_(std::move(batch)) {
        for (Argument &argument : item_) argument.tensor = argument.tensor.narrow(0, 0, 1);
    }

    Study study() {
        Returned alone = attempt([&] { return run_copies(1); });
        std::exception_ptr refusal = last_fault_;
        if (learn_fixed_batch(alone)) return study_;
        if (!alone) std::rethrow_exception(refusal);
        std::vector<at::Tensor> before;
        if (network_.habits.writes_its_state) before = snapshot(*alone);
        Returned pair = attempt([&] { return run_pair(); });
        learn(study_.layout, top_of(*alone), 1, pair ? Returned(top_of(*pair).value) : pair, 2);
        if (network_.habits.selects_by_value) check_on_blank();
        if (network_.habits.writes_its_state &&
            !std::ranges::equal(before, snapshot(run_copies(1)), are_close))
            throw BadModel("it keeps state between calls, so one request would change another's "
                           "answer; pass the state in and out as tensors");
        return study_;
    }

private:
    template <typename Run> Returned attempt(const Run &run) {
        try {
            return run();
        } catch (const std::exception &fault) {
            if (is_lack_of_memory(fault)) study_.final = false;
            last_fault_ = std::current_exception();
            return std::nullopt;
        }
    }

    // The model may write into its input.
    Arguments copy_item() const {
        Arguments copy = item_;
        for (Argument &argument : copy) argument.tensor = argument.tensor.clone();
        return copy;
    }

    c10::IValue run_copies(int64_t rows) {
        return network_.forward(pad_batch(copy_item(), rows), false);
    }

    // With another item first, so that a length that follows the values is unlikely to be 1 or 2.
    c10::IValue run_pair() {
        Arguments pair = item_;
        for (Argument &argument : pair) {
            const at::Tensor &item = argument.tensor;
            argument.tensor =
                at::cat({item.is_floating_point() ? item.flip(-1).mul_(0.5) : item, item});
        }
        return network_.forward(pair, false);
    }

    // Two like items may give lengths of 1 and 2 by chance. A blank one seldom gives 1 as well.
    void check_on_blank() {
        Arguments blank = copy_item();
        for (Argument &argument : blank)
            if (argument.tensor.is_floating_point()) argument.tensor.zero_();
        Returned returned = attempt([&] { return network_.forward(blank, false); });
        Layout seen;
        if (returned) learn(seen, top_of(*returned), 1, std::nullopt, 2);
        for (const auto &[name, axis] : seen.axes)
            if (axis == FirstAxis::other && study_.layout.axes.contains(name))
                study_.layout.axes[name] = axis;
    }

    bool learn_fixed_batch(const Returned &alone) {
        int64_t rows = network_.habits.example_batch;
        if (rows < 2 || rows > max_padded_batch || !study_.final) return false;
        bool names_batch = network_.habits.names_batch;
        // A large example batch is slow to run, so it takes some sign of trouble.
        std::vector<at::Tensor> singles;
        if (alone) collect_tensors(*alone, singles);
        auto has_rows = [&](const at::Tensor &tensor) { return starts_with(tensor, rows); };
        if (alone && !names_batch && std::ranges::none_of(singles, has_rows)) return false;
        Returned copies = attempt([&] { return run_copies(rows); });
        if (!copies && !alone) std::rethrow_exception(last_fault_);
        if (!copies || (alone && !is_wrong_alone(*alone, *copies, rows, names_batch))) return false;
        Member top = top_of(*copies);
        learn(study_.layout, top, rows, top.value, rows);
        study_.layout.padded_batch = rows;
        return true;
    }

    static constexpr int64_t max_padded_batch = 1024;
    Network &network_;
    Arguments item_;
    Study study_;
    std::exception_ptr last_fault_;
};

} // namespace

Study study_network(Network &network, const Arguments &batch) {
    return Student(network, batch).study();
}

Arguments pad_batch(Arguments batch, int64_t rows) {
    for (Argument &argument : batch) {
        int64_t items = argument.tensor.size(0);
        if (items >= rows) continue;
        std::vector<at::Tensor> parts(1 + rows - items, argument.tensor.narrow(0, items - 1, 1));
        parts[0] = argument.tensor;
        argument.tensor = at::cat(parts);
    }
    return batch;
}

} // namespace saccade
