/* The stand-in for the kernel image_pass. */
#include "tests/cuda_sim/launch.h"

#include <string.h>

static const int *footprint_of(const struct image_arguments *p, int index) {
    return p->footprints + (size_t)index * p->footprint_ints;
}

/* Declares the stretch from the lowest byte that is read to the highest. */
static void declare_source(cudaStream_t stream, const struct image_arguments *host,
                           const unsigned char *source) {
    long long first[] = {0, 0};
    long long last[] = {host->window_width - 1, host->window_height - 1};
    if (host->footprints) {
        int axis = host->is_vertical;
        int count = (int)last[axis] + 1;
        first[axis] = last[axis] = host->footprints[0];
        for (int i = 0; i < count; i++) {
            const int *footprint = footprint_of(host, i);
            if (footprint[0] < first[axis]) first[axis] = footprint[0];
            if (footprint[0] + footprint[1] > last[axis])
                last[axis] = footprint[0] + footprint[1] - 1;
        }
    }
    const long long steps[] = {host->step_x, host->step_y};
    long long low = 0, high = host->source_channels;
    for (int axis = 0; axis < 2; axis++) {
        low += steps[axis] * (steps[axis] < 0 ? last[axis] : first[axis]);
        high += steps[axis] * (steps[axis] < 0 ? first[axis] : last[axis]);
    }
    sim_kernel_uses(stream, source + low, high - low, false);
}

static int read_level(const struct image_arguments *p, long long y, long long x, int channel) {
    const unsigned char *from = p->source + y * p->step_y + x * p->step_x;
    if (p->source_channels == 1) return *from;
    if (p->channels == 3) return from[channel];
    return (from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 0x8000) >> 16;
}

static int window_level(const struct image_arguments *p, int y, int x, int channel) {
    if (!p->footprints) return read_level(p, y, x, channel);
    const int *footprint = footprint_of(p, p->is_vertical ? y : x);
    int sum = 1 << (p->fraction_bits - 1);
    for (int i = 0, at = footprint[0]; i < footprint[1]; i++, at++)
        sum += footprint[2 + i] *
               read_level(p, p->is_vertical ? at : y, p->is_vertical ? x : at, channel);
    sum >>= p->fraction_bits;
    return sum < 0 ? 0 : sum > 255 ? 255 : sum;
}

void sim_image_pass(cudaStream_t stream, const struct image_arguments *pass) {
    struct image_arguments p = *pass;
    size_t bytes = (size_t)p.width * p.height * p.channels;
    sim_kernel_uses(stream, p.target, bytes, true);
    p.target = memset(sim_host_address(p.target), p.fill, bytes);
    if (!p.window_width || !p.window_height) return;
    if (p.footprints) {
        size_t count = p.is_vertical ? p.window_height : p.window_width;
        sim_kernel_uses(stream, p.footprints, count * p.footprint_ints * sizeof(int), false);
        p.footprints = sim_host_address(p.footprints);
    }
    declare_source(stream, &p, p.source);
    p.source = sim_host_address(p.source);
    int mistake = sim_kernel_is_wrong("image") ? 4 : 0;
    for (int y = 0; y < p.window_height; y++) {
        unsigned char *to = p.target + ((size_t)(p.top + y) * p.width + p.left) * p.channels;
        for (int x = 0; x < p.window_width; x++)
            for (int c = 0; c < p.channels; c++) *to++ = window_level(&p, y, x, c) ^ mistake;
    }
}
