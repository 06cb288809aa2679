#include "runtime/torch/argument_checks.hpp"

#include "runtime/torch/faults.hpp"

#include <ATen/ScalarOps.h>
#include <ATen/ops/result_type.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

namespace saccade {
namespace {

using CheckedValues = c10::ArrayRef<c10::IValue>;

// Undefined unless it holds integers. A number takes its type from the other operand.
at::Tensor as_integers(const c10::IValue &value) {
    if (value.isInt()) return at::native::wrapped_scalar_tensor(value.toInt());
    bool is_integral =
        value.isTensor() && at::isIntegralType(value.toTensor().scalar_type(), false);
    return is_integral ? value.toTensor() : at::Tensor();
}

// Of integers, these would raise a signal. libtorch looks for a zero only in tensors.
void check_division(CheckedValues stack) {
    if (stack[0].isInt() && stack[1].isInt()) {
        TORCH_CHECK(stack[1].toInt() != 0, "division by zero");
        TORCH_CHECK(stack[0].toInt() != INT64_MIN || stack[1].toInt() != -1,
                    "a division of integers has overflowed");
        return;
    }
    if (stack[1].isInt() && stack[1].toInt() >= 0) return;
    at::Tensor dividend = as_integers(stack[0]), divisor = as_integers(stack[1]);
    if (!dividend.defined() || !divisor.defined() || !dividend.is_cpu() || !divisor.is_cpu())
        return;
    at::ScalarType type = at::result_type(dividend, divisor);
    if (type != at::kInt && type != at::kLong) return;
    at::Tensor negates = divisor.to(type).eq(-1);
    if (!negates.any().item<bool>()) return;
    at::Tensor is_least = dividend.to(type).eq(type == at::kInt ? INT32_MIN : INT64_MIN);
    TORCH_CHECK(!is_least.logical_and(negates).any().item<bool>(),
                "a division of integers has overflowed");
}

// oneDNN reads the weights at the sizes that the states imply.
void check_lstm(CheckedValues stack) {
    const at::Tensor &input = stack[0].toTensor();
    std::vector<at::Tensor> states = stack[1].toTensorVector(), weights = stack[2].toTensorVector();
    int64_t directions = stack[7].toBool() ? 2 : 1, layers = stack[4].toInt();
    int64_t outputs = states.at(0).size(2), cells = states.at(1).size(2);
    bool fits = input.dim() == 3 && layers > 0 && layers <= std::ssize(weights);
    for (const at::Tensor &state : states)
        fits = fits && state.dim() == 3 && state.size(0) == layers * directions &&
               state.size(1) == input.size(stack[8].toBool() ? 0 : 1);
    size_t next = 0;
    auto take = [&](at::IntArrayRef sizes) {
        return next < weights.size() && weights[next++].sizes() == sizes;
    };
    for (int64_t i = 0; fits && i < layers * directions; i++)
        fits = take({4 * cells, i < directions ? input.size(2) : directions * outputs}) &&
               take({4 * cells, outputs}) &&
               (!stack[3].toBool() || (take({4 * cells}) && take({4 * cells}))) &&
               (outputs == cells || take({outputs, cells}));
    TORCH_CHECK(fits, "an LSTM's input, states and weights do not fit one another");
}

struct Check {
    void (*run)(CheckedValues);
    size_t count;     // of the operator's first arguments, which it reads
    const char *name; // as an operator
};
constexpr Check division_check{check_division, 2, "saccade::check_division"};
constexpr Check lstm_check{check_lstm, 9, "saccade::check_lstm"};

const Check *check_for(const c10::FunctionSchema &schema) {
    if (schema.name() == "aten::lstm" && schema.overload_name() == "input") return &lstm_check;
    bool divides = mentions(schema.name(), {"div", "remainder", "fmod"});
    return divides && schema.arguments().size() > 1 ? &division_check : nullptr;
}

// It returns its first argument. Without a result it would need an effect, which hinders freezing.
torch::jit::Operator as_operator(const Check &check, const char *parameters) {
    auto operation = [&check](torch::jit::Stack &stack) {
        check.run(torch::jit::last(stack, check.count));
        torch::jit::drop(stack, check.count - 1);
    };
    return {c10::str(check.name, "(t(a) first, ", parameters, ") -> t(a)"), operation,
            c10::AliasAnalysisKind::FROM_SCHEMA};
}

const torch::jit::RegisterOperators check_operators({
    as_operator(division_check, "Any divisor"),
    as_operator(lstm_check, "Tensor[] states, Tensor[] weights, bool has_biases, int layers, "
                            "float dropout, bool train, bool bidirectional, bool batch_first"),
});

// Nearly all are, and a check between two operators would keep them from being fused.
bool is_safe_division(torch::jit::Node *node, const torch::jit::Module &module) {
    if (is_one_of(node, {"div", "div_", "divide", "divide_", "true_divide", "true_divide_"}) &&
        node->inputs().size() == 2)
        return true;
    std::optional<c10::IValue> divisor = resolve_constant(node->input(1), module);
    if (!divisor) return false;
    at::Tensor integers = as_integers(*divisor);
    return !integers.defined() || integers.to(at::kCPU, at::kLong).gt(0).all().item<bool>();
}

} // namespace

torch::jit::Operation guarded_operation(const torch::jit::Operator &found) {
    const Check *check = check_for(found.schema());
    if (!check) return found.getOperation();
    return [check, operation = found.getOperation()](torch::jit::Stack &stack) mutable {
        check->run(stack);
        operation(stack);
    };
}

void insert_argument_checks(const torch::jit::Module &module, torch::jit::Graph &graph) {
    std::vector<torch::jit::Node *> nodes;
    collect_nodes(graph.block(), nodes);
    for (torch::jit::Node *node : nodes) {
        const c10::FunctionSchema *schema = node->kind().is_aten() ? node->maybeSchema() : nullptr;
        const Check *check = schema ? check_for(*schema) : nullptr;
        if (!check || (check == &division_check && is_safe_division(node, module))) continue;
        torch::jit::WithInsertPoint before(node);
        node->replaceInput(0, insert_call(graph, check->name, node->inputs().slice(0, check->count),
                                          node->input(0)->type()));
    }
}

} // namespace saccade
