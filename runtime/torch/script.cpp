// A TorchScript file as a network.
#include "runtime/torch/batch_probe.hpp"
#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/gpu/tuning.hpp"
#include "runtime/torch/literals.hpp"
#include "runtime/torch/transposed.hpp"

#include <c10/core/InferenceMode.h>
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
        inspect_inputs(plain_, *graph, signature_->seeds, facts);
        traits = inspect_traits(plain_, *graph, *signature_, training, facts);
        swap_transposed_convolutions(*plain_.get_method("forward").graph());
        if (traits.writes_its_state) as_loaded_ = plain_.deepcopy();
    }

    c10::IValue forward(const Arguments &arguments, bool tuned) override {
        Arguments given = arguments;
        // Their memory is only lent, and such a model may keep them.
        if (traits.writes_its_state)
            for (Argument &argument : given) argument.tensor = argument.tensor.clone();
        return (tuned && tuned_ ? *tuned_ : plain_).forward(signature_->assemble(given));
    }

    int tune(const Arguments &example, const engine_tuning &tuning) override {
        Tunable tunable = {plain_, [&](const torch::jit::Module &frozen, int items) {
                               return stack_for(frozen, pad_batch(example, items));
                           }};
        if (attached_device().is_cuda()) {
            TunedModule tuned = tune_for_gpu(tunable, tuning);
            tuned_ = tuned.module;
            return tuned.swapped;
        }
        torch::jit::Module frozen = freeze_copy(plain_);
        int swapped = swap_cpu_kernels(frozen.get_method("forward").graph(),
                                       tunable.stack(frozen, 1), tuning);
        if (swapped > 0) tuned_ = frozen;
        return swapped;
    }

    void drop_tuning() override {
        tuned_.reset();
    }

    bool is_reentrant() const override {
        return !traits.writes_its_state;
    }

    void forget() override {
        c10::InferenceMode as_at_load(false);
        if (as_loaded_) plain_ = as_loaded_->deepcopy();
    }

private:
    torch::jit::Stack stack_for(const torch::jit::Module &frozen, Arguments example) const {
        if (traits.writes_its_state) return {};
        for (Argument &argument : example)
            argument.tensor = argument.tensor.clone(); // which it may overwrite
        torch::jit::Stack stack = signature_->assemble(example);
        stack.insert(stack.begin(), frozen._ivalue());
        frozen.get_method("forward").function().getSchema().checkAndNormalizeInputs(
            stack); // which adds defaults
        return stack;
    }

    torch::jit::Module plain_; // as the user's own Python would run it, but for transposed.hpp
    std::optional<torch::jit::Module> tuned_, as_loaded_;
    std::unique_ptr<Signature> signature_;
};

} // namespace

std::unique_ptr<Network> load_script(const Archive &archive, engine_facts &facts) {
    return std::make_unique<Script>(archive, facts);
}

} // namespace saccade
