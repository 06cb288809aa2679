/* Fused float32 convolutions on channels-last (NHWC) images. One layer is
 *
 *     output = pool(scale * activate(convolve(input) + bias + residual) + shift)
 *
 * or has its residual added last, and a call runs a chain of them. An output has the same bits
 * whatever the batch, the thread count, the bands and the other outputs wanted. Nothing here
 * allocates, and any thread may call it. */
#ifndef SACCADE_RUNTIME_CPU_CONV_H
#define SACCADE_RUNTIME_CPU_CONV_H

#include "runtime/cpu/activation.h"
#include "runtime/cpu/team.h"
#include "runtime/cpu/tier.h"

#include <stdbool.h>
#include <stdint.h>

enum { CONV_MAX_CHAIN = 16 };

struct conv_axis {
    int size, stride, dilation;
    int padding;       /* of zeros, at each end */
    int extra_padding; /* more of them, at the far end only */
};

struct conv_shape {
    int in_channels, out_channels;
    struct conv_axis y, x;
    bool depthwise; /* each channel has one filter, of its own */
    bool adds;      /* a residual */
    struct conv_activation activation;
    bool scales;    /* and shifts */
    bool pool;      /* 2x2 maximum at stride 2, dropping an odd row or column */
    int groups;     /* above 1 only if it is grouped, and not depthwise */
    bool adds_last; /* the residual is added after the activation, scale and shift */
    bool gated;     /* each channel of its input is first multiplied by the chain's gate */
};

struct conv_weights {
    const float *taps;                 /* [out][in][y][x], as PyTorch stores them */
    const float *bias, *scale, *shift; /* [out] each; the last two only if the shape scales */
};

/* Strassen's saves an eighth of the direct one's multiplications. Winograd's are named for the side
 * of the output tile. Each multiplies less than the one before, but has more weights to fetch,
 * wastes more at the edges, and rounds worse. */
enum conv_method {
    CONV_DIRECT,
    CONV_DEPTHWISE,
    CONV_STRASSEN,
    CONV_WINOGRAD_2,
    CONV_WINOGRAD_4,
    CONV_WINOGRAD_6,
    CONV_METHOD_COUNT,
};

/* Packed for one tier and method. It holds no pointers, so it may be copied. */
struct conv_filter;

struct conv_chain {
    const struct conv_filter *filters[CONV_MAX_CHAIN];
    int length;
    const float *input;
    int batch, height, width; /* of the input */
    const float *residual;    /* laid out as the output; only the last layer may add one */
    float *output;
    /* Floats from a pixel to the next, where a map is some channels of a wider one. 0 if dense. */
    size_t input_stride, residual_stride, output_stride;
    bool has_planes;   /* the input is dense NCHW instead, which needs conv_reads_planes */
    const float *gate; /* [batch][in_channels]; only the first layer may be gated */
    float *means; /* NULL, or [batch][out_channels] for the mean of each channel of the output */
    /* NULL, or for a batch of one, a byte for each pixel of the output. Those that are 0 may be
     * left unwritten, which saves the work that leads only to them. It excludes means. */
    const uint8_t *wanted;
    /* Maps between layers that are larger than this exist only as a moving band of rows. */
    size_t band_bytes;
    struct team team;
    void *scratch; /* conv_scratch_bytes(chain), aligned */
};

bool conv_supported(const struct conv_shape *shape);
bool conv_method_suits(const struct conv_shape *shape, enum conv_method method);

/* Roughly the cycles of one core, for a suitable method on one input of that size. */
double conv_estimate(enum tier tier, const struct conv_shape *shape, enum conv_method method,
                     int height, int width);

/* Below 1 if the input is too small. */
int conv_output_height(const struct conv_shape *shape, int input_height);
int conv_output_width(const struct conv_shape *shape, int input_width);

size_t conv_filter_bytes(enum tier tier, const struct conv_shape *shape, enum conv_method method);
/* The filter lives in memory, which the caller owns. The weights are copied. */
const struct conv_filter *conv_filter_pack(void *memory, enum tier tier,
                                           const struct conv_shape *shape, enum conv_method method,
                                           const struct conv_weights *weights);
const struct conv_shape *conv_filter_shape(const struct conv_filter *filter);
/* Drops every step after the bias. */
void conv_filter_end_at_bias(struct conv_filter *filter);

/* Whether a chain that starts with it can read an image as PyTorch lays one out. */
bool conv_reads_planes(const struct conv_filter *filter);
/* Whether a chain computes the first inside the second's tiles, so that it never reaches memory. */
bool conv_is_stem(const struct conv_filter *first, const struct conv_filter *second);

/* Every layer's output must have a pixel. */
size_t conv_scratch_bytes(const struct conv_chain *chain);
void conv_run(const struct conv_chain *chain);

#endif
