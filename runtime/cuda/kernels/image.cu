// One pass over an image of bytes, with the results of model/preprocess on the CPU: Pillow's gray
// and its fixed-point resampling. A thread makes one pixel of the target.
#include "runtime/cuda/kernels/common.cuh"

namespace {

// A gray pixel has its level in all three.
struct color {
    int levels[3];
};

__device__ inline color read_pixel(const image_arguments &p, const unsigned char *from) {
    const int red = __ldg(from);
    if (p.source_channels == 1) return {{red, red, red}};
    const int green = __ldg(from + 1), blue = __ldg(from + 2);
    if (p.channels == 3) return {{red, green, blue}};
    const int gray = (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16;
    return {{gray, gray, gray}};
}

// y and x are in the window.
__device__ inline color resample(const image_arguments &p, int y, int x) {
    const int *footprint =
        p.footprints + static_cast<size_t>(p.is_vertical ? y : x) * p.footprint_ints;
    const int first = footprint[0], count = footprint[1], *weights = footprint + 2;
    const unsigned char *from =
        p.source + (p.is_vertical ? first : y) * p.step_y + (p.is_vertical ? x : first) * p.step_x;
    const long long step = p.is_vertical ? p.step_y : p.step_x;
    const int half = 1 << (p.fraction_bits - 1);
    color sums = {{half, half, half}};
    for (int i = 0; i < count; i++) {
        const color pixel = read_pixel(p, from + i * step);
#pragma unroll
        for (int c = 0; c < 3; c++) sums.levels[c] += pixel.levels[c] * weights[i];
    }
#pragma unroll
    for (int c = 0; c < 3; c++)
        sums.levels[c] = min(max(sums.levels[c] >> p.fraction_bits, 0), 255);
    return sums;
}

} // namespace

KERNEL(image, image_pass, BLOCK_THREADS) {
    const int row = thread_number() / p.width, column = thread_number() % p.width;
    if (row >= p.height) return;
    const int y = row - p.top, x = column - p.left;
    color pixel = {{p.fill, p.fill, p.fill}};
    if (is_within(y, p.window_height) && is_within(x, p.window_width))
        pixel = p.footprints ? resample(p, y, x)
                             : read_pixel(p, p.source + y * p.step_y + x * p.step_x);
    unsigned char *to = p.target + static_cast<size_t>(thread_number()) * p.channels;
#pragma unroll
    for (int c = 0; c < 3; c++)
        if (c < p.channels) to[c] = pixel.levels[c];
}
