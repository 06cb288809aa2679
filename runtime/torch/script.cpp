// A TorchScript file as a network.
#include "runtime/torch/argument_checks.hpp"
#include "runtime/torch/batch_probe.hpp"
#include "runtime/torch/faults.hpp"
#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/graph.hpp"
#include "runtime/torch/graph/lifting.hpp"
#include "runtime/torch/graph/tuning.hpp"
#include "runtime/torch/literals.hpp"
#include "runtime/torch/loop_limit.hpp"
#include "runtime/torch/state.hpp"
#include "runtime/torch/transposed.hpp"

#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/import_read.h>

namespace saccade {
namespace {

// A trace keeps its arguments' types and shapes, though not their values. Freezing drops them.
std::vector<c10::IValue> read_examples(const Archive &archive) {
    if (!archive.reader->hasRecord("traced_inputs.pkl")) return {};
    try {
        c10::IValue methods =
            torch::jit::readArchiveAndTensors("traced_inputs", "", "traced_inputs/", std::nullopt,
                                              std::nullopt, at::kMeta, *archive.reader);
        return methods.toGenericDict().at("forward").toListRef().vec();
    } catch (const std::exception &) {
        return {}; // They are only hints.
    }
}

class Script final : public Network {
public:
    Script(const Archive &archive, engine_facts &facts)
        // The weights are copied in the compute stream, so they are there before any run.
        : plain_(torch::jit::load(archive.source, attached_device())) {
        bool training = plain_.hasattr("training") && plain_.is_training();
        if (plain_.hasattr("training")) plain_.eval();
        if (!plain_.find_method("forward")) throw BadModel("it has no forward method");
        retarget(plain_, attached_device(), facts);

        auto graph = plain_.get_method("forward").graph()->copy();
        fold_settings(plain_, graph);
        signature_ = std::make_unique<Signature>(plain_, *graph, read_examples(archive), facts);
        follow_cast_weights(plain_, *graph, signature_->seeds, facts);
        inspect_inputs(plain_, *graph, signature_->seeds, facts);
        traits = inspect_traits(plain_, *graph, *signature_, training, facts);

        torch::jit::Graph &served = *plain_.get_method("forward").graph();
        swap_transposed_convolutions(served);
        count_steps(served, signature_->numbers_in(served));
        insert_argument_checks(plain_, served);
        if (attached_device().is_cpu()) guard_int8_layers(plain_, served);
        if (traits.writes_its_state) plain_state_ = SavedState(plain_);
    }

    c10::IValue forward(const Arguments &arguments, bool tuned) override {
        reset_steps(arguments.numbers.given != 0);
        torch::jit::Stack stack =
            signature_->assemble(traits.writes_its_state ? clone_arguments(arguments) : arguments);
        return tuned && tuned_ ? tuned_->run(std::move(stack)) : plain_.forward(std::move(stack));
    }

    int tune(const Arguments &example, const engine_tuning &tuning) override {
        drop_tuning();
        forget();
        reset_steps(false);
        // Freezing copies a module, unless it is frozen already.
        torch::jit::Module frozen =
            torch::jit::freeze(plain_.hasattr("training") ? plain_ : plain_.clone(), std::nullopt,
                               /*optimize_numerics=*/false);
        if (traits.writes_its_state) tuned_state_ = SavedState(frozen);
        auto stack = [&](int items) {
            forget();
            return signature_->assemble(clone_arguments(pad_batch(example, items)));
        };
        Tuned tuned = tune_graph({std::bind_front(lift_forward, frozen), stack}, tuning);
        tuned_ = std::move(tuned.interpreter);
        return tuned.swapped;
    }

    void drop_tuning() override {
        tuned_.reset();
        tuned_state_ = {};
    }

    bool is_reentrant() const override {
        return !traits.writes_its_state;
    }

    void forget() override {
        plain_state_.restore();
        tuned_state_.restore();
    }

private:
    torch::jit::Module plain_; // as the user's own Python would run it, but for transposed.hpp
    std::unique_ptr<Interpreter> tuned_;
    SavedState plain_state_, tuned_state_;
    std::unique_ptr<Signature> signature_;
};

} // namespace

std::unique_ptr<Network> load_script(const Archive &archive, engine_facts &facts) {
    if (mentions(archive.code, {"ops.vulkan_prepack.", "ops.metal_prepack.", "classes.vulkan.",
                                "classes.metal."}))
        throw BadModel(c10::str("optimize_for_mobile has made it for a phone's GPU, with Vulkan or "
                                "Metal; ",
                                without_mobile_step));
    try {
        return std::make_unique<Script>(archive, facts);
    } catch (const BadModel &) {
        throw;
    } catch (const std::exception &fault) {
        // Some builds of libtorch have XNNPACK, and serve such a file.
        if (is_lack_of_memory(fault) ||
            !mentions(archive.code, {"ops.prepacked.", "classes.xnnpack."}))
            throw;
        throw BadModel(c10::str("optimize_for_mobile has given it XNNPACK's operators, which this "
                                "libtorch cannot run; ",
                                without_mobile_step));
    }
}

} // namespace saccade
