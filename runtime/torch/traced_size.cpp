// Finds an image size that tracing has fixed: the example's sides, or those of a map made from it,
// standing in the graph as numbers. At another size such a model is wrong, and may not throw.
#include "runtime/torch/literals.hpp"

#include <set>

namespace saccade {
namespace {

using torch::jit::Node;
using Sides = std::pair<int64_t, int64_t>; // height and width

// The last two, if the graph has them as numbers and they could be an image's.
std::optional<Sides> last_sides(const std::vector<int64_t> &lengths) {
    size_t count = lengths.size();
    if (count < 2 || count > 4 || lengths[count - 1] < 1 || lengths[count - 2] < 1)
        return std::nullopt;
    return Sides(lengths[count - 2], lengths[count - 1]);
}

class SizeSearch {
public:
    explicit SizeSearch(Sides example) : example_(example) {
        // Smaller sides are as likely to be a window's.
        constexpr int64_t least_side = 4;
        auto [height, width] = example;
        for (int64_t stride = 1; std::min(height, width) / stride >= least_side; stride *= 2) {
            telling_.insert({height / stride, width / stride});
            telling_.insert({(height + stride - 1) / stride, (width + stride - 1) / stride});
        }
    }

    bool finds_it_in(const std::vector<Node *> &nodes) {
        before_layers_ = std::ranges::any_of(nodes, has_weight);
        return std::ranges::any_of(nodes, [&](Node *node) {
            before_layers_ = before_layers_ && !has_weight(node);
            return shapes_by_it(node) || crops_to_it(node) || counts_with_it(node);
        });
    }

private:
    bool shapes_by_it(Node *node) {
        bool averages = is_one_of(node, {"avg_pool2d"});
        auto sides =
            last_sides(averages ? lengths_given(node, {"kernel_size"}) : shape_given(node));
        if (!sides) return false;
        // A model that first scales its input to one size takes any, unless it scales it back.
        if (before_layers_ && (name_has(node, "upsample") || name_has(node, "adaptive")))
            telling_ = {example_};
        if (name_has(node, "adaptive") || (before_layers_ && name_has(node, "upsample")))
            telling_.erase(*sides);
        return telling_.contains(*sides);
    }

    bool crops_to_it(Node *node) {
        if (node->kind() != c10::aten::slice || !telling_.contains(example_)) return false;
        auto end = constant_argument(node, "end");
        auto axis = constant_argument(node, "dim");
        bool found = cut_rows_ && is_number(end, example_.second) &&
                     (is_number(axis, 3) || is_number(axis, -1));
        cut_rows_ = is_number(end, example_.first) && (is_number(axis, 2) || is_number(axis, -2));
        return found;
    }

    // A mean over the pixels, a position from a flat index, or coordinates from fractions.
    bool counts_with_it(Node *node) const {
        constexpr int64_t least_width = 16; // so that a cell's or a patch's is left alone
        auto [height, width] = example_;
        if (node->inputs().size() < 2 || width <= least_width || !telling_.contains(example_))
            return false;
        auto operand = torch::jit::toIValue(node->input(1));
        if (is_one_of(node, {"div", "div_"}) && is_number(operand, height * width)) return true;
        if (is_one_of(node, {"remainder", "fmod"}) && !before_layers_)
            return is_number(operand, width);
        if (!is_one_of(node, {"mul", "mul_", "div", "div_"})) return false;
        // torch.tensor([w, h]) is traced as a constant, and copies of that.
        torch::jit::Value *source = node->input(1);
        while (is_one_of(source->node(), {"to", "detach", "lift_fresh"}))
            source = source->node()->input(0);
        operand = torch::jit::toIValue(source);
        if (!operand || !operand->isTensor()) return false;
        at::Tensor factors = operand->toTensor();
        if (factors.numel() != 2 && factors.numel() != 4) return false;
        factors = factors.cpu();
        return factors.eq(height).logical_or(factors.eq(width)).all().item<bool>();
    }

    Sides example_;
    std::set<Sides> telling_;
    bool before_layers_ = false, cut_rows_ = false;
};

} // namespace

void fix_traced_sizes(const std::vector<Node *> &nodes, engine_facts &facts) {
    for (input_spec &spec : std::span(facts.inputs, facts.input_count)) {
        if (spec.rank != 3 ||
            !SizeSearch({spec.axes[1].example, spec.axes[2].example}).finds_it_in(nodes))
            continue;
        spec.shape_checked = spec.size_traced_in = true;
        for (auto &axis : std::span(spec.axes, spec.rank)) axis.low = axis.high = axis.example;
    }
}

} // namespace saccade
