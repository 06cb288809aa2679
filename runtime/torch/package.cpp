// An AOTInductor package (.pt2) as a network.
#include "runtime/torch/faults.hpp"
#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/json.hpp"
#include "runtime/torch/network.hpp"
#include "runtime/torch/package_runner.hpp"
#include "runtime/torch/package_source.hpp"

#include <algorithm>
#include <cstring>

namespace saccade {
namespace {

std::string metadata_value(const Json &metadata, const char *key) {
    const char *value = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(metadata.get(), key));
    return value ? value : "";
}

// Code for another processor would end the process with SIGILL.
void check_processor(const Json &metadata) {
    std::string machine = metadata_value(metadata, "AOTI_MACHINE");
    std::string features = metadata_value(metadata, "AOTI_CPU_ISA");
    auto needs = [&](const char *name) { return features.find(name) != std::string::npos; };
#ifdef __x86_64__
    bool lacks = (!machine.empty() && machine != "x86_64") ||
                 (needs("AVX2") && !__builtin_cpu_supports("avx2")) ||
                 (needs("AVX512") && !__builtin_cpu_supports("avx512f")) ||
                 (needs("AVX512_VNNI") && !__builtin_cpu_supports("avx512vnni")) ||
                 (needs("AMX") && !__builtin_cpu_supports("avx512bf16"));
#else
    bool lacks = machine == "x86_64" || needs("AVX");
#endif
    if (lacks)
        throw BadModel("it was compiled for another processor (" + machine + " " + features +
                       "); export it again on this machine, or without compiling it");
}

void describe_input(const CompiledInput &input, input_spec &spec) {
    constexpr int64_t usual_length = 224;
    set_type(spec, input.type);
    spec.dtype_known = spec.shape_checked = true;
    spec.rank = static_cast<int>(input.axes.size()) - 1;
    for (int i = 0; i < spec.rank; i++) {
        const CompiledAxis &axis = input.axes[i + 1];
        int64_t example = std::clamp(usual_length, axis.low, axis.high);
        spec.axes[i] = {example - (example - axis.low) % axis.step, axis.low, axis.high};
    }
}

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

// The tensors, in the memory order that the code expects. Throws WrongSize.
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
        // Only under an I/O binding with no batch axis can they differ.
        if (tensor.size(0) != arguments[0].tensor.size(0))
            throw WrongSize("it was compiled for inputs whose first axes are equally long");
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

// The first symbol is in each kernel that can assert. The others call libtorch's own such kernels,
// past the dispatcher and so past the guard of gpu/index_guard.hpp.
bool may_assert(const Archive &archive) {
    std::string code = archive.read_compiled(".cubin") + archive.read_compiled(".so");
    return mentions(code, {"__assertfail", "aoti_torch_cuda_index_", "aoti_torch_cuda_scatter_",
                           "aoti_torch_cuda_masked_scatter", "aoti_torch_cuda_max_unpool",
                           "aoti_torch_cuda__embedding_bag"});
}

// The compiler puts the weights in .lrodata, or in .ldata if the model writes to one of its
// buffers. PyTorch does not compress them, and inflating them here would take as much memory again.
bool has_section(const Archive &archive, const char *name) {
    return memmem(archive.bytes.data(), archive.bytes.size(), name, std::strlen(name) + 1);
}

class Package final : public Network {
public:
    Package(const Archive &archive, engine_facts &facts) {
        Json metadata = parse_json(archive.read_compiled("_metadata.json").c_str());
        std::string device = metadata_value(metadata, "AOTI_DEVICE_KEY");
        if (device != "cpu" && !device.starts_with("cuda"))
            throw BadModel("it was compiled for the device '" + device +
                           "'; export it again for cpu or cuda");
        facts.device = device == "cpu" ? DEVICE_CPU : DEVICE_CUDA;
        facts.may_assert = facts.device == DEVICE_CUDA && may_assert(archive);
        check_processor(metadata);
        source_ = read_package_source(archive.code);
        if (source_.threads > 0)
            remark(facts, c10::str("a count of ", source_.threads,
                                   " threads is compiled in, whatever --threads says; export it "
                                   "with the option cpp.dynamic_threads"));
        facts.decides_by_value = source_.decides_by_value;
        traits.writes_its_state = has_section(archive, ".ldata");
        is_read_only_ = !traits.writes_its_state && has_section(archive, ".lrodata");
        describe_inputs(facts);
        if (attached_device().is_cuda() == (facts.device == DEVICE_CUDA)) runner_.emplace(archive);
    }

    c10::IValue forward(const Arguments &arguments, bool /*tuned*/) override {
        TORCH_CHECK(runner_, "it was compiled for another device");
        std::vector<at::Tensor> flat = runner_->run(conform(arguments, source_.inputs));
        std::span<const at::Tensor> leaves = flat;
        return source_.output_nesting.nest(leaves);
    }

    bool is_reentrant() const override {
        return is_read_only_;
    }

private:
    void describe_inputs(engine_facts &facts) {
        std::vector<std::string> names;
        source_.input_nesting.name_leaves("", names);
        if (names.size() != source_.inputs.size() || names.size() > ENGINE_MAX_INPUTS)
            throw BadModel(c10::str("it must take at most ", +ENGINE_MAX_INPUTS,
                                    " tensors and nothing else; wrap it in a module that does"));
        const CompiledAxis &batch = source_.inputs[0].axes[0];
        for (const CompiledInput &input : source_.inputs) {
            int slot = facts.input_count++;
            input_spec &described = facts.inputs[slot];
            described.slot = slot;
            bool named = !names[slot].empty() && std::ranges::count(names, names[slot]) == 1;
            set_text(described.name, named ? names[slot] : c10::str("input", slot));
            describe_input(input, described);
            if (input.axes[0].low != batch.low || input.axes[0].high != batch.high)
                throw BadModel(
                    c10::str("the first axis of ", described.name,
                             " is not the batch; give every input one, and export it again"));
        }
        traits.example_batch = batch.low;
        facts.max_batch = batch.low > 1 ? batch.low : batch.high;
        set_text(facts.why_unbatched,
                 "it was compiled for one item; export it with a dynamic first axis");
    }

    PackageSource source_;
    bool is_read_only_;
    std::optional<PackageRunner> runner_;
};

} // namespace

std::unique_ptr<Network> load_package(const Archive &archive, engine_facts &facts) {
    return std::make_unique<Package>(archive, facts);
}

} // namespace saccade
