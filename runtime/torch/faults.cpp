#include "runtime/torch/faults.hpp"

#include "runtime/torch/memory.hpp"
#include "runtime/torch/values.hpp"

#include <algorithm>

namespace saccade {
namespace {

// The interpreter puts tracebacks, with the author's paths, before the cause. Keep only the cause.
std::string cause_of(std::string_view message) {
    if (message.find("TorchScript interpreter") != std::string_view::npos) {
        size_t cause = std::min(message.find("\nRuntimeError: "), message.find("\nbuiltins."));
        if (cause != std::string_view::npos) message.remove_prefix(message.find(": ", cause) + 2);
    }
    message.remove_prefix(std::min(message.find_first_not_of("\n "), message.size()));
    message = message.substr(0, std::min<size_t>(message.find('\n'), 600));
    return std::string(message.substr(0, message.find_last_not_of(". ") + 1));
}

// The interpreter wraps every exception in one type, so only the text tells them apart.
bool says_gpu_is_full(std::string_view cause) {
    return mentions(cause, {"CUDA out of memory", "CUDA error: out of memory", "_ALLOC_FAILED",
                            "DEVICE_ALLOCATION_FAILED"});
}

} // namespace

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(
        phrases, [&](std::string_view phrase) { return text.find(phrase) != text.npos; });
}

status report_fault(const std::exception &fault, status otherwise, error *error) {
    if (dynamic_cast<const BadModel *>(&fault))
        return FAIL(error, ST_BAD_MODEL, "%s", fault.what());
    if (dynamic_cast<const WrongSize *>(&fault))
        return FAIL(error, ST_WRONG_SIZE, "%s", fault.what());
    const auto *torch_fault = dynamic_cast<const c10::Error *>(&fault);
    std::string_view text = torch_fault ? torch_fault->what_without_backtrace() : fault.what();
    if (dynamic_cast<const std::bad_alloc *>(&fault) || mentions(text, {memory_refused}))
        return FAIL_MEMORY(error);
    std::string cause = cause_of(text);
    if (says_gpu_is_full(cause)) return FAIL_DEVICE_FULL(error);
    if (mentions(cause, {"unable to find an engine"}))
        return FAIL(
            error, ST_DEVICE_FULL,
            "cuDNN has no algorithm that fits the GPU's free memory and supports --precision");
    if (mentions(cause, {"Unknown builtin op", "Unknown type name", "Could not find schema"}))
        return FAIL(error, ST_BAD_MODEL,
                    "it needs an operator that libtorch lacks (%s); give the library that has it "
                    "with --op-library, such as torchvision's _C.so, or use a newer libtorch",
                    cause.c_str());
    if (mentions(cause, {"Didn't find engine"}))
        return FAIL(error, ST_BAD_MODEL,
                    "it was quantized for an engine other than libtorch's default (%s); quantize "
                    "it for x86 or qnnpack, or save it in float32",
                    cause.c_str());
    if (mentions(cause, {"required keyword attribute 'value' is undefined"}))
        return FAIL(error, ST_BAD_MODEL,
                    "it has a constant that cannot be read back, as optimize_for_inference leaves; "
                    "save the model without that step");
    return FAIL(error, otherwise, "%s", cause.c_str());
}

bool is_lack_of_memory(const std::exception &fault) {
    error unused;
    status found = report_fault(fault, ST_INTERNAL, &unused);
    return found == ST_OUT_OF_MEMORY || found == ST_DEVICE_FULL;
}

} // namespace saccade
