#include "runtime/torch/program.hpp"

#include "runtime/torch/batch_probe.hpp"
#include "runtime/torch/graph/tuning.hpp"

#include <c10/core/InferenceMode.h>

namespace saccade {
namespace {

constexpr int64_t max_loop_rounds = 65536;

struct OwnedProgram : ::program {
    OwnedProgram() : ::program{.scratch = {throw_failure, SIZE_MAX}} {
        graph_init(&graph, throw_failure);
    }
    OwnedProgram(const OwnedProgram &) = delete;
    ~OwnedProgram() {
        arena_free(&scratch);
        arena_free(&graph.arena);
    }
};

void check_tensor(const at::Tensor &tensor, const program_input &input) {
    if (input.rank == UNKNOWN_RANK) return;
    if (tensor.dim() != input.rank)
        throw WrongSize(
            c10::str("it was exported for ", input.name, " to have ", input.rank - 1, " axes"));
    for (int i = 0; i < input.rank; i++) {
        const auto &axis = input.axes[i];
        int64_t length = tensor.size(i);
        if (length >= axis.low && length <= axis.high) continue;
        bool is_short = length < axis.low;
        throw WrongSize(c10::str("it was exported for ", input.name, "'s axis ", i, " to be ",
                                 is_short ? axis.low : axis.high,
                                 axis.low == axis.high ? ""
                                 : is_short            ? " or more"
                                                       : " or less",
                                 ", not ", length));
    }
}

class Program final : public Network {
public:
    Program(program_reader *read, const model_file &file, bool is_bound, engine_facts &facts)
        : program_(std::make_shared<OwnedProgram>()) {
        c10::InferenceMode inference;
        read(program_.get(), &file);
        if (program_->graph.body->outputs.count != 1 ||
            program_->graph.body->parameters.count != program_->input_count)
            throw BadModel("its graph does not fit its inputs and outputs");
        if (!is_bound) program_batch_lone_image(program_.get());
        bind_untrusted(&program_->graph);
        graph_analyse(&program_->graph);
        describe(facts);
        arena_free(&program_->scratch);

        auto graph = std::make_shared<OwnedGraph>();
        copy_into(graph.get());
        Optimiser optimiser(graph);
        optimiser_prepare(&optimiser);
        plain_ = std::make_unique<Interpreter>(graph, Interpreter::Options{max_loop_rounds});
    }

    c10::IValue forward(const Arguments &arguments, bool tuned) override {
        return (tuned && tuned_ ? tuned_ : plain_)->run(assemble(arguments));
    }

    int tune(const Arguments &example, const engine_tuning &tuning) override {
        auto make_graph = [&](::graph *graph) { copy_into(graph); };
        auto stack = [&](int items) {
            return assemble(clone_arguments(pad_batch(example, items)));
        };
        Tuned tuned = tune_graph({make_graph, stack, max_loop_rounds}, tuning);
        tuned_ = std::move(tuned.interpreter);
        return tuned.swapped;
    }

    void drop_tuning() override {
        tuned_.reset();
    }

    bool is_reentrant() const override {
        return true;
    }

private:
    std::span<const program_input> inputs() const {
        return {program_->inputs, static_cast<size_t>(program_->input_count)};
    }

    void copy_into(::graph *graph) const {
        keep(graph->arena, program_);
        graph_copy(graph, &program_->graph);
    }

    void describe(engine_facts &facts) {
        program_traits found = program_inspect(program_.get(), &facts);
        traits.has_fixed_axes = true;
        traits.example_batch = found.example_batch;
        traits.runs_along_first_axis = found.runs_along_first_axis;
        traits.decides_by_value = facts.decides_by_value;
        if (found.why_unservable) traits.why_unservable = found.why_unservable;
    }

    torch::jit::Stack assemble(const Arguments &arguments) const {
        torch::jit::Stack stack;
        const double *number = arguments.numbers.values;
        for (size_t slot = 0; const program_input &input : inputs()) {
            if (!input.is_number) {
                const at::Tensor &tensor = arguments.at(slot++).tensor;
                check_tensor(tensor, input);
                stack.emplace_back(tensor);
            } else if (input.type == SCALAR_FLOAT64) {
                stack.emplace_back(*number++);
            } else if (input.type == SCALAR_BOOL) {
                stack.emplace_back(*number++ != 0);
            } else {
                stack.emplace_back(static_cast<int64_t>(*number++));
            }
        }
        return stack;
    }

    std::shared_ptr<OwnedProgram> program_;
    std::unique_ptr<Interpreter> plain_, tuned_;
};

} // namespace

std::unique_ptr<Network> load_program(program_reader *read, const model_file &file, bool is_bound,
                                      engine_facts &facts) {
    return std::make_unique<Program>(read, file, is_bound, facts);
}

} // namespace saccade
