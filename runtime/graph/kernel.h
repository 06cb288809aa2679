/* A node that our own code computes. Its one block holds the nodes that it stands for, which run in
 * its place whenever it declines. So a kernel covers only the usual cases, and anything else gets
 * libtorch's answer or libtorch's error. Any thread may run a kernel, and several at once. */
#ifndef SACCADE_RUNTIME_GRAPH_KERNEL_H
#define SACCADE_RUNTIME_GRAPH_KERNEL_H

#include "runtime/cpu/conv.h"
#include "runtime/graph/arena.h"
#include "runtime/graph/view.h"
#include "runtime/operator.h"

enum { KERNEL_MAX_INPUTS = 64, KERNEL_MAX_RESULTS = 2 };

/* The engine's functions fail as an arena does, by not returning. */
struct kernel_call {
    /* One for each argument. None has no data. A number, or on the CPU a tensor with no axes that
     * is not float32, is a float64 with no axes. All others are float32 tensors on the device, with
     * at least one element and no axis over 2^29 long: the engine declines anything else itself. */
    const struct view *inputs;
    int input_count;
    struct view results[KERNEL_MAX_RESULTS];
    struct team team;
    void *stream; /* on a GPU */
    failure_fn *fail;

    /* Aligned memory on the device, until the kernel returns. */
    void *(*scratch)(struct kernel_call *call, size_t bytes);
    /* Between two views of one shape. */
    void (*copy)(struct kernel_call *call, const struct view *from, const struct view *to);
    /* NULL, or keeps a chain with its memory, to be run later where its output is wanted. */
    void (*defer)(struct kernel_call *call, const struct conv_chain *chain);
};

/* A kernel's own struct begins with this one, and lies in the graph's arena. */
struct kernel {
    const char *name; /* as torch.nn.functional has it, for doctor */
    /* Gives each result its rank, shape and strides, which leave no gaps. False declines. */
    bool (*shape)(const struct kernel *kernel, struct kernel_call *call);
    void (*run)(const struct kernel *kernel, struct kernel_call *call);
    /* Optional. Gives doctor the flops, and may replace the text of the inputs. */
    void (*describe)(const struct kernel *kernel, const struct kernel_call *call,
                     struct operator_call *described);
    /* Its first result, where that has channels last, may be given any view_pixel_stride. */
    bool has_strided_result;
    bool is_shown_in_parts; /* doctor runs its block, to time each part */
    bool is_only_returned;  /* so that it may be deferred */
};

/* A result that is written straight into some channels of the map that it will be joined into. The
 * first such result to be computed makes that map. One that does not fit gets memory of its own. */
struct placement {
    struct value *whole; /* which no node gives */
    int64_t first_channel, channels, whole_channels;
};

static inline bool is_float_tensor(const struct view *input) {
    return input->data && input->type == SCALAR_FLOAT32;
}

/* The same values in scratch memory, with the strides that `arrange` gives. */
struct view call_rearrange(struct kernel_call *call, const struct view *view,
                           void (*arrange)(struct view *view));

/* The view itself if it has a view_pixel_stride or a view_row_stride, and otherwise such a copy. */
struct view call_pixels(struct kernel_call *call, const struct view *view);
struct view call_rows(struct kernel_call *call, const struct view *view);

#endif
