#include "runtime/torch/call_spec.hpp"

#include "runtime/torch/json.hpp"

namespace saccade {
namespace {

// Dicts, and the classes that transformers and others register, list their keys in the context.
std::vector<std::string> keys_in(const cJSON *context) {
    Json list = parse_json(cJSON_GetStringValue(context));
    std::vector<std::string> keys;
    for (const cJSON *key = cJSON_IsArray(list.get()) ? list->child : nullptr; key; key = key->next)
        if (cJSON_IsString(key) || cJSON_IsNumber(key))
            keys.push_back(cJSON_IsString(key) ? key->valuestring : std::to_string(key->valueint));
    return keys;
}

CallSpec read_node(const cJSON *node) {
    CallSpec spec = {cJSON_IsNull(cJSON_GetObjectItemCaseSensitive(node, "type")) != 0,
                     keys_in(cJSON_GetObjectItemCaseSensitive(node, "context"))};
    const cJSON *children = cJSON_GetObjectItemCaseSensitive(node, "children_spec");
    if (!cJSON_IsArray(children)) throw BadModel("its call spec cannot be read; export it again");
    for (const cJSON *child = children->child; child; child = child->next)
        spec.children.push_back(read_node(child));
    if (spec.keys.size() != spec.children.size()) spec.keys.clear();
    return spec;
}

} // namespace

CallSpec CallSpec::parse(const std::string &text) {
    return read_node(cJSON_GetArrayItem(parse_json(text.c_str()).get(), 1));
}

void CallSpec::name_leaves(const std::string &own, std::vector<std::string> &names) const {
    if (is_leaf) names.push_back(own);
    for (size_t i = 0; i < children.size(); i++)
        children[i].name_leaves(!keys.empty() ? keys[i]
                                : own.empty() ? own
                                              : c10::str(own, ".", i),
                                names);
}

c10::IValue CallSpec::nest(std::span<const at::Tensor> &leaves) const {
    if (is_leaf) {
        if (leaves.empty()) throw BadModel("it returns fewer tensors than its call spec has");
        at::Tensor leaf = leaves.front();
        leaves = leaves.subspan(1);
        return leaf.defined() ? c10::IValue(leaf) : c10::IValue();
    }
    std::vector<c10::IValue> members;
    members.reserve(children.size());
    for (const CallSpec &child : children) members.push_back(child.nest(leaves));
    if (keys.empty()) return c10::ivalue::Tuple::create(std::move(members));
    c10::impl::GenericDict dict(c10::StringType::get(), c10::AnyType::get());
    for (size_t i = 0; i < keys.size(); i++) dict.insert(keys[i], members[i]);
    return dict;
}

} // namespace saccade
