#include "runtime/torch/graph/binding.hpp"

#include "runtime/torch/argument_checks.hpp"
#include "runtime/torch/graph/vetting.hpp"
#include "runtime/torch/layout.hpp"

#include <torch/csrc/jit/runtime/operator.h>

namespace saccade {
namespace {

using torch::jit::Stack;

std::string full_name(const ::node *node) {
    return c10::str(node->name, node->overload[0] ? "." : "", node->overload);
}

[[noreturn]] void refuse_node(const ::node *node, const std::string &why) {
    throw BadModel(c10::str("it calls ", full_name(node), " ", why));
}

void adopt_arguments(::node *node) {
    auto adopt = [](::value *value, void *graph) {
        adopt_tensor(static_cast<::graph *>(graph), value);
    };
    for (::argument &argument : arguments_of(node))
        visit_items(argument.value, adopt, node->block->graph);
}

// One number stands for all of those in a list such as int[2].
::value *fit_argument(::graph *graph, ::value *value, const c10::Argument &parameter) {
    if (value->kind != VALUE_INT || !without_optional(parameter.type())->cast<c10::ListType>())
        return value;
    std::vector<int64_t> repeated(parameter.N().value_or(1), value->integer);
    return graph_ints(graph, repeated.data(), static_cast<int>(repeated.size()));
}

void order_arguments(::node *node, const c10::FunctionSchema &schema) {
    ::graph *graph = node->block->graph;
    const std::vector<c10::Argument> &parameters = schema.arguments();
    auto *ordered = ARENA_NEW(&graph->arena, ::argument, parameters.size());
    for (size_t i = 0; const ::argument &given : arguments_of(node)) {
        size_t place =
            given.name ? schema.argumentIndexWithName(given.name).value_or(INT_MAX) : i++;
        if (place >= parameters.size() || ordered[place].value)
            refuse_node(node, given.name ? c10::str("with an argument '", given.name,
                                                    "' that this libtorch does not take")
                                         : "with too many arguments");
        ordered[place].value = given.value;
    }
    for (size_t i = 0; i < parameters.size(); i++) {
        const c10::Argument &parameter = parameters[i];
        if (!ordered[i].value && !parameter.default_value())
            refuse_node(node, "without its argument " + parameter.name());
        if (!ordered[i].value) ordered[i].value = make_constant(graph, *parameter.default_value());
        ordered[i] = {parameter.name().c_str(), fit_argument(graph, ordered[i].value, parameter)};
    }
    node->arguments = ordered;
    node->argument_count = static_cast<int>(parameters.size());
}

bool may_hold_tensors(const c10::TypePtr &type) {
    return type->kind() == c10::TypeKind::TensorType || type->kind() == c10::TypeKind::VarType ||
           type->kind() == c10::TypeKind::AnyType ||
           std::ranges::any_of(type->containedTypes(), may_hold_tensors);
}

// Their schemas do not say so.
bool may_return_its_input(const ::node *node, const torch::jit::Operator &found) {
    if (!found.isC10Op())
        return std::ranges::any_of(found.schema().returns(), may_hold_tensors,
                                   &c10::Argument::type);
    return node_is(node,
                   "dropout feature_dropout alpha_dropout feature_alpha_dropout type_as einsum "
                   "_unsafe_view unsafe_split unsafe_chunk unsafe_split_with_sizes meshgrid "
                   "broadcast_tensors atleast_1d atleast_2d atleast_3d cartesian_prod to_dense "
                   "dequantize sum_to_size conj_physical lift data");
}

void sum_up_access(::node *node) {
    node->writes = std::ranges::any_of(arguments_of(node), &::argument::is_written);
    node->aliases = std::ranges::any_of(arguments_of(node), &::argument::is_aliased);
}

void set_access(::node *node, Access access) {
    for (::argument &argument : arguments_of(node)) {
        argument.is_aliased = access != Access::reads;
        argument.is_written = access == Access::writes;
    }
    sum_up_access(node);
    node->has_effect = access == Access::writes;
}

void unpack_list(Stack &stack, size_t count) {
    c10::IValue container = torch::jit::pop(stack);
    c10::ArrayRef<c10::IValue> items = entries_of(container);
    TORCH_CHECK(items.size() == count, "Expected ", count, " elements in a list but found ",
                items.size());
    stack.insert(stack.end(), items.begin(), items.end());
}

void make_tensor_list(Stack &stack) {
    c10::List<at::Tensor> list;
    for (const c10::IValue &item : stack) list.push_back(item.toTensor());
    stack = {list};
}

void make_tuple(Stack &stack) {
    c10::IValue tuple = c10::ivalue::Tuple::create(stack);
    stack = {tuple};
}

void make_dict(Stack &stack) {
    c10::impl::GenericDict dict(c10::StringType::get(), c10::AnyType::get());
    for (size_t i = 0; i + 1 < stack.size(); i += 2)
        dict.insert(stack[i].toStringRef(), stack[i + 1]);
    stack = {dict};
}

void check_size(Stack &stack) {
    if (!stack.at(0).toBool()) throw WrongSize(stack.at(1).toStringRef());
    stack.clear();
}

void check_blocks(const ::node *node) {
    bool is_loop = node_is(node, "prim::Loop");
    int carried = node->results.count;
    auto fits = [&](const ::block *block) {
        return block && block->parameters.count == (is_loop ? carried + 1 : 0) &&
               block->outputs.count == carried + is_loop;
    };
    if (node->argument_count != (is_loop ? carried + 2 : 1) || !fits(node->blocks[0]) ||
        (!is_loop && !fits(node->blocks[1])))
        refuse_node(node, "with blocks that do not fit it");
}

// The operators that graph.h lists.
bool bind_own(::node *node) {
    if (node_is(node, "prim::If prim::Loop")) {
        check_blocks(node);
        adopt_arguments(node);
        set_access(node, Access::keeps);
    } else if (node_is(node, "prim::ListUnpack") && node->argument_count == 1) {
        size_t count = node->results.count;
        bind_function(
            node, [count](Stack &stack) { unpack_list(stack, count); }, Access::keeps);
    } else if (node_is(node, "prim::ListConstruct")) {
        bind_function(node, make_tensor_list, Access::keeps);
    } else if (node_is(node, "prim::TupleConstruct")) {
        bind_function(node, make_tuple, Access::keeps);
    } else if (node_is(node, "prim::DictConstruct")) {
        bind_function(node, make_dict, Access::keeps);
    } else if (node_is(node, "saccade::check_size")) {
        bind_function(node, check_size, Access::reads);
        node->has_effect = true;
    } else {
        return false;
    }
    return true;
}

const torch::jit::Operator &find_operator(const ::node *node) {
    std::string_view name = node->name;
    if (name.find("::") != name.npos)
        for (const auto &found :
             torch::jit::getAllOperatorsFor(c10::Symbol::fromQualString(node->name)))
            if (found->schema().overload_name() == node->overload && found->hasOperation() &&
                !found->schema().is_vararg() && !found->schema().is_varret())
                return *found;
    throw BadModel(c10::str("it needs an operator that libtorch lacks (", full_name(node),
                            "); give the library that has it with --op-library, or use a newer "
                            "libtorch"));
}

void bind_block_outputs(::block *block) {
    auto adopt = [](::value *value, void *graph) {
        adopt_tensor(static_cast<::graph *>(graph), value);
    };
    for (::value *output : items_of(block->outputs)) visit_items(output, adopt, block->graph);
}

} // namespace

void bind_operator(::node *node, const torch::jit::Operator &found,
                   torch::jit::Operation operation) {
    const c10::FunctionSchema &schema = found.schema();
    if (std::ssize(schema.returns()) != node->results.count)
        refuse_node(node, c10::str("for ", node->results.count, " results, but it has ",
                                   schema.returns().size()));
    order_arguments(node, schema);
    adopt_arguments(node);
    node->handle = keep(node->block->graph->arena, Callee{std::move(operation), &schema});
    node->writes = false;
    bool is_opaque = schema.aliasAnalysis() == c10::AliasAnalysisKind::CONSERVATIVE;
    bool aliases_all = is_opaque || may_return_its_input(node, found);
    for (int i = 0; i < node->argument_count; i++) {
        const c10::Argument &parameter = schema.arguments()[i];
        const c10::AliasInfo *alias = parameter.alias_info();
        bool is_exposed = aliases_all && may_hold_tensors(parameter.type());
        node->arguments[i].is_aliased = alias || is_exposed;
        node->arguments[i].is_written = (alias && alias->isWrite()) || (is_opaque && is_exposed);
    }
    sum_up_access(node);
    c10::ArrayRef<at::Tag> tags = found.getTags();
    node->has_effect = is_opaque || schema.returns().empty() ||
                       std::ranges::count(tags, at::Tag::nondeterministic_seeded);
}

void bind_function(::node *node, torch::jit::Operation operation, Access access) {
    adopt_arguments(node);
    node->handle = keep(node->block->graph->arena, Callee{std::move(operation)});
    set_access(node, access);
}

void bind_node(::node *node) {
    node->writes = false;
    if (bind_own(node)) return;
    const torch::jit::Operator &found = find_operator(node);
    bind_operator(node, found, found.getOperation());
}

void bind_untrusted(::graph *graph) {
    bind_block_outputs(graph->body);
    for (::node *node = graph->body->first; node; node = node_after(node)) {
        for (::block *block : node->blocks)
            if (block) bind_block_outputs(block);
        if (bind_own(node)) continue;
        const torch::jit::Operator &found = find_operator(node);
        if (!is_harmless(found))
            refuse_node(node, "which saccade does not run, since it is not arithmetic on tensors");
        bind_operator(node, found, guarded_operation(found));
        if (!has_known_enums(node, found.schema()))
            refuse_node(node, "with a type or a layout that saccade does not run");
    }
}

} // namespace saccade
