#include "runtime/torch/graph/lifting.hpp"

#include "runtime/torch/graph.hpp"
#include "runtime/torch/graph/binding.hpp"
#include "runtime/torch/graph/vetting.hpp"

#include <torch/csrc/jit/runtime/interpreter.h>

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Stack;
using torch::jit::Value;

const torch::jit::Operator *plain_operator(const Node *node) {
    const torch::jit::Operator *found = node->maybeOperator();
    bool is_plain = found && !found->schema().is_vararg() && !found->schema().is_varret() &&
                    found->aliasAnalysisKind() != c10::AliasAnalysisKind::INTERNAL_SPECIAL_CASE &&
                    found->schema().arguments().size() == node->inputs().size() &&
                    found->schema().returns().size() == node->outputs().size();
    return is_plain ? found : nullptr;
}

// Then each operator can be given the items themselves, and passes can see them.
bool is_only_passed(const Value *list) {
    return std::ranges::all_of(list->uses(), [](const torch::jit::Use &use) {
        const torch::jit::Operator *found = plain_operator(use.user);
        if (!found || !found->isC10Op()) return false;
        const c10::Argument &parameter = found->schema().arguments()[use.offset];
        return !parameter.alias_info() && without_optional(parameter.type())->cast<c10::ListType>();
    });
}

// One of TorchScript's own instructions, which only its interpreter has.
torch::jit::Operation interpret_alone(Node *node) {
    auto alone = std::make_shared<torch::jit::Graph>();
    Node *copy = alone->appendNode(alone->createClone(
        node, [&](Value *input) { return alone->addInput()->setType(input->type()); }));
    for (Value *output : copy->outputs()) alone->registerOutput(output);
    return [code = torch::jit::Code(alone, "node")](Stack &stack) {
        torch::jit::InterpreterState(code).run(stack);
    };
}

// The two ends of a `with` statement.
torch::jit::Operation call_context_manager(Node *node) {
    bool enters = node->kind() == c10::prim::Enter;
    torch::jit::Function *method = &node->input(0)->type()->expectRef<c10::ClassType>().getMethod(
        enters ? "__enter__" : "__exit__");
    return [method, enters](Stack &stack) {
        if (!enters) stack.resize(4);
        method->run(stack);
    };
}

Access access_of(const Node *node) {
    bool only_keeps = is_one_of(node, {"ListConstruct", "TupleConstruct", "DictConstruct",
                                       "TupleUnpack", "TupleIndex", "TupleSlice", "unchecked_cast",
                                       "unchecked_unwrap_optional", "isinstance", "GetAttr",
                                       "CreateObject", "Uninitialized", "format", "tolist"});
    return only_keeps ? Access::keeps : Access::writes;
}

class Lifter {
public:
    explicit Lifter(::graph *graph) : graph_(graph) {
    }

    void define(const Value *value, ::value *lifted) {
        lifted_[value] = lifted;
    }

    void lift_block(torch::jit::Block *from, ::block *to) {
        for (Value *parameter : from->inputs())
            if (!lifted_.contains(parameter)) define(parameter, block_add_parameter(to));
        for (Node *node : from->nodes()) lift_node(node, to);
        for (Value *output : from->outputs()) block_add_output(to, lifted_.at(output));
    }

private:
    void lift_node(Node *node, ::block *block) {
        std::vector<::value *> inputs;
        for (Value *input : node->inputs()) inputs.push_back(lifted_.at(input));
        auto count = static_cast<int>(inputs.size());
        if (node->kind() == c10::prim::Constant) {
            auto constant = torch::jit::toIValue(node->output());
            return define(node->output(), make_constant(graph_, constant.value_or(c10::IValue())));
        }
        if (node->kind() == c10::prim::ListConstruct && is_only_passed(node->output()))
            return define(node->output(), graph_list(graph_, inputs.data(), count));

        ::node *lifted =
            block_add_node(block, node->kind().toQualString(), inputs.data(), count, 0);
        for (Value *output : node->outputs()) define(output, node_add_result(lifted));
        bool is_own = node->kind() == c10::prim::If || node->kind() == c10::prim::Loop ||
                      node->kind() == c10::prim::ListUnpack;
        if (!is_own && !node->blocks().empty())
            throw BadModel(c10::str("it has a ", node->kind().toQualString()));
        for (torch::jit::Block *inner : node->blocks()) lift_block(inner, node_add_block(lifted));
        if (is_own) {
            bind_node(lifted);
        } else if (node->kind() == c10::prim::Enter || node->kind() == c10::prim::Exit) {
            bind_function(lifted, call_context_manager(node), Access::writes);
        } else if (const torch::jit::Operator *found = plain_operator(node)) {
            lifted->overload = found->schema().overload_name().c_str();
            bind_operator(lifted, *found, found->getOperation(node));
        } else {
            bind_function(lifted, interpret_alone(node), access_of(node));
        }
    }

    ::graph *graph_;
    std::unordered_map<const Value *, ::value *> lifted_;
};

} // namespace

void lift_forward(const torch::jit::Module &frozen, ::graph *graph) {
    auto method = frozen.get_method("forward").graph();
    Lifter lifter(graph);
    lifter.define(method->inputs()[0], make_constant(graph, frozen._ivalue()));
    lifter.lift_block(method->block(), graph->body);
}

} // namespace saccade
