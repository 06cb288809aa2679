#include "runtime/torch/signature.hpp"

#include "runtime/torch/graph.hpp"

#include <algorithm>

namespace saccade {

struct SignatureReader {
    using Kind = Signature::Kind;
    using Node = torch::jit::Node;
    using Value = torch::jit::Value;

    Signature &signature;
    const torch::jit::Module &module;
    engine_facts &facts;

    // Of the argument being read.
    std::string name;
    Signature::Parameter *parameter = nullptr;

    static bool holds_tensor(const c10::TypePtr &type) {
        return c10::TensorType::get()->isSubtypeOf(*type);
    }

    void keep_example(input_spec &spec, const at::Tensor &example, bool batched) {
        set_type(spec, example.scalar_type());
        spec.dtype_known = true;
        if (batched && example.dim() == 0) return;
        int64_t batch = batched ? example.size(0) : 1;
        if (signature.example_batch == 0) signature.example_batch = batch;
        at::IntArrayRef shape = example.sizes().slice(batched ? 1 : 0);
        if (batch != signature.example_batch || shape.size() >= TENSOR_MAX_RANK) return;
        spec.rank = static_cast<int>(shape.size());
        for (int i = 0; i < spec.rank; i++) spec.axes[i] = {shape[i], 0, ANY_LENGTH};
    }

    uint32_t add_slot(const std::string &key, bool optional, const c10::IValue &example) {
        auto known = std::ranges::find(parameter->keys, key);
        if (known != parameter->keys.end())
            return 1U << (parameter->first_slot + (known - parameter->keys.begin()));
        bool in_sequence = parameter->kind == Kind::list || parameter->kind == Kind::tuple;
        auto is_taken = [&](const input_spec &other) { return other.name == key; };
        bool taken = std::any_of(facts.inputs, facts.inputs + facts.input_count, is_taken);
        std::string own = in_sequence || (taken && key != name) ? name + "." + key : key;
        if (facts.input_count == ENGINE_MAX_INPUTS || own.empty() ||
            own.size() >= TENSOR_NAME_BYTES)
            throw BadModel(c10::str("it must take at most ", +ENGINE_MAX_INPUTS,
                                    " tensors, with short names; wrap it in a module that does"));
        parameter->keys.push_back(key);
        input_spec &spec = facts.inputs[facts.input_count];
        spec = facts.other_key;
        spec.slot = facts.input_count++;
        spec.optional = optional || parameter->fallback;
        set_text(spec.name, own);
        if (example.isTensor())
            keep_example(spec, example.toTensor(), parameter->kind != Kind::list_by_item);
        return 1U << spec.slot;
    }

    std::optional<c10::IValue> key_of(Node *node) const {
        return node->inputs().size() > 1 ? resolve_constant(node->input(1), module) : std::nullopt;
    }

    void read_sequence(Value *value, const std::vector<c10::IValue> &examples) {
        std::vector<uint32_t> marks;
        marks.reserve(examples.size());
        for (const c10::IValue &example : examples)
            marks.push_back(add_slot(std::to_string(marks.size()), false, example));
        for (const torch::jit::Use &use : value->uses()) {
            Node *node = use.user;
            auto key = key_of(node);
            if (is_one_of(node, {"TupleUnpack", "ListUnpack"}) &&
                node->outputs().size() == marks.size())
                for (size_t i = 0; i < marks.size(); i++)
                    signature.seeds[node->output(i)] = marks[i];
            else if (is_one_of(node, {"TupleIndex", "__getitem__"}) && key && key->isInt() &&
                     static_cast<size_t>(key->toInt()) < marks.size())
                signature.seeds[node->output()] = marks[key->toInt()];
        }
    }

    void read_dict(Value *value, const c10::IValue &example) {
        if (example.isGenericDict())
            for (const auto &entry : example.toGenericDict())
                add_slot(entry.key().toStringRef(), false, entry.value());
        // In the order of the code, which is that of np.savez's unnamed arrays.
        std::vector<Node *> nodes;
        collect_nodes(value->owningGraph()->block(), nodes);
        nodes.push_back(value->owningGraph()->return_node());
        for (Node *node : nodes) {
            if (std::ranges::count(node->inputs(), value) == 0) continue;
            auto key = key_of(node);
            if (!is_one_of(node, {"__getitem__", "__contains__", "get"}) || !key ||
                !key->isString()) {
                parameter->takes_other_keys =
                    !facts.takes_other_keys || parameter->takes_other_keys;
                facts.takes_other_keys = true;
                continue;
            }
            bool needed = is_one_of(node, {"__getitem__"}) && !node->owningBlock()->owningNode();
            uint32_t mark = add_slot(key->toStringRef(), !needed, {});
            signature.seeds[node->output()] = is_one_of(node, {"__contains__"}) ? 0 : mark;
        }
        if (parameter->keys.empty() && !parameter->fallback) add_slot("image", true, {});
    }

    static dtype number_type(const c10::TypePtr &type) {
        return type->cast<c10::FloatType>()  ? DT_FLOAT64
               : type->cast<c10::IntType>()  ? DT_INT64
               : type->cast<c10::BoolType>() ? DT_BOOL
                                             : DT_COUNT;
    }

    void add_number() {
        const std::optional<c10::IValue> &fallback = parameter->fallback;
        if (facts.number_count == ENGINE_MAX_NUMBERS || name.size() >= TENSOR_NAME_BYTES) {
            if (fallback) return;
            throw BadModel(c10::str("it must take at most ", +ENGINE_MAX_NUMBERS,
                                    " numbers, with short names; give the others defaults"));
        }
        parameter->kind = Kind::number;
        parameter->number = facts.number_count++;
        number_spec &spec = facts.numbers[parameter->number];
        set_text(spec.name, name);
        spec.dtype = number_type(parameter->type);
        spec.optional = fallback.has_value();
        spec.has_default = fallback && fallback->isScalar();
        if (fallback && fallback->isScalar()) spec.fallback = fallback->toScalar().toDouble();
    }

    void read_tensors(Value *value, const c10::IValue &example) {
        const c10::TypePtr &type = parameter->type;
        auto members = type->containedTypes();
        std::vector<c10::IValue> examples;
        if (example.isList()) examples = example.toListRef().vec();
        if (example.isTuple()) examples = example.toTupleRef().elements().vec();
        if (holds_tensor(type)) {
            parameter->kind = Kind::tensor;
            add_slot(name, false, example);
        } else if (type->cast<c10::DictType>() && members[0] == c10::StringType::get() &&
                   holds_tensor(members[1])) {
            parameter->kind = Kind::dict;
            read_dict(value, example);
        } else if (type->cast<c10::TupleType>() && std::ranges::all_of(members, holds_tensor)) {
            parameter->kind = Kind::tuple;
            examples.resize(members.size());
            read_sequence(value, examples);
        } else if (type->cast<c10::ListType>() && holds_tensor(members[0])) {
            // As torchvision's detectors take their images, unless a trace shows whole batches.
            bool by_item = examples.empty() || (examples.size() == 1 && examples[0].isTensor() &&
                                                examples[0].toTensor().dim() == 3);
            parameter->kind = by_item ? Kind::list_by_item : Kind::list;
            if (by_item)
                add_slot(name, false, examples.empty() ? c10::IValue() : examples[0]);
            else
                read_sequence(value, examples);
        } else if (number_type(type) != DT_COUNT) {
            add_number();
        } else if (!parameter->fallback) {
            throw BadModel(
                "its argument " + name + " is a " + type->annotation_str() +
                ", which no request can give; give it a default, or make it a tensor or a number");
        }
    }

    void read_argument(const c10::Argument &argument, Value *value, const c10::IValue &example) {
        name = argument.name();
        parameter = &signature.parameters_.emplace_back(Signature::Parameter{
            Kind::constant, argument.type(), argument.default_value(), facts.input_count});
        if (auto optional = argument.type()->cast<c10::OptionalType>()) {
            parameter->type = optional->getElementType();
            if (!parameter->fallback) parameter->fallback = c10::IValue();
        }
        read_tensors(value, example);
        signature.seeds[value] = ((1U << facts.input_count) - (1U << parameter->first_slot)) |
                                 (parameter->takes_other_keys ? other_key_mark : 0);
    }
};

Signature::Signature(const torch::jit::Module &module, torch::jit::Graph &graph,
                     const std::vector<c10::IValue> &examples, engine_facts &facts) {
    facts.other_key = {
        .slot = OTHER_KEY, .optional = true, .dtype = DT_FLOAT32, .rank = UNKNOWN_RANK};
    const auto &arguments = module.get_method("forward").function().getSchema().arguments();
    SignatureReader reader{*this, module, facts};
    for (size_t i = 1; i < arguments.size(); i++)
        reader.read_argument(arguments[i], graph.inputs()[i],
                             i <= examples.size() ? examples[i - 1] : c10::IValue());
    if (facts.input_count == 0) throw BadModel("its forward method takes no tensor");
    facts.takes_one_dict = parameters_.size() == 1 && parameters_[0].kind == Kind::dict;
}

Marks Signature::numbers_in(const torch::jit::Graph &graph) const {
    Marks numbers;
    for (size_t i = 0; i < parameters_.size(); i++)
        if (parameters_[i].kind == Kind::number) numbers[graph.inputs()[i + 1]] = 1;
    return numbers;
}

c10::IValue Signature::assemble(const Parameter &parameter, const Arguments &arguments) {
    if (parameter.kind == Kind::number && (arguments.numbers.given >> parameter.number & 1)) {
        double value = arguments.numbers.values[parameter.number];
        if (parameter.type->cast<c10::FloatType>()) return value;
        if (parameter.type->cast<c10::BoolType>()) return value != 0;
        return static_cast<int64_t>(value);
    }
    c10::impl::GenericDict dict(c10::StringType::get(), parameter.kind == Kind::dict
                                                            ? parameter.type->containedType(1)
                                                            : c10::TensorType::get());
    std::vector<at::Tensor> tensors;
    for (const Argument &argument : arguments) {
        bool other = argument.slot == OTHER_KEY;
        auto member = static_cast<size_t>(argument.slot - parameter.first_slot);
        if (other ? !parameter.takes_other_keys : member >= parameter.keys.size()) continue;
        tensors.push_back(argument.tensor);
        if (parameter.kind == Kind::dict)
            dict.insert(other ? argument.name : parameter.keys[member], argument.tensor);
    }
    if (tensors.empty() && parameter.fallback) return *parameter.fallback;
    switch (parameter.kind) {
    case Kind::dict: return dict;
    case Kind::tuple:
        return c10::ivalue::Tuple::create(std::vector<c10::IValue>(tensors.begin(), tensors.end()));
    case Kind::list: return tensors;
    case Kind::list_by_item: return tensors.at(0).unbind();
    default: return tensors.at(0);
    }
}

std::vector<c10::IValue> Signature::assemble(const Arguments &arguments) const {
    std::vector<c10::IValue> stack;
    stack.reserve(parameters_.size() + 1);
    for (const Parameter &parameter : parameters_) stack.push_back(assemble(parameter, arguments));
    return stack;
}

} // namespace saccade
