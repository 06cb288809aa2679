#include "runtime/torch/package_source.hpp"

#include <algorithm>
#include <charconv>

namespace saccade {
namespace {

[[noreturn]] void refuse_source(const std::string &what) {
    throw BadModel(what + ", so saccade cannot check requests against it; export it with fixed "
                          "sizes, or without compiling it");
}

// After the first opening; empty if there is none.
std::string text_between(const std::string &text, const std::string &opening,
                         const std::string &closing) {
    size_t start = text.find(opening);
    if (start == std::string::npos) return "";
    start += opening.size();
    return text.substr(start, text.find(closing, start) - start);
}

// Calls the action for each place where the text has the pattern, with the numbers at its # signs.
template <typename Action>
void for_each_match(const std::string &text, const std::string &pattern, const Action &action) {
    std::string opening = pattern.substr(0, pattern.find('#'));
    for (size_t at = 0; (at = text.find(opening, at)) != std::string::npos; at++) {
        std::vector<int64_t> numbers;
        const char *next = &text[at];
        auto matches = [&](char wanted) {
            if (wanted != '#') return *next++ == wanted;
            auto [end, failure] =
                std::from_chars(next, text.data() + text.size(), numbers.emplace_back());
            next = end;
            return failure == std::errc();
        };
        if (std::ranges::all_of(pattern, matches)) action(numbers);
    }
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

    CompiledAxis &axis(int64_t position) {
        std::vector<CompiledAxis> &axes = inputs.back().axes;
        if (position < 0 || position >= TENSOR_MAX_RANK)
            refuse_source("an input has too many axes");
        axes.resize(std::max<size_t>(axes.size(), position + 1));
        return axes[position];
    }

    // A length such as 8 * k is copied to NAME_size_AXIS, and the next line works k out from that.
    int64_t read_step(const std::string &copy) const {
        size_t start = body.find('\n', body.find(copy)) + 1;
        std::string line = body.substr(start, body.find('\n', start) - start);
        size_t before =
            line.find("div_floor") == std::string::npos ? line.rfind('/') : line.rfind('(');
        return before == std::string::npos
                   ? 1
                   : std::max(1LL, std::strtoll(&line[before + 1], nullptr, 10));
    }

    void read_check(const std::string &check) {
        using Numbers = const std::vector<int64_t> &;
        std::string name = text_between(check, "ConstantHandle ", " = ");
        variables.push_back(name);
        inputs.push_back({type_named(text_between(check, "= aoti_torch_dtype_", "("))});
        for_each_match(check, "if (# != " + name + "_size[#]",
                       [&](Numbers found) { axis(found[1]).low = axis(found[1]).high = found[0]; });
        for_each_match(check, name + "_size[#] < #",
                       [&](Numbers found) { axis(found[0]).low = found[1]; });
        for_each_match(check, name + "_size[#] > #",
                       [&](Numbers found) { axis(found[0]).high = found[1]; });
        for_each_match(check, "if (# != " + name + "_stride[#]", [&](Numbers found) {
            axis(found[1]);
            inputs.back().strides[found[1]] = found[0];
        });
        for_each_match(body, " " + name + "_size[#];", [&](Numbers found) { axis(found[0]); });
        for_each_match(body, " " + name + "_size_# =", [&](Numbers found) {
            axis(found[0]).step = read_step(c10::str(" ", name, "_size_", found[0], " ="));
        });
    }

    bool is_read(size_t input, size_t position) const {
        return body.find(c10::str(" ", variables[input], "_size[", position, "];")) !=
               std::string::npos;
    }

    // Newer versions spell out each input's shape in symbols. Empty for the others.
    std::string formula(size_t input, size_t position) const {
        std::string lengths =
            text_between(body, "assert_size_stride(" + variables[input] + ", {", "}");
        for (; position > 0; position--)
            lengths.erase(0, std::min(lengths.find(", "), lengths.size()) + 2);
        return lengths.substr(0, lengths.find(','));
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

std::vector<CompiledInput> read_compiled_inputs(const std::string &source) {
    SourceReader reader{text_between(source, "AOTInductorModel::run_impl(", "\n}")};
    if (reader.body.empty()) refuse_source("it carries no source code");
    for (;;) {
        std::string check =
            text_between(source, c10::str("void check_input_", reader.inputs.size(), "("), "\n}");
        if (check.empty()) break;
        reader.read_check(check);
    }
    if (reader.inputs.empty()) refuse_source("its source code does not describe its inputs");
    reader.tie_axes();
    // torch.export reasons about free lengths from 2 up, and promises the same for 1.
    for (CompiledInput &input : reader.inputs)
        if (input.axes[0].low == 2 && input.axes[0].high > 2 && input.axes[0].step == 1)
            input.axes[0].low = 1;
    return std::move(reader.inputs);
}

} // namespace

PackageSource read_package_source(const std::string &source) {
    std::string threads = text_between(source, "omp parallel num_threads(", ")");
    return {read_compiled_inputs(source),
            CallSpec::parse(text_between(source, "in_spec_ = R\"(", ")\";")),
            CallSpec::parse(text_between(source, "out_spec_ = R\"(", ")\";")),
            std::strtol(threads.c_str(), nullptr, 10),
            // The compiler's name for the first length that it cannot work out from the inputs'.
            source.find(" u0 = ") != std::string::npos};
}

} // namespace saccade
