#include "runtime/torch/graph/interpreter.hpp"

#include "runtime/torch/graph/kernel_calls.hpp"
#include "runtime/torch/layout.hpp"

namespace saccade {

using torch::jit::Stack;

struct Interpreter::Steps {
    explicit Steps(const ::block *own);

    const ::block *block;
    std::vector<Step> steps;
    std::vector<Operand> outputs;
};

struct Interpreter::Step {
    explicit Step(const ::node *own)
        : node(own), callee(static_cast<Callee *>(own->handle)),
          is_loop(node_is(own, "prim::Loop")), reads_sizes(node_reads_sizes(own)) {
        const c10::FunctionSchema *schema = callee ? callee->schema : nullptr;
        for (int i = 0; i < node->argument_count; i++)
            operands.emplace_back(node->arguments[i].value,
                                  schema ? schema->arguments()[i].type() : nullptr);
        for (const ::block *block : node->blocks)
            if (block) blocks.emplace_back(block);
    }

    void call(Stack &stack) const {
        callee->operation(stack);
        TORCH_CHECK(std::ssize(stack) == node->results.count, node->name, " gave ", stack.size(),
                    " results");
    }

    const ::node *node;
    Callee *callee;
    bool is_loop, reads_sizes;
    std::vector<Operand> operands;
    std::vector<Steps> blocks;
};

Interpreter::Steps::Steps(const ::block *own) : block(own) {
    for (const ::node *node = block->first; node; node = node->next) steps.emplace_back(node);
    for (const ::value *output : items_of(block->outputs)) outputs.emplace_back(output, nullptr);
}

namespace {

constexpr size_t max_reused_bytes = size_t{16} << 20;

size_t bytes_held(const c10::IValue &value) {
    if (value.isTensor()) return has_view(value.toTensor()) ? value.toTensor().nbytes() : 0;
    size_t bytes = 0;
    for (const c10::IValue &entry : entries_of(value)) bytes += bytes_held(entry);
    return bytes;
}

void read_operands(const std::vector<Operand> &operands, const Slots &slots, Stack &stack) {
    stack.clear();
    for (const Operand &operand : operands) stack.push_back(operand.get(slots));
}

bool is_true(const c10::IValue &condition) {
    return condition.isTensor() ? condition.toTensor().is_nonzero() : condition.toScalar().toBool();
}

} // namespace

class Interpreter::Run {
public:
    Run(const Interpreter &interpreter, bool keeps_views)
        : interpreter_(interpreter), owner_(interpreter.graph_), keeps_views_(keeps_views),
          slots_(interpreter.graph_->value_count), rounds_left_(interpreter.options_.max_rounds) {
        // Nothing that one request writes may reach the next.
        for (const ::value *state : interpreter.written_constants_)
            slots_[state->id] = constant_of(state).toTensor().clone();
        std::scoped_lock lock(interpreter.mutex_);
        earlier_ = interpreter.from_sizes_;
    }

    c10::IValue finish(Stack stack) {
        run_block(*interpreter_.body_, stack);
        if (!earlier_ && !from_sizes_.empty() && reused_bytes_ <= max_reused_bytes) {
            auto kept = std::make_shared<const Stack>(std::move(from_sizes_));
            std::scoped_lock lock(interpreter_.mutex_);
            interpreter_.from_sizes_.swap(kept);
        }
        return stack.at(0);
    }

private:
    // The stack has its parameters, and then its outputs.
    void run_block(const Steps &block, Stack &stack) {
        store(block.block->parameters, stack);
        for (const Step &step : block.steps) {
            if (step.node->follows_sizes && interpreter_.options_.reuses_sizes)
                reuse_or_run(step, stack);
            else
                run_step(step, stack);
            store(step.node->results, stack);
            for (const ::value *dead : items_of(step.node->dead)) slots_[dead->id] = {};
        }
        read_operands(block.outputs, slots_, stack);
        for (const ::value *output : items_of(block.block->outputs))
            if (value_block(output) == block.block) slots_[output->id] = {};
    }

    void run_step(const Step &step, Stack &stack) {
        read_operands(step.operands, slots_, stack);
        if (step.callee) return step.call(stack);
        if (step.is_loop) return run_loop(step.blocks[0], stack);
        if (step.node->kernel && run_kernel(step.node, stack, slots_, owner_)) return;
        run_block(step.blocks[step.node->kernel || is_true(stack[0]) ? 0 : 1], stack);
    }

    void run_loop(const Steps &body, Stack &stack) {
        int64_t most = stack[0].toInt();
        stack.erase(stack.begin());
        for (int64_t round = 0; round < most && is_true(stack[0]); round++) {
            TORCH_CHECK(rounds_left_-- > 0, "its loops would take more than ",
                        interpreter_.options_.max_rounds, " steps");
            stack[0] = round;
            run_block(body, stack);
        }
        stack.erase(stack.begin());
    }

    // Sizes are always read. For as long as they are the earlier run's, so is all that follows.
    void reuse_or_run(const Step &step, Stack &stack) {
        auto next = static_cast<std::ptrdiff_t>(used_);
        used_ += step.node->results.count;
        if (earlier_ && !step.reads_sizes)
            return stack.assign(earlier_->begin() + next,
                                earlier_->begin() + next + step.node->results.count);
        run_step(step, stack);
        if (earlier_ && stack[0] == (*earlier_)[next]) return;
        if (earlier_) {
            for (const c10::IValue &same : std::span(*earlier_).first(next)) remember(same);
            earlier_.reset();
        }
        for (const c10::IValue &result : stack) remember(result);
    }

    void remember(const c10::IValue &result) {
        reused_bytes_ += bytes_held(result);
        if (reused_bytes_ <= max_reused_bytes) from_sizes_.push_back(result);
    }

    void store(const ::values &values, Stack &stack) {
        for (int i = 0; i < values.count; i++) {
            ::value *value = values.items[i];
            if (keeps_views_ && stack[i].isTensor() && has_view(stack[i].toTensor())) {
                if (!value->view) value->view = ARENA_NEW(&interpreter_.graph_->arena, ::view, 1);
                *value->view = view_of(stack[i].toTensor());
                value->view->data = nullptr;
            }
            slots_[value->id] = std::move(stack[i]);
        }
    }

    const Interpreter &interpreter_;
    std::shared_ptr<const void> owner_;
    bool keeps_views_;
    Slots slots_;
    int64_t rounds_left_;

    std::shared_ptr<const Stack> earlier_; // null once a size has differed
    size_t used_ = 0, reused_bytes_ = 0;
    Stack from_sizes_;
};

Interpreter::Interpreter(std::shared_ptr<OwnedGraph> graph, Options options)
    : graph_(std::move(graph)), options_(options) {
    graph_analyse(graph_.get());
    graph_plan_memory(graph_.get());
    body_ = std::make_unique<Steps>(graph_->body);
    std::set<const ::value *> written;
    auto note_written = [](::value *value, void *found) {
        if (value->kind == VALUE_TENSOR && value->is_written)
            static_cast<decltype(written) *>(found)->insert(value);
    };
    for (const ::node *node = graph_->body->first; node; node = node->next)
        visit_reads(node, note_written, &written);
    written_constants_.assign(written.begin(), written.end());
}

Interpreter::~Interpreter() = default;

c10::IValue Interpreter::run(Stack inputs) const {
    TORCH_CHECK(std::ssize(inputs) == graph_->body->parameters.count);
    return Run(*this, false).finish(std::move(inputs));
}

c10::IValue Interpreter::run_example(Stack inputs) {
    TORCH_CHECK(std::ssize(inputs) == graph_->body->parameters.count);
    return Run(*this, true).finish(std::move(inputs));
}

void evaluate_node(::node *node) {
    Stack stack;
    try {
        Interpreter::Step step(node);
        read_operands(step.operands, {}, stack);
        step.call(stack);
    } catch (const std::exception &) {
        return; // It fails again if a request reaches it.
    }
    for (int i = 0; i < node->results.count; i++)
        node->results.items[i]->replacement = make_constant(node->block->graph, stack[i]);
}

} // namespace saccade
