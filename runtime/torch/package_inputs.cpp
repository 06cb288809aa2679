#include "runtime/torch/package_inputs.hpp"

#include <algorithm>
#include <regex>

namespace saccade {
namespace {

[[noreturn]] void refuse_source(const std::string &what) {
    throw BadModel(what + ", so saccade cannot check requests against it; export it with fixed "
                          "sizes, or as TorchScript");
}

template <typename Action>
void for_each_match(const std::string &text, const std::string &pattern, const Action &action) {
    std::regex expression(pattern);
    std::for_each(std::sregex_iterator(text.begin(), text.end(), expression), {}, action);
}

at::ScalarType type_named(const std::string &name) {
    static const std::map<std::string, at::ScalarType> types = {
        {"float16", at::kHalf},   {"bfloat16", at::kBFloat16}, {"float32", at::kFloat},
        {"float64", at::kDouble}, {"uint8", at::kByte},        {"int8", at::kChar},
        {"int16", at::kShort},    {"int32", at::kInt},         {"int64", at::kLong},
        {"bool", at::kBool}};
    if (!types.contains(name)) refuse_source("it takes the type '" + name + "'");
    return types.at(name);
}

struct SourceReader {
    std::string body; // of run_impl
    std::vector<CompiledInput> inputs;
    std::vector<std::string> variables;

    CompiledAxis &axis(const std::string &number) {
        size_t position = std::stoul(number);
        std::vector<CompiledAxis> &axes = inputs.back().axes;
        if (position >= TENSOR_MAX_RANK) refuse_source("an input has too many axes");
        if (position >= axes.size()) axes.resize(position + 1);
        return axes[position];
    }

    void read_check(const std::string &check) {
        std::smatch found;
        if (!std::regex_search(check, found,
                               std::regex(R"((\w+)_expected_dtype = aoti_torch_dtype_(\w+))")))
            refuse_source("an input is no tensor");
        variables.push_back(found[1]);
        inputs.push_back({type_named(found[2])});
        for_each_match(check, R"(if \((\d+) != \w+_size\[(\d+)\])", [&](const std::smatch &match) {
            axis(match[2]).low = axis(match[2]).high = std::stoll(match[1]);
        });
        for_each_match(
            check, R"(if \(\w+_size\[(\d+)\] ([<>]) (\d+))", [&](const std::smatch &match) {
                (match[2] == "<" ? axis(match[1]).low : axis(match[1]).high) = std::stoll(match[3]);
            });
        for_each_match(check, R"(if \((\d+) != \w+_stride\[(\d+)\])",
                       [&](const std::smatch &match) {
                           axis(match[2]);
                           inputs.back().strides[std::stoul(match[2])] = std::stoll(match[1]);
                       });
        const std::string &variable = variables.back();
        for_each_match(body, "\\b" + variable + R"(_size\[(\d+)\];)",
                       [&](const std::smatch &match) { axis(match[1]); });
        // A length such as 8 * k has its k worked out by a division.
        for_each_match(body,
                       R"(int64_t s\d+ = [^;]{0,80}\b)" + variable +
                           R"(_size_(\d+)[^;]{0,80}\((\d+)L+\)\);)",
                       [&](const std::smatch &match) {
                           axis(match[1]).step = std::max(1LL, std::stoll(match[2]));
                       });
    }

    bool is_read(size_t input, size_t position) const {
        return body.find(c10::str(" ", variables[input], "_size[", position, "];")) !=
               std::string::npos;
    }

    // Newer versions spell out each input's shape in symbols. Empty for the others.
    std::string formula(size_t input, size_t position) const {
        size_t start = body.find("assert_size_stride(" + variables[input] + ", {");
        if (start == std::string::npos) return "";
        start = body.find('{', start) + 1;
        for (; position > 0; position--) start = body.find(", ", start) + 2;
        return body.substr(start, body.find_first_of(",}", start) - start);
    }

    // A free axis that the code never reads is taken to equal one that it does.
    std::pair<size_t, size_t> find_twin(size_t input, size_t position) const {
        const std::vector<CompiledAxis> &axes = inputs[input].axes;
        std::optional<std::pair<size_t, size_t>> twin;
        for (size_t other = 0; other < inputs.size(); other++) {
            const std::vector<CompiledAxis> &others = inputs[other].axes;
            for (size_t i = 0; i < others.size(); i++) {
                if (!is_read(other, i) || others[i].low != axes[position].low ||
                    others[i].high != axes[position].high ||
                    formula(other, i) != formula(input, position))
                    continue;
                bool aligned = position == 0 ? i == 0 : others.size() - i == axes.size() - position;
                if (aligned) return {other, i};
                twin = {other, i};
            }
        }
        if (!twin) refuse_source("the length of one axis is worked out from another's");
        return *twin;
    }

    void tie_axes() {
        for (size_t input = 0; input < inputs.size(); input++) {
            if (inputs[input].axes.empty()) refuse_source("an input has no batch axis");
            // The batch axes are equal anyway.
            for (size_t i = 1; i < inputs[input].axes.size(); i++) {
                CompiledAxis &own = inputs[input].axes[i];
                if (own.low == own.high || is_read(input, i)) continue;
                own.same_as = find_twin(input, i);
                own.step = inputs[own.same_as->first].axes[own.same_as->second].step;
            }
        }
    }
};

void check_axis(const Arguments &arguments, size_t input, size_t position,
                const CompiledAxis &axis) {
    int64_t length = arguments[input].tensor.size(static_cast<int64_t>(position));
    auto refuse = [&](const auto &...rule) {
        throw WrongSize(c10::str("it was compiled for ", arguments[input].name, "'s axis ",
                                 position, " to be ", rule..., ", not ", length));
    };
    if (length < axis.low) refuse(axis.low, axis.low < axis.high ? " or more" : "");
    if (length > axis.high) refuse(axis.high, axis.low < axis.high ? " or less" : "");
    if ((length - axis.low) % axis.step != 0) refuse(axis.low, " plus a multiple of ", axis.step);
    if (!axis.same_as) return;
    auto [twin, twin_position] = *axis.same_as;
    if (length != arguments[twin].tensor.size(static_cast<int64_t>(twin_position)))
        refuse("as long as ", arguments[twin].name, "'s axis ", twin_position);
}

bool has_strides(const at::Tensor &tensor, const CompiledInput &input) {
    return std::ranges::all_of(input.strides, [&](const auto &stride) {
        auto axis = static_cast<int64_t>(stride.first);
        return tensor.size(axis) == 1 || tensor.stride(axis) == stride.second;
    });
}

} // namespace

std::vector<CompiledInput> read_compiled_inputs(const std::string &source) {
    size_t body = source.find("AOTInductorModel::run_impl(");
    if (body == std::string::npos) refuse_source("it carries no source code");
    SourceReader reader{source.substr(body, source.find("\n}", body) - body)};
    for (;;) {
        size_t start = source.find(c10::str("void check_input_", reader.inputs.size(), "("));
        if (start == std::string::npos) break;
        reader.read_check(source.substr(start, source.find("\n}", start) - start));
    }
    if (reader.inputs.empty()) refuse_source("its source code does not describe its inputs");
    reader.tie_axes();
    // torch.export reasons about free lengths from 2 up, and promises the same for 1.
    for (CompiledInput &input : reader.inputs)
        if (input.axes[0].low == 2 && input.axes[0].high > 2 && input.axes[0].step == 1)
            input.axes[0].low = 1;
    return std::move(reader.inputs);
}

std::vector<at::Tensor> conform(const Arguments &arguments,
                                const std::vector<CompiledInput> &inputs) {
    TORCH_CHECK(arguments.size() == inputs.size());
    for (size_t i = 0; i < inputs.size(); i++) {
        const at::Tensor &tensor = arguments[i].tensor;
        if (tensor.scalar_type() != inputs[i].type)
            throw BadModel(c10::str("it was compiled for ", arguments[i].name, " to be of type ",
                                    inputs[i].type, "; correct its manifest's \"dtype\""));
        if (static_cast<size_t>(tensor.dim()) != inputs[i].axes.size())
            throw WrongSize(c10::str("it was compiled for ", arguments[i].name, " to have ",
                                     inputs[i].axes.size() - 1, " axes"));
    }
    std::vector<at::Tensor> tensors;
    for (size_t i = 0; i < inputs.size(); i++) {
        for (size_t axis = 0; axis < inputs[i].axes.size(); axis++)
            check_axis(arguments, i, axis, inputs[i].axes[axis]);
        at::Tensor tensor = arguments[i].tensor.contiguous();
        if (!has_strides(tensor, inputs[i]) && tensor.dim() == 4)
            tensor = tensor.contiguous(at::MemoryFormat::ChannelsLast);
        if (!has_strides(tensor, inputs[i]))
            throw BadModel("it was compiled for an example that is not contiguous; call "
                           "contiguous() on that, and export it again");
        tensors.push_back(tensor);
    }
    return tensors;
}

} // namespace saccade
