#include "runtime/graph/passes/chain.h"

#include <stdio.h>
#include <string.h>

/* Each thread's share of a band: enough rows for many tasks, and few enough to stay in L3. */
enum { BAND_BYTES_PER_THREAD = 4 << 20, MAX_ROWS = 1 << 29, GPU_ALIGNMENT = 16 };

static const struct conv_shape *last_shape(const struct chain *chain) {
    return &chain->filters[chain->length - 1]->shape;
}

/* With four axes. A linear layer's rows, which must have a view_row_stride, become a column. */
static struct view as_map(const struct chain *chain, const struct view *view) {
    struct view map = *view;
    if (chain->form.is_linear) {
        int64_t features = view_length(view, -1), rows = view_count(view) / features;
        int64_t stride = view_row_stride(view);
        return (struct view){SCALAR_FLOAT32,
                             4,
                             {1, features, rows, 1},
                             {rows * stride, 1, stride, stride},
                             view->data};
    }
    if (view->rank == 3)
        view_broadcast(
            &map, &(struct view){.rank = 4, {1, view->shape[0], view->shape[1], view->shape[2]}});
    return map;
}

static bool shape_map(const struct chain *chain, const struct view *input, struct view *output) {
    int height = (int)view_length(input, -2), width = (int)view_length(input, -1);
    for (int i = 0; i < chain->length; i++) {
        height = conv_output_height(&chain->filters[i]->shape, height);
        width = conv_output_width(&chain->filters[i]->shape, width);
    }
    const int *patch = chain->form.patch;
    *output = (struct view){SCALAR_FLOAT32,
                            4,
                            {view_length(input, -4),
                             last_shape(chain)->out_channels / (patch[0] * patch[1]),
                             (int64_t)height * patch[0], (int64_t)width * patch[1]}};
    view_set_channels_last(output);
    if (input->rank == 3) {
        *output = view_permute(output, (const int[]){1, 2, 3, 0});
        output->rank = 3;
    }
    return height > 0 && width > 0;
}

static struct view gate_shape(const struct view *input) {
    return (struct view){.rank = 4, {view_length(input, -4), view_length(input, -3), 1, 1}};
}

static bool can_stretch(struct view view, struct view to) {
    return is_float_tensor(&view) && view_broadcast(&view, &to);
}

static bool shape_chain(const struct kernel *kernel, struct kernel_call *call) {
    const struct chain *chain = (const struct chain *)kernel;
    const struct conv_shape *first = &chain->filters[0]->shape;
    const struct view *input = &call->inputs[CHAIN_INPUT];
    struct view *output = call->results;
    if (!is_float_tensor(input) || input->rank < chain->form.least_rank ||
        input->rank > chain->form.most_rank ||
        view_length(input, chain->form.is_linear ? -1 : -3) != first->in_channels)
        return false;
    if (chain->form.is_linear) {
        *output = *input;
        output->shape[input->rank - 1] = last_shape(chain)->out_channels;
        view_set_dense(output);
        if (view_count(input) / first->in_channels > MAX_ROWS) return false;
    } else if (!shape_map(chain, input, output)) {
        return false;
    }
    if (chain->means_rank) {
        call->results[1] = gate_shape(output);
        call->results[1].rank = chain->means_rank;
        view_set_dense(&call->results[1]);
    }
    return (!last_shape(chain)->adds || can_stretch(call->inputs[CHAIN_RESIDUAL], *output)) &&
           (!first->gated ||
            (input->rank == 4 && can_stretch(call->inputs[CHAIN_GATE], gate_shape(input))));
}

/* As a map whose pixels are equally far apart. */
static struct view take_map(const struct chain *chain, struct kernel_call *call, struct view view) {
    if (chain->form.is_linear) view = call_rows(call, &view);
    struct view map = as_map(chain, &view);
    return call_pixels(call, &map);
}

void chain_set_team(struct conv_chain *chain, struct team team) {
    chain->team = team;
    chain->band_bytes = (size_t)BAND_BYTES_PER_THREAD * team.threads;
}

static void run_on_cpu(const struct chain *chain, struct kernel_call *call,
                       const struct view *residual, const struct view *output) {
    struct view input = call->inputs[CHAIN_INPUT];
    bool has_planes = conv_reads_planes(chain->filters[0]->on_cpu) && view_is_dense(&input);
    input = has_planes ? as_map(chain, &input) : take_map(chain, call, input);
    size_t input_stride = has_planes ? input.shape[1] : view_pixel_stride(&input);
    /* Strassen's method pairs rows, which must be of one item. */
    if (chain->form.is_linear && call->results->rank > 2) {
        input.shape[0] = call->results->shape[0];
        input.shape[2] /= input.shape[0];
    }
    struct conv_chain run = {.length = chain->length,
                             .input = input.data,
                             .batch = (int)input.shape[0],
                             .height = (int)input.shape[2],
                             .width = (int)input.shape[3],
                             .residual = residual->data,
                             .output = output->data,
                             .input_stride = input_stride,
                             .residual_stride = view_pixel_stride(residual),
                             .output_stride = view_pixel_stride(output),
                             .has_planes = has_planes,
                             .means = chain->means_rank ? call->results[1].data : NULL};
    for (int i = 0; i < chain->length; i++) run.filters[i] = chain->filters[i]->on_cpu;
    if (chain->filters[0]->shape.gated) {
        struct view gate = call->inputs[CHAIN_GATE], wanted = gate_shape(&input);
        view_broadcast(&gate, &wanted);
        run.gate =
            view_is_dense(&gate) ? gate.data : call_rearrange(call, &gate, view_set_dense).data;
    }
    bool may_wait = !run.residual && !run.gate && !run.means &&
                    output->data == call->results->data && call->results->rank == 4 &&
                    !chain->form.is_linear;
    if (call->defer && may_wait) {
        call->defer(call, &run);
        return;
    }
    chain_set_team(&run, call->team);
    run.scratch = call->scratch(call, conv_scratch_bytes(&run));
    conv_run(&run);
}

static void run_on_gpu(const struct chain *chain, struct kernel_call *call, struct view residual,
                       const struct view *output) {
    struct view input = call->inputs[CHAIN_INPUT];
    if (chain->form.is_linear) input = call_rows(call, &input);
    input = as_map(chain, &input);
    if (residual.data && (view_pixel_stride(&residual) != residual.shape[1] ||
                          (uintptr_t)residual.data % GPU_ALIGNMENT))
        residual = call_rearrange(call, &residual, view_set_channels_last);
    struct gpu_chain run = {.length = chain->length,
                            .input = input.data,
                            .batch = (int)input.shape[0],
                            .height = (int)input.shape[2],
                            .width = (int)input.shape[3],
                            .output = output->data,
                            .residual = residual.data};
    memcpy(run.input_strides, input.strides, sizeof run.input_strides);
    for (int i = 0; i < chain->length; i++) run.filters[i] = chain->filters[i]->on_gpu;
    run.scratch = call->scratch(call, chain->gpu->chain_scratch_bytes(&run));
    struct error error;
    if (chain->gpu->convolve(call->stream, &run, &error) != ST_OK) call->fail(&error);
}

/* Each pixel's channels hold a patch of the output's pixels. */
static void spread_patches(struct kernel_call *call, const struct view *patches,
                           const struct view *output, const int patch[2]) {
    const int64_t *step = output->strides;
    struct view to = {SCALAR_FLOAT32,
                      6,
                      {patches->shape[0], patches->shape[2], patches->shape[3], patch[0], patch[1],
                       output->shape[1]},
                      {step[0], step[2] * patch[0], step[3] * patch[1], step[2], step[3], step[1]},
                      output->data};
    struct view from = to;
    view_set_dense(&from);
    from.data = patches->data;
    call->copy(call, &from, &to);
}

static void run_chain(const struct kernel *kernel, struct kernel_call *call) {
    const struct chain *chain = (const struct chain *)kernel;
    const int *patch = chain->form.patch;
    struct view residual = {0}, output = as_map(chain, call->results), sums = output;
    if (last_shape(chain)->adds) {
        residual = call->inputs[CHAIN_RESIDUAL];
        view_broadcast(&residual, call->results);
        residual = take_map(chain, call, residual);
    }
    if (layer_spreads(&chain->form)) {
        sums.shape[1] = last_shape(chain)->out_channels;
        sums.shape[2] /= patch[0];
        sums.shape[3] /= patch[1];
        view_set_channels_last(&sums);
        sums.data = call->scratch(call, view_count(&sums) * sizeof(float));
    }
    if (chain->gpu)
        run_on_gpu(chain, call, residual, &sums);
    else
        run_on_cpu(chain, call, &residual, &sums);
    if (layer_spreads(&chain->form)) spread_patches(call, &sums, &output, patch);
}

/* The weights are packed, so their shapes come from the filters. */
static void describe_chain(const struct kernel *kernel, const struct kernel_call *call,
                           struct operator_call *described) {
    const struct chain *chain = (const struct chain *)kernel;
    struct view input = as_map(chain, call->inputs);
    int height = (int)input.shape[2], width = (int)input.shape[3];
    for (int i = 0; i < chain->length; i++) {
        struct conv_shape shape = chain->filters[i]->shape;
        shape.pool = false;
        height = conv_output_height(&shape, height);
        width = conv_output_width(&shape, width);
        int inputs = shape.depthwise ? 1 : shape.in_channels / (shape.groups ? shape.groups : 1);
        described->flops += 2. * (double)input.shape[0] * height * width * shape.out_channels *
                            inputs * shape.y.size * shape.x.size;
        size_t used = strlen(described->inputs), left = sizeof described->inputs - used;
        if (chain->form.is_linear)
            snprintf(described->inputs + used, left, ", [%d, %d]", shape.out_channels, inputs);
        else
            snprintf(described->inputs + used, left, ", [%d, %d, %d, %d]", shape.out_channels,
                     inputs, shape.y.size, shape.x.size);
    }
}

struct chain chain_of(const struct gpu_kernels *gpu, const struct filter *filter,
                      struct layer_form form) {
    struct kernel kernel = {form.is_linear ? "linear" : "conv2d", shape_chain, run_chain,
                            describe_chain, .has_strided_result = !gpu && !form.is_linear};
    return (struct chain){kernel, gpu, {filter}, 1, form};
}

const struct chain *node_chain(const struct node *node) {
    return node && node->kernel && node->kernel->run == run_chain
               ? (const struct chain *)node->kernel
               : NULL;
}
