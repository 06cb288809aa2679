/* A packed filter. Private to runtime/cpu. */
#ifndef SACCADE_RUNTIME_CPU_FILTER_H
#define SACCADE_RUNTIME_CPU_FILTER_H

#include "runtime/cpu/counting.h"
#include "runtime/cpu/shape.h"

enum { MAX_WINOGRAD_IN = 8, STEM_MAX_CHANNELS = 3, STRASSEN_PRODUCTS = 7 };

/* Weights are cut into panels of adjacent output channels, each [depth][panel width] and as wide
 * as the register tile; the last is narrower, in whole vectors. The depth is ordered [y][x][input
 * channel], as a patch lies in memory. Each group has panels of its own, and so has each point of
 * Winograd's tile. A depthwise panel is one vector wide, and its depth is [y][input channel][x].
 * For Strassen's method, each product has one panel of half the depth for every two of the direct
 * method's. Outputs that do not fill two have the direct method's panels, after all of those. */
struct conv_filter {
    struct conv_shape shape;
    enum tier tier;
    enum conv_method method; /* depthwise also where whole groups fit in a vector */
    int groups;              /* 1 for that method */
    int group_in, group_out; /* the channels that an output reads, and that a group writes */
    int group_panels;        /* for the register tile, or for Strassen's method pairs of them */
    int panel_width;
    int padded_group_out; /* in whole vectors */
    int padded_out;       /* of all groups */
    int doubles;          /* pairs of full panels, which Strassen's method takes */
    size_t panel_floats;  /* in all */
    /* bias, scale and shift, padded_out each, then the panels */
    _Alignas(KERNEL_ALIGNMENT) float data[];
};

/* Whole cache lines, so that no row of a panel straddles more of them than it must. */
static inline size_t filter_head_floats(int padded_out) {
    return round_up(3 * (size_t)padded_out, CACHE_LINE_FLOATS);
}

static inline const float *filter_panels(const struct conv_filter *filter) {
    return filter->data + filter_head_floats(filter->padded_out);
}

struct panel_place {
    int channel, channels; /* its first output, and how many it has */
    int packed_channel;    /* as though each group's were padded to whole vectors */
    int first_input;
};

static inline struct panel_place filter_panel_place(const struct conv_filter *filter, int panel,
                                                    int panel_width) {
    int group = filter->groups == 1 ? 0 : panel / filter->group_panels;
    int first = (panel - group * filter->group_panels) * panel_width;
    return (struct panel_place){group * filter->group_out + first,
                                min_int(panel_width, filter->group_out - first),
                                group * filter->padded_group_out + first, group * filter->group_in};
}

/* The side of the output tile, or 0 for a method that is not Winograd's. */
static inline int winograd_side(enum conv_method method) {
    return method < CONV_WINOGRAD_2 ? 0 : 2 + 2 * (int)(method - CONV_WINOGRAD_2);
}

#endif
