// A network as an I/O binding presents it: with a batch axis first, and a dict of named outputs.
#include "runtime/torch/deferral.hpp"
#include "runtime/torch/layout.hpp"
#include "runtime/torch/network.hpp"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <span>

namespace saccade {
namespace {

using Lengths = std::vector<int64_t>;

c10::IntArrayRef lengths_of(const dims &shape) {
    return {shape.lengths, static_cast<size_t>(shape.rank)};
}

// `to`, with the free lengths that `found` has where `from` is free. Nothing if it does not fit.
std::optional<Lengths> translate(c10::IntArrayRef found, const dims &from, const dims &to) {
    Lengths lengths = lengths_of(to).vec();
    for (int axis = 0; axis < from.rank; axis++) {
        if (from.lengths[axis] >= 0) continue;
        if (std::ssize(found) != from.rank) return std::nullopt;
        *std::ranges::find(lengths, -1) = found[axis];
    }
    if (c10::multiply_integers(lengths) != c10::multiply_integers(found)) return std::nullopt;
    return lengths;
}

void collect_leaves(const Member &member, std::vector<Member> &leaves) {
    auto members = members_of(member);
    if (!members) return leaves.push_back(member);
    for (const Member &inner : *members) collect_leaves(inner, leaves);
}

// The halves travel as float32, and a GPU's --precision may make them of any float.
void check_type(const bound_tensor &output, at::ScalarType type) {
    bool is_half = type == at::kHalf || type == at::kBFloat16;
    if ((is_half ? DT_FLOAT32 : dtype_of(type)) == output.dtype) return;
    throw BadModel(c10::str("its output ", output.name, " is of type ", type,
                            "; correct its data_type in config.pbtxt"));
}

class BoundNetwork final : public Network {
public:
    BoundNetwork(std::unique_ptr<Network> inner, const io_binding &binding)
        : inner_(std::move(inner)), binding_(binding) {
        traits = inner_->traits;
        // What the file shows of a first axis says nothing where that is not a batch.
        if (binding.is_unbatched) traits = {.writes_its_state = traits.writes_its_state};
    }

    c10::IValue forward(const Arguments &arguments, bool tuned) override {
        int64_t rows = arguments[0].tensor.size(0);
        if (binding_.is_unbatched && rows != 1) throw BadModel("it takes no batch");
        Deferral none(nullptr); // since reshaping an output may read it
        c10::IValue returned = inner_->forward(shape_inputs(arguments), tuned);
        std::vector<Member> leaves;
        collect_leaves({"", returned}, leaves);
        c10::Dict<std::string, at::Tensor> outputs;
        for (const bound_tensor *output : std::span(binding_.outputs, binding_.output_count)) {
            at::Tensor tensor = pick(*output, leaves, returned.isGenericDict());
            check_type(*output, tensor.scalar_type());
            outputs.insert(output->name, shape_output(*output, tensor, rows));
        }
        return outputs;
    }

    int tune(const Arguments &example, const engine_tuning &tuning) override {
        return inner_->tune(shape_inputs(example), tuning);
    }

    void drop_tuning() override {
        inner_->drop_tuning();
    }

    bool is_reentrant() const override {
        return inner_->is_reentrant();
    }

    void forget() override {
        inner_->forget();
    }

private:
    Arguments shape_inputs(Arguments arguments) const {
        for (Argument &argument : arguments) argument.tensor = shape_input(argument);
        return arguments;
    }

    at::Tensor shape_input(const Argument &argument) const {
        std::span inputs(binding_.inputs, binding_.input_count);
        const bound_tensor &input = **std::ranges::find_if(
            inputs, [&](const bound_tensor *one) { return argument.name == one->name; });
        Lengths item = argument.tensor.sizes().slice(1).vec();
        // An image has three axes, even where the input has a first one of its own.
        if (std::ssize(item) < input.outer.rank) item.insert(item.begin(), 1);
        std::optional<Lengths> lengths = translate(item, input.outer, input.inner);
        if (!lengths) throw WrongSize(argument.name + " does not fit its dims");
        if (!binding_.is_unbatched) lengths->insert(lengths->begin(), argument.tensor.size(0));
        return argument.tensor.reshape(*lengths);
    }

    at::Tensor pick(const bound_tensor &output, const std::vector<Member> &leaves,
                    bool has_keys) const {
        auto found =
            has_keys ? std::ranges::find(leaves, output.name, &Member::name) : leaves.end();
        if (found == leaves.end() && (!has_keys || binding_.numbers_outputs) &&
            output.position < std::ssize(leaves))
            found = leaves.begin() + output.position;
        if (found == leaves.end()) {
            std::string keys;
            for (const Member &leaf : leaves) keys += (keys.empty() ? " (" : ", ") + leaf.name;
            throw BadModel(c10::str("it returns ", leaves.size(),
                                    leaves.size() == 1 ? " value" : " values",
                                    has_keys && !keys.empty() ? keys + ")" : "", ", and so no ",
                                    output.name, "; correct that output in config.pbtxt"));
        }
        if (found->value.isTensor() && found->value.toTensor().defined())
            return found->value.toTensor();
        throw BadModel(c10::str("its output ", output.name, " is a ", found->value.tagKind(),
                                ", not a tensor"));
    }

    at::Tensor shape_output(const bound_tensor &output, const at::Tensor &tensor,
                            int64_t rows) const {
        bool has_batch = !binding_.is_unbatched || (binding_.is_for_head && starts_with(tensor, 1));
        at::Tensor batch = has_batch ? tensor : tensor.unsqueeze(0);
        if (!output.is_reshaped || binding_.is_for_head) return batch;
        std::optional<Lengths> lengths;
        if (starts_with(batch, rows))
            lengths = translate(batch.sizes().slice(1), output.inner, output.outer);
        if (!lengths)
            throw BadModel(c10::str("its output ", output.name, " has the shape ", tensor.sizes(),
                                    ", which does not fit its reshape in config.pbtxt, ",
                                    lengths_of(output.inner), has_batch ? " for each item" : ""));
        lengths->insert(lengths->begin(), rows);
        return batch.reshape(*lengths);
    }

    std::unique_ptr<Network> inner_;
    const io_binding &binding_;
};

} // namespace

std::unique_ptr<Network> apply_io_binding(std::unique_ptr<Network> network,
                                          const io_binding &binding) {
    return std::make_unique<BoundNetwork>(std::move(network), binding);
}

} // namespace saccade
