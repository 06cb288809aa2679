// The kernels are the CPU's, in float32. A tensor on a GPU is copied there and back.
#include "runtime/torch/vision_ops.hpp"

#include "runtime/torch/team.hpp"

extern "C" {
#include "runtime/cpu/boxes.h"
#include "runtime/cpu/regions.h"
}

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <span>

namespace saccade {
namespace {

at::Tensor host_floats(const at::Tensor &tensor) {
    return tensor.to(at::kCPU, at::kFloat).contiguous();
}

at::Tensor host_pixels(const at::Tensor &maps) {
    TORCH_CHECK(maps.dim() == 4, "expected a map of 4 axes, not ", maps.sizes());
    return host_floats(maps.permute({0, 2, 3, 1}));
}

sampled_map sampled(const at::Tensor &pixels) {
    TORCH_CHECK(pixels.numel() > 0, "an empty map cannot be sampled");
    return {pixels.const_data_ptr<float>(), pixels.size(-3), pixels.size(-2), pixels.size(-1)};
}

// Of those that score above `least`, if that is given. The first of equals is the better.
std::vector<int64_t> surviving_boxes(const float *boxes, std::span<const float> scores,
                                     std::optional<double> least, double limit, int64_t most) {
    std::vector<int64_t> order;
    for (size_t i = 0; i < scores.size(); i++)
        if (!least || scores[i] > static_cast<float>(*least))
            order.push_back(static_cast<int64_t>(i));
    std::ranges::stable_sort(order, std::greater(), [&](int64_t i) {
        return std::isnan(scores[i]) ? INFINITY : scores[i];
    });
    std::vector<float> scratch(4 * order.size() + 1);
    order.resize(boxes_suppress(reinterpret_cast<const box *>(boxes), order.data(), order.size(),
                                limit, std::max<int64_t>(most, 0), scratch.data()));
    return order;
}

at::Tensor suppress_boxes(const at::Tensor &boxes, const at::Tensor &scores, double limit) {
    TORCH_CHECK(boxes.dim() == 2 && boxes.size(1) == 4 && scores.dim() == 1 &&
                    scores.size(0) == boxes.size(0),
                "nms needs N boxes and N scores, not ", boxes.sizes(), " and ", scores.sizes());
    at::Tensor corners = host_floats(boxes), values = host_floats(scores);
    std::span all(values.const_data_ptr<float>(), values.numel());
    return at::tensor(surviving_boxes(corners.const_data_ptr<float>(), all, {}, limit, INT64_MAX),
                      at::kLong)
        .to(boxes.device());
}

// ONNX's: a row of image, class and box for each survivor.
at::Tensor suppress_classes(const at::Tensor &boxes, const at::Tensor &scores, int64_t most,
                            double limit, std::optional<double> least, bool has_centres) {
    TORCH_CHECK(boxes.dim() == 3 && boxes.size(2) == 4 && scores.dim() == 3 &&
                    scores.size(0) == boxes.size(0) && scores.size(2) == boxes.size(1),
                "NonMaxSuppression's boxes, ", boxes.sizes(), ", do not fit its scores, ",
                scores.sizes());
    at::Tensor given = host_floats(boxes), values = host_floats(scores);
    at::Tensor a = given.slice(2, 0, 2), b = given.slice(2, 2);
    at::Tensor corners = (has_centres ? at::cat({a - b / 2, a + b / 2}, 2)
                                      : at::cat({a.minimum(b), a.maximum(b)}, 2))
                             .contiguous();
    int64_t count = scores.size(2), classes = scores.size(1);
    std::vector<int64_t> rows;
    for (int64_t list = 0; list * count < values.numel(); list++)
        for (int64_t index :
             surviving_boxes(corners.const_data_ptr<float>() + list / classes * count * 4,
                             std::span(values.const_data_ptr<float>() + list * count, count), least,
                             limit, most))
            rows.insert(rows.end(), {list / classes, list % classes, index});
    return at::tensor(rows, at::kLong).view({std::ssize(rows) / 3, 3}).to(boxes.device());
}

at::Tensor align_regions(const at::Tensor &input, const at::Tensor &regions, double scale,
                         int64_t rows, int64_t columns, int64_t ratio, bool is_aligned,
                         bool takes_max) {
    TORCH_CHECK(regions.dim() == 2 && regions.size(1) == 5, "roi_align needs regions of 5 numbers");
    TORCH_CHECK(ratio <= MAX_SAMPLING_RATIO, "roi_align's sampling_ratio may be at most ",
                +MAX_SAMPLING_RATIO);
    TORCH_CHECK(input.dim() == 4 && rows > 0 && columns > 0,
                "roi_align needs maps of 4 axes, and bins");
    at::Tensor output = at::empty({regions.size(0), rows, columns, input.size(1)}, at::kFloat);
    if (output.numel()) {
        at::Tensor pixels = host_pixels(input), places = host_floats(regions),
                   images = places.select(1, 0);
        TORCH_CHECK(images.min().item<double>() >= 0 &&
                        images.max().item<double>() < static_cast<double>(input.size(0)),
                    "roi_align has a region of an image that is not in the batch");
        roi_align call = {sampled(pixels),
                          places.const_data_ptr<float>(),
                          output.mutable_data_ptr<float>(),
                          regions.size(0),
                          rows,
                          columns,
                          static_cast<float>(scale),
                          static_cast<int>(std::max<int64_t>(ratio, 0)),
                          is_aligned,
                          takes_max};
        roi_align_run(&call, own_team());
    }
    return output.permute({0, 3, 1, 2}).contiguous().to(input.device(), input.scalar_type());
}

deformed_axis deformed(int64_t length, int64_t taps, int64_t stride, int64_t padding,
                       int64_t dilation) {
    TORCH_CHECK(
        std::min({taps, stride, dilation, padding + 1}) > 0 &&
            std::max({taps, stride, dilation, padding}) <= INT16_MAX,
        "deform_conv2d has a kernel, a stride, a padding or a dilation that is out of range");
    int64_t room = length + 2 * padding - dilation * (taps - 1) - 1;
    TORCH_CHECK(room >= 0, "deform_conv2d's kernel is larger than its padded input");
    return {taps, stride, padding, dilation, room / stride + 1};
}

// A few rows at a time, so that their patches are still in the cache when they are multiplied.
void convolve_patches(deformed_patches call, const at::Tensor &weights, const at::Tensor &output) {
    constexpr int64_t patch_floats = 1 << 19;
    int64_t groups = weights.size(0), taps = call.y.taps * call.x.taps,
            channels = call.map.channels;
    int64_t most = std::max<int64_t>(patch_floats / (taps * channels), 64);
    for (; call.first < output.size(0); call.first += call.count) {
        call.count = std::min(most, output.size(0) - call.first);
        at::Tensor patches = at::empty({call.count, taps, groups, channels / groups}, at::kFloat);
        call.output = patches.mutable_data_ptr<float>();
        deformed_patches_run(&call, own_team());
        output.narrow(0, call.first, call.count)
            .view({call.count, groups, -1})
            .copy_(at::bmm(patches.permute({2, 0, 1, 3}).flatten(2), weights).transpose(0, 1));
    }
}

at::Tensor deform_convolve(const at::Tensor &input, const at::Tensor &weight,
                           const at::Tensor &offset, const std::optional<at::Tensor> &mask,
                           const std::optional<at::Tensor> &bias, at::IntArrayRef stride,
                           at::IntArrayRef padding, at::IntArrayRef dilation, int64_t groups,
                           int64_t offset_groups) {
    at::Tensor pixels = host_pixels(input), offsets = host_pixels(offset);
    at::Tensor gains = mask ? host_pixels(*mask) : at::Tensor();
    int64_t batch = input.size(0), channels = input.size(1);
    TORCH_CHECK(weight.dim() == 4 && weight.numel() > 0 && groups > 0 && offset_groups > 0 &&
                    channels % groups == 0 && channels > 0 && channels % offset_groups == 0 &&
                    weight.size(1) == channels / groups && weight.size(0) % groups == 0,
                "deform_conv2d's weight, ", weight.sizes(),
                ", or its groups do not fit its input, ", input.sizes());
    deformed_axis y =
        deformed(input.size(2), weight.size(2), stride.at(0), padding.at(0), dilation.at(0));
    deformed_axis x =
        deformed(input.size(3), weight.size(3), stride.at(1), padding.at(1), dilation.at(1));
    int64_t samples = offset_groups * y.taps * x.taps;
    TORCH_CHECK(offsets.sizes().equals({batch, y.outputs, x.outputs, 2 * samples}) &&
                    (!mask || gains.sizes().equals({batch, y.outputs, x.outputs, samples})),
                "deform_conv2d's offsets, ", offset.sizes(), ", or its mask do not fit its input, ",
                input.sizes());
    at::Tensor weights =
        host_pixels(weight).view({groups, weight.size(0) / groups, -1}).transpose(1, 2);
    at::Tensor output = at::empty({batch, y.outputs, x.outputs, weight.size(0)}, at::kFloat);
    for (int64_t i = 0; i < batch; i++)
        convolve_patches({sampled(pixels[i]), y, x, offset_groups,
                          offsets[i].const_data_ptr<float>(),
                          mask ? gains[i].const_data_ptr<float>() : nullptr},
                         weights, output[i].flatten(0, 1));
    if (bias) output.add_(host_floats(*bias));
    return output.permute({0, 3, 1, 2}).to(input.device(), input.scalar_type());
}

at::Tensor torchvision_roi_align(const at::Tensor &input, const at::Tensor &regions, double scale,
                                 int64_t rows, int64_t columns, int64_t ratio, bool is_aligned) {
    return align_regions(input, regions, scale, rows, columns, ratio, is_aligned, false);
}

at::Tensor torchvision_deform_conv2d(const at::Tensor &input, const at::Tensor &weight,
                                     const at::Tensor &offset, const at::Tensor &mask,
                                     const at::Tensor &bias, int64_t stride_y, int64_t stride_x,
                                     int64_t padding_y, int64_t padding_x, int64_t dilation_y,
                                     int64_t dilation_x, int64_t groups, int64_t offset_groups,
                                     bool has_mask) {
    return deform_convolve(input, weight, offset, has_mask ? std::optional(mask) : std::nullopt,
                           bias, {stride_y, stride_x}, {padding_y, padding_x},
                           {dilation_y, dilation_x}, groups, offset_groups)
        .contiguous();
}

void refuse_operator(const c10::OperatorHandle &op, torch::jit::Stack *) {
    TORCH_CHECK(false, op.schema().name(),
                " needs torchvision's own library, given with --op-library");
}

TORCH_LIBRARY_FRAGMENT(saccade, library) {
    library.def("non_max_suppression(Tensor boxes, Tensor scores, int most, float iou_threshold, "
                "float? score_threshold, bool has_centres) -> Tensor",
                suppress_classes);
    library.def("roi_align(Tensor input, Tensor rois, float spatial_scale, int rows, int columns, "
                "int sampling_ratio, bool aligned, bool takes_max) -> Tensor",
                align_regions);
    library.def(
        "deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor? mask, Tensor? bias, "
        "int[2] stride, int[2] padding, int[2] dilation, int groups, int offset_groups) -> Tensor",
        deform_convolve);
}

} // namespace

void provide_torchvision() {
    static std::once_flag once;
    std::call_once(once, [] {
        if (c10::Dispatcher::singleton().findSchema({"torchvision::nms", ""})) return;
        static torch::Library library(torch::Library::FRAGMENT, "torchvision", {}, __FILE__,
                                      __LINE__);
        library.def("nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
                    suppress_boxes);
        library.def("roi_align(Tensor input, Tensor rois, float spatial_scale, int pooled_height, "
                    "int pooled_width, int sampling_ratio, bool aligned) -> Tensor",
                    torchvision_roi_align);
        library.def(
            "deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, "
            "int stride_h, int stride_w, int pad_h, int pad_w, int dilation_h, int dilation_w, "
            "int groups, int offset_groups, bool use_mask) -> Tensor",
            torchvision_deform_conv2d);
        // Scripted detectors name these in branches that they do not take.
        for (const char *schema :
             {"box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor",
              "qroi_align(Tensor input, Tensor rois, float input_scale, int input_zero_point, "
              "float rois_scale, int rois_zero_point, float spatial_scale, int pooled_height, "
              "int pooled_width, int sampling_ratio, bool aligned) -> Tensor"})
            library.def(schema, torch::CppFunction::makeFromBoxedFunction<refuse_operator>());
    });
}

} // namespace saccade
