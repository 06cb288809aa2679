#include "runtime/torch/batch_probe.hpp"

#include "runtime/torch/faults.hpp"
#include "runtime/torch/outputs.hpp"

#include <ATen/ScalarOps.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <algorithm>

namespace saccade {
namespace {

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

bool are_close(const at::Tensor &a, const at::Tensor &b, double tolerance = 1e-3) {
    return a.sizes() == b.sizes() &&
           (a.numel() == 0 || a.allclose(b, 0, tolerance * a.abs().max().item<double>()));
}

bool all_close(const std::vector<at::Tensor> &a, const std::vector<at::Tensor> &b,
               double tolerance) {
    return std::ranges::equal(
        a, b, [&](const auto &one, const auto &other) { return are_close(one, other, tolerance); });
}

Arguments join_items(const std::vector<Arguments> &items) {
    Arguments batch = items[0];
    for (size_t i = 0; i < batch.size(); i++) {
        std::vector<at::Tensor> parts;
        parts.reserve(items.size());
        for (const Arguments &item : items) parts.push_back(item[i].tensor);
        batch[i].tensor = at::cat(parts);
    }
    return batch;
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

// From 0 to 1, or only those two in a type of whole numbers, which may be indices. It is the same
// every time, and leaves the model's own random numbers alone.
at::Tensor noise_like(const at::Tensor &item) {
    constexpr int64_t prime = 65521;
    constexpr int64_t step = 40523;
    at::Tensor levels = at::arange(1, item.numel() + 1, item.options().dtype(at::kLong));
    levels.mul_(step).remainder_(prime).square_().remainder_(prime);
    at::Tensor noise = levels.to(at::kFloat).div_(prime).view(item.sizes());
    return (item.is_floating_point() ? noise : noise.round_()).to(item.scalar_type());
}

class Prober {
public:
    Prober(Network &network, Arguments batch, bool compares_items)
        : network_(network), traits_(network.traits), item_(std::move(batch)),
          compares_items_(compares_items) {
        for (Argument &argument : item_) argument.tensor = argument.tensor.narrow(0, 0, 1);
    }

    BatchProbe probe_batch() {
        Returned alone = attempt({item_});
        std::exception_ptr refusal = last_fault_;
        if (!learn_fixed_batch(alone)) {
            if (!alone) std::rethrow_exception(refusal);
            learn_free_batch(*alone);
        }
        if (traits_.writes_its_state) check_state();
        return probe_;
    }

private:
    // The batch is a copy, since the model may write into it.
    c10::IValue run(const std::vector<Arguments> &items, bool forgets = true) {
        if (forgets) network_.forget();
        return network_.forward(pad_batch(join_items(items), probe_.layout.padded_batch), false);
    }

    Returned attempt(const std::vector<Arguments> &items) {
        try {
            return run(items);
        } catch (const std::exception &fault) {
            if (is_lack_of_memory(fault)) probe_.final = false;
            last_fault_ = std::current_exception();
            return std::nullopt;
        }
    }

    // Another item: mirrored, with its floats times the gain. A gain of 0 clears integers too.
    Arguments varied(double gain) const {
        Arguments other = item_;
        for (Argument &argument : other)
            if (argument.tensor.is_floating_point())
                argument.tensor = argument.tensor.flip(-1).mul_(gain);
            else if (gain == 0)
                argument.tensor = argument.tensor.new_zeros(argument.tensor.sizes());
        return other;
    }

    bool learn_fixed_batch(const Returned &alone) {
        constexpr int64_t max_padded_batch = 1024;
        constexpr int64_t max_guessed_batch = 16;
        int64_t rows = traits_.example_batch ? traits_.example_batch : traits_.named_batch;
        if (rows < 2 || rows > max_padded_batch || !probe_.final) return false;
        // A large batch is slow to run, so it takes some sign of trouble.
        std::vector<at::Tensor> singles;
        if (alone) collect_tensors(*alone, singles);
        auto has_rows = [&](const at::Tensor &tensor) { return starts_with(tensor, rows); };
        bool suspect = traits_.named_batch && (traits_.example_batch || rows <= max_guessed_batch);
        if (alone && !suspect && std::ranges::none_of(singles, has_rows)) return false;
        Returned copies = attempt(std::vector(rows, item_));
        if (!copies && !alone && traits_.example_batch) std::rethrow_exception(last_fault_);
        if (!copies || (alone && !is_wrong_alone(*alone, *copies, rows, traits_.named_batch > 0)))
            return false;
        probe_.layout = learn_layout(*copies, rows, copies, rows);
        probe_.layout.padded_batch = rows;
        return true;
    }

    void learn_free_batch(const c10::IValue &alone) {
        // With another item first, so that a length that follows the values is seldom 1 or 2.
        Returned pair = attempt({varied(0.5), item_});
        if (!pair) check_batch_is_not_channels();
        probe_.layout = learn_layout(alone, 1, pair, 2);
        if (compares_items_ && pair && !agrees(alone, *pair, 1, 2))
            probe_.layout.why_mixed = "an item changes its neighbour's answer";
        if (traits_.has_one_in_second_axis && pair && !agrees(alone, *pair, 1, 2))
            throw BadModel(sequence_first);
        if (traits_.decides_by_value) try_extremes(alone);
        if (traits_.example_batch > 1 && traits_.named_batch && !traits_.folds_into_batch &&
            !probe_.layout.keeps_batch_axes())
            throw BadModel(c10::str("its batch size of ", traits_.named_batch,
                                    " is traced in, and an output has no batch axis; trace it with "
                                    "a batch of one item"));
    }

    // A convolution takes an item with no batch axis too. So where it has one input channel, a
    // batch of one item that lacks an axis passes for that channel. Only a second item shows it.
    void check_batch_is_not_channels() const {
        if (std::ranges::none_of(item_, &Argument::may_lack_an_axis)) return;
        try {
            std::rethrow_exception(last_fault_);
        } catch (const std::exception &fault) {
            if (is_lack_of_memory(fault)) throw;
            if (mentions(fault.what(), {"but got 2 channels", "to match num_features (1)"}))
                throw WrongSize("it lacks an axis, so that the first convolution would take the "
                                "batch for its one channel, and the channels for a side");
        }
    }

    // One item's outputs, or nothing if they cannot be told from the others'.
    std::optional<std::vector<at::Tensor>> share(const c10::IValue &returned, int item,
                                                 int64_t rows) const {
        std::vector<at::Tensor> own;
        try {
            for (const NamedTensor &output : flatten_outputs(returned, probe_.layout, false, rows,
                                                             rows, item_[0].tensor.device()))
                if (output.item == item || output.item == EVERY_ITEM)
                    own.push_back(output.item == item ? output.tensor : output.tensor[item]);
        } catch (const BadModel &) {
            return std::nullopt;
        }
        return snapshot(own);
    }

    bool agrees(const c10::IValue &alone, const c10::IValue &batch, int item, int64_t rows) const {
        auto expected = share(alone, 0, 1);
        auto found = share(batch, item, rows);
        // Where they cannot be told apart, no batch is served anyway.
        return !expected || !found || all_close(*expected, *found, 1e-3);
    }

    // A blank item shows a length that was 1 by chance. That and a bright one also show a model
    // that pads its items to one length, or guesses their range from the whole batch.
    void try_extremes(const c10::IValue &alone) {
        for (const Arguments &extreme : {varied(0), varied(255)}) {
            Returned own = attempt({extreme});
            if (!own) continue;
            for (const auto &[name, axis] : learn_layout(*own, 1, std::nullopt, 2).axes)
                if (axis == FirstAxis::other && probe_.layout.axes.contains(name))
                    probe_.layout.axes[name] = axis;
            Returned pair = attempt({item_, extreme});
            if (pair && !(agrees(alone, *pair, 0, 2) && agrees(*own, *pair, 1, 2)))
                probe_.layout.why_mixed = "a blank or a bright item changes its neighbour's answer";
        }
    }

    // A cache, such as YOLO's grid, passes. What an earlier item leaves behind does not.
    void check_state() {
        std::vector<at::Tensor> fresh = snapshot(run({item_}));
        attempt({varied(0.5)});
        if (!all_close(fresh, snapshot(run({item_}, false)), 1e-6))
            throw BadModel("it keeps state between calls, so one request would change another's "
                           "answer; pass the state in and out as tensors");
    }

    Network &network_;
    const GraphTraits &traits_;
    Arguments item_;
    bool compares_items_;
    BatchProbe probe_;
    std::exception_ptr last_fault_;
};

} // namespace

BatchProbe probe_batch_axes(Network &network, const Arguments &batch) {
    return Prober(network, batch, false).probe_batch();
}

BatchProbe probe_like(Network &network, const Arguments &batch) {
    Arguments noise = batch;
    for (Argument &argument : noise) argument.tensor = noise_like(argument.tensor.narrow(0, 0, 1));
    try {
        return Prober(network, noise, true).probe_batch();
    } catch (const BadModel &) {
        throw;
    } catch (const WrongSize &) {
        throw;
    } catch (const std::exception &) {
        return Prober(network, batch, true).probe_batch();
    }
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
