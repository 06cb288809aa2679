// The stand-ins for the keypoints head's kernels.
#include "tests/cuda_sim/torch/kernels.hpp"

namespace {

using simulated::reads;
using simulated::writes;

constexpr int64_t PIXEL_BITS = 0xffffffff; // of a key

// Of a map [item][y][x]. Each pass doubles the stretch that a value covers.
at::Tensor window_maxima(const at::Tensor &map, int radius, int axis) {
    int64_t across = axis == 2 ? radius : 0, down = radius - across;
    at::Tensor most = at::constant_pad_nd(map, {across, across, down, down});
    for (int covered = 1, window = 2 * radius + 1; covered < window;) {
        int step = std::min(covered, window - covered);
        int64_t length = most.size(axis) - step;
        most = at::maximum(most.narrow(axis, 0, length), most.narrow(axis, step, length));
        covered += step;
    }
    return most;
}

// One round's maps.
struct suppression {
    cudaStream_t stream;
    const suppress_arguments &p;
    int items;

    at::Tensor read(const void *map, at::ScalarType type = at::kFloat) const {
        return reads(stream, map, {items, p.height, p.width}, type);
    }

    at::Tensor write(void *map, at::ScalarType type = at::kFloat) const {
        return writes(stream, map, {items, p.height, p.width}, type);
    }

    at::Tensor peak_in_row() const {
        return window_maxima(read(p.before, at::kByte), p.radius, 2);
    }

    at::Tensor blank(const at::Tensor &in_row) const {
        return read(p.scores).masked_fill(window_maxima(in_row, p.radius, 1) != 0, -1);
    }

    void mark(const at::Tensor &rest, const at::Tensor &best_in_row) const {
        at::Tensor peaks = rest == window_maxima(best_in_row.clamp_min(0), p.radius, 1);
        if (p.before) peaks.logical_or_(read(p.before, at::kByte));
        if (p.after)
            write(p.after, at::kByte).copy_(peaks);
        else
            list_keys(peaks);
    }

    void list_keys(const at::Tensor &peaks) const {
        at::Tensor scores = read(p.scores);
        at::Tensor listed = peaks.logical_and(scores > p.threshold);
        for (int axis : {1, 2}) {
            listed.slice(axis, 0, p.border).zero_();
            listed.slice(axis, std::max<int64_t>(listed.size(axis) - p.border, 0)).zero_();
        }
        at::Tensor keys = write(p.keys, at::kLong).flatten(1);
        at::Tensor found = writes(stream, p.found, {items}, at::kInt);
        for (int item = 0; item < items; item++) {
            at::Tensor pixels = listed[item].flatten().nonzero().flatten();
            at::Tensor bits = scores[item].take(pixels).view(at::kInt).to(at::kLong);
            keys[item]
                .narrow(0, 0, pixels.numel())
                .copy_(bits * (PIXEL_BITS + 1) + PIXEL_BITS - pixels);
            found[item].add_(pixels.numel());
        }
    }
};

int64_t peaks_given(cudaStream_t stream, const keypoints_arguments &p, int item) {
    return std::min(p.count, reads(stream, p.found + item, {1}, at::kInt).item<int>());
}

at::Tensor unit_rows(const at::Tensor &rows) {
    return rows / rows.square().sum(1, true).sqrt().clamp_min(1e-12);
}

at::Tensor cell_coordinates(const at::Tensor &pixels, int cells, bool magic_leap) {
    at::Tensor exact = pixels.to(at::kDouble);
    if (magic_leap) return (exact - 3.5) * (cells - 1) / (8.0 * cells - 4.5);
    return (exact + 0.5) / static_cast<int>(CELL_SIDE) - 0.5;
}

// `cells` is one item's map, as [cell][depth].
at::Tensor sample_at(const keypoints_arguments &p, const at::Tensor &cells,
                     const at::Tensor &points) {
    at::Tensor x = cell_coordinates(points.select(1, 0), p.columns, p.magic_leap);
    at::Tensor y = cell_coordinates(points.select(1, 1), p.rows, p.magic_leap);
    at::Tensor sum = at::zeros({points.size(0), p.depth});
    for (int corner = 0; corner < 4; corner++) {
        at::Tensor column = x.floor() + corner % 2, row = y.floor() + corner / 2;
        at::Tensor inside = (column >= 0) & (column < p.columns) & (row >= 0) & (row < p.rows);
        at::Tensor weights = (1 - (x - column).abs()) * (1 - (y - row).abs());
        at::Tensor chosen =
            cells.index_select(0, ((row * p.columns + column) * inside).to(at::kLong));
        at::Tensor share = unit_rows(chosen) * weights.to(at::kFloat).unsqueeze(1);
        sum += share.masked_fill_(~inside.unsqueeze(1), 0);
    }
    return unit_rows(sum);
}

} // namespace

void simulated::score_pixels(cudaStream_t stream, const keypoints_arguments &p, int items) {
    at::Tensor shares = reads(stream, p.logits, {items, p.rows, p.columns, CELL_CLASSES})
                            .softmax(3)
                            .nan_to_num_(0)
                            .narrow(3, 0, CELL_CLASSES - 1);
    if (sim_kernel_is_wrong("keypoints")) shares.mul_(0.9);
    writes(stream, p.pixel_scores, {items, p.rows, CELL_SIDE, p.columns, CELL_SIDE})
        .copy_(shares.unflatten(3, {CELL_SIDE, CELL_SIDE}).transpose(2, 3));
    writes(stream, p.found, {items}, at::kInt).zero_();
}

void simulated::suppress_in_tiles(cudaStream_t stream, const suppress_arguments &p, int items) {
    const suppression round{stream, p, items};
    at::Tensor rest = p.before ? round.blank(round.peak_in_row()) : round.read(p.scores);
    round.mark(rest, window_maxima(rest, p.radius, 2));
}

void simulated::suppress_along_axis(cudaStream_t stream, const suppress_arguments &p, int items,
                                    kernel pass) {
    const suppression round{stream, p, items};
    if (pass == KERNEL_spread_along_rows)
        round.write(p.peak_in_row, at::kByte).copy_(round.peak_in_row());
    else if (pass == KERNEL_blank_near_peaks)
        round.write(p.rest).copy_(round.blank(round.read(p.peak_in_row, at::kByte)));
    else if (pass == KERNEL_maximize_along_rows)
        round.write(p.best_in_row).copy_(window_maxima(round.read(p.rest), p.radius, 2));
    else
        round.mark(round.read(p.rest), round.read(p.best_in_row));
}

void simulated::choose_peaks(cudaStream_t stream, const keypoints_arguments &p, int items) {
    int64_t width = int64_t{p.columns} * CELL_SIDE;
    at::Tensor keys = reads(stream, p.keys, {items, width * p.rows * CELL_SIDE}, at::kLong);
    at::Tensor found = reads(stream, p.found, {items}, at::kInt);
    at::Tensor points = writes(stream, p.points, {items, p.count, 2}).zero_();
    at::Tensor scores = writes(stream, p.scores, {items, p.count}).zero_();
    for (int item = 0; item < items; item++) {
        int64_t count = peaks_given(stream, p, item);
        at::Tensor best = std::get<0>(keys[item].narrow(0, 0, found[item].item<int>()).topk(count));
        at::Tensor pixels = PIXEL_BITS - (best & PIXEL_BITS);
        points[item]
            .narrow(0, 0, count)
            .copy_(at::stack({pixels % width, pixels.div(width, "floor")}, 1));
        scores[item]
            .narrow(0, 0, count)
            .copy_(best.bitwise_right_shift(32).to(at::kInt).view(at::kFloat));
    }
}

void simulated::sample_descriptors(cudaStream_t stream, const keypoints_arguments &p, int items) {
    at::Tensor cells = reads(stream, p.map, {items, int64_t{p.rows} * p.columns, p.depth});
    at::Tensor points = reads(stream, p.points, {items, p.count, 2});
    at::Tensor descriptors =
        writes(stream, p.descriptors, {items, p.count, p.depth}, p.halves ? at::kHalf : at::kFloat)
            .zero_();
    for (int item = 0; item < items; item++) {
        int64_t count = peaks_given(stream, p, item);
        descriptors[item]
            .narrow(0, 0, count)
            .copy_(sample_at(p, cells[item], points[item].narrow(0, 0, count)));
    }
}
