#include "runtime/torch/gpu/index_guard.hpp"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/ones_like.h>
#include <c10/util/accumulate.h>
#include <torch/library.h>

#include <algorithm>
#include <span>

namespace saccade {
namespace {

using Operands = std::span<c10::IValue>;

thread_local IndexWatch *index_watch = nullptr;

void report(const at::Tensor &is_bad) {
    if (!index_watch || is_bad.is_cpu()) {
        TORCH_CHECK_INDEX(!is_bad.item<bool>(), "index out of range");
        return;
    }
    at::Tensor &any_bad = index_watch->any_bad;
    any_bad = any_bad.defined() ? any_bad.logical_or(is_bad) : is_bad;
}

// Indices of any other type are refused by the operator itself.
at::Tensor make_safe(const at::Tensor &indices, int64_t length, bool counts_from_the_end) {
    if (indices.numel() == 0 ||
        (indices.scalar_type() != at::kLong && indices.scalar_type() != at::kInt))
        return indices;
    TORCH_CHECK_INDEX(length > 0, "index out of range for an empty axis");
    if (indices.scalar_type() == at::kInt) length = std::min<int64_t>(length, INT32_MAX);
    at::Tensor safe = indices.clamp(counts_from_the_end ? -length : 0, length - 1);
    report(safe.ne(indices).any());
    return safe;
}

// libtorch's own index_put_ calls this, so it must not wait.
void guard_assertion(Operands operands) {
    const at::Tensor &condition = operands[0].toTensor();
    report(condition.logical_not().any());
    operands[0] = at::ones_like(condition);
}

// self, dim, index
template <bool counts_from_the_end> void guard_axis(Operands operands) {
    const at::Tensor &self = operands[0].toTensor();
    int64_t length = self.dim() == 0 ? 1 : self.size(operands[1].toInt());
    operands[2] = make_safe(operands[2].toTensor(), length, counts_from_the_end);
}

// self, index
void guard_flat(Operands operands) {
    operands[1] = make_safe(operands[1].toTensor(), operands[0].toTensor().numel(), true);
}

// self, indices, output_size
void guard_unpooling(Operands operands) {
    int64_t length = c10::multiply_integers(operands[2].toIntVector());
    operands[1] = make_safe(operands[1].toTensor(), length, false);
}

// self, and a list with None for a whole axis and masks that span several
void guard_list(Operands operands) {
    const at::Tensor &self = operands[0].toTensor();
    c10::impl::GenericList list = operands[1].toList().copy();
    int64_t axis = 0;
    for (size_t i = 0; i < list.size() && axis < self.dim(); i++) {
        at::Tensor indices = list.get(i).isTensor() ? list.get(i).toTensor() : at::Tensor();
        bool is_mask = indices.defined() && indices.element_size() == 1;
        if (indices.defined()) list.set(i, make_safe(indices, self.size(axis), true));
        axis += is_mask ? indices.dim() : 1;
    }
    operands[1] = list;
}

struct GuardedOperator {
    std::string_view name; // without the underscore of its in-place form
    void (*guard)(Operands operands);
};

// Other operators that take indices, such as embedding and one_hot, end in these.
constexpr GuardedOperator guarded_operators[] = {
    {"index", guard_list},
    {"_index_put_impl", guard_list},
    {"index_select", guard_axis<false>},
    {"index_add", guard_axis<false>},
    {"index_copy", guard_axis<false>},
    {"index_reduce", guard_axis<false>},
    {"index_fill", guard_axis<true>},
    {"gather", guard_axis<false>},
    {"scatter", guard_axis<false>},
    {"scatter_add", guard_axis<false>},
    {"scatter_reduce", guard_axis<false>},
    {"take", guard_flat},
    {"put", guard_flat},
    {"_assert_async", guard_assertion},
    {"max_unpool2d", guard_unpooling},
    {"max_unpool3d", guard_unpooling},
    // These assert on other values, and are rare in inference. They are tried on the CPU first.
    {"_ctc_loss"},
    {"_embedding_bag"},
    {"_embedding_bag_forward_only"},
    {"bernoulli"},
    {"binary_cross_entropy"},
    {"embedding_renorm"},
    {"masked_scatter"},
    {"multi_margin_loss"},
    {"multilabel_margin_loss_forward"},
    {"multinomial"},
    {"nll_loss_forward"},
    {"nll_loss2d_forward"},
    {"poisson"},
    {"repeat_interleave"},
    {"segment_reduce"},
};

void try_on_cpu(const c10::OperatorHandle &op, Operands operands) {
    torch::jit::Stack copies(operands.begin(), operands.end());
    for (c10::IValue &copy : copies) {
        if (copy.isGenerator()) copy = c10::IValue();
        if (copy.isTensor() && copy.toTensor().defined())
            copy = copy.toTensor().to(at::kCPU, /*non_blocking=*/false, /*copy=*/true);
    }
    op.callBoxed(copies);
}

// This key is in every call, just above the devices' own, and does nothing for these operators.
constexpr c10::DispatchKey guard_key = c10::DispatchKey::BackendSelect;

struct Interceptor final : c10::OperatorKernel {
    explicit Interceptor(void (*guard)(Operands)) : guard(guard) {
    }

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet keys,
                    torch::jit::Stack *stack) const {
        Operands operands = Operands(*stack).last(op.schema().arguments().size());
        if (keys.has_backend(c10::BackendComponent::CUDABit))
            guard ? guard(operands) : try_on_cpu(op, operands);
        op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, guard_key),
                           stack);
    }

    void (*guard)(Operands);
};

} // namespace

void install_index_guard() {
    static torch::Library library(torch::Library::IMPL, "aten", guard_key, __FILE__, __LINE__);
    c10::Dispatcher &dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName &full : dispatcher.getAllOpNames()) {
        std::string_view name = full.name;
        if (!name.starts_with("aten::")) continue;
        name.remove_prefix(std::size("aten::") - 1);
        if (name.ends_with('_')) name.remove_suffix(1);
        const auto *found = std::ranges::find(guarded_operators, name, &GuardedOperator::name);
        // An overload with no kernel of its own calls one that has.
        if (found == std::end(guarded_operators) ||
            !dispatcher.findOp(full)->hasKernelForDispatchKey(c10::DispatchKey::CPU))
            continue;
        library.impl(c10::toString(full).c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                                      std::make_unique<Interceptor>(found->guard)));
    }
}

IndexWatch::IndexWatch() : outer_(std::exchange(index_watch, this)) {
}

IndexWatch::~IndexWatch() {
    index_watch = outer_;
}

} // namespace saccade
