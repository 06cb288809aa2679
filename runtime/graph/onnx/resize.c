/* Resize. What PyTorch exported goes back to its own operators; any other form goes axis by axis.
 */
#include "runtime/graph/onnx/reader.h"
#include "runtime/graph/onnx/resize_taps.h"

struct resize {
    struct resize_form form;
    int rank;
    /* For each axis, or NULL where it is not changed. */
    struct value *sizes[TENSOR_MAX_RANK], *scales[TENSOR_MAX_RANK];
    bool has_sizes, has_scales;
};

static struct resize_form read_form(struct reader *reader) {
    return (struct resize_form){
        choice_attribute(reader, "mode", "nearest linear cubic"),
        choice_attribute(
            reader, "coordinate_transformation_mode",
            "half_pixel pytorch_half_pixel align_corners asymmetric half_pixel_symmetric"),
        choice_attribute(reader, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil"),
        int_attribute(reader, "antialias", 0),
        int_attribute(reader, "exclude_outside", 0),
        float_attribute(reader, "cubic_coeff_a", -0.75)};
}

static struct value *as_double(struct reader *reader, struct value *integer) {
    return number_cast(reader, integer, SCALAR_INT64, SCALAR_FLOAT64);
}

static struct value *scaled_length(struct reader *reader, struct value *length, struct value *scale,
                                   double offset) {
    if (!length) return NULL;
    struct value *exact =
        number_compute(reader, "Mul", SCALAR_FLOAT64, as_double(reader, length), scale);
    exact = number_compute(reader, "Add", SCALAR_FLOAT64, exact, FLOAT(offset));
    return number_cast(reader, exact, SCALAR_FLOAT64, SCALAR_INT64);
}

static struct value *ratio_of(struct reader *reader, const struct resize *resize, int axis) {
    return number_compute(reader, "Div", SCALAR_FLOAT64, as_double(reader, resize->sizes[axis]),
                          as_double(reader, length_of(reader, reader->inputs[0], axis)));
}

static void keep_aspect_ratio(struct reader *reader, struct resize *resize, bool is_not_larger) {
    struct value *scale = NULL;
    for (int i = 0; i < resize->rank; i++) {
        if (!resize->sizes[i]) continue;
        struct value *own = ratio_of(reader, resize, i);
        scale =
            scale ? EMIT(is_not_larger ? "prim::min.float" : "prim::max.float", scale, own) : own;
    }
    for (int i = 0; i < resize->rank; i++) {
        if (!resize->sizes[i]) continue;
        resize->scales[i] = scale;
        resize->sizes[i] =
            scaled_length(reader, length_of(reader, reader->inputs[0], i), scale, 0.5);
    }
    resize->has_scales = true;
}

static void read_targets(struct reader *reader, struct resize *resize) {
    const struct operand *scales = reader->inputs[2], *sizes = reader->inputs[3];
    resize->has_sizes = sizes && fixed_count(sizes) != 0;
    resize->has_scales = !resize->has_sizes;
    const struct operand *given = resize->has_sizes ? sizes : scales;
    if (!given || is_float_type(given->type) == resize->has_sizes)
        refuse_node(reader, "needs scales or sizes");
    const Onnx__AttributeProto *named = ATTRIBUTE("axes", INTS);
    int count = named && named->n_ints < (size_t)resize->rank ? (int)named->n_ints : resize->rank;
    int64_t axes[TENSOR_MAX_RANK];
    ints_attribute(reader, "axes", axes, count, -TENSOR_MAX_RANK);
    struct operand list = *given;
    if (fixed_count(given) == UNKNOWN)
        list = (struct operand){given->type, 1, {INT(count)}, given->tensor};
    struct values targets = items_of(reader, &list);
    if (targets.count != count) refuse_node(reader, "needs a scale or a size for each axis");
    for (int i = 0; i < count; i++) {
        int axis = named ? axis_within(reader, axes[i], resize->rank) : i;
        struct value *target = targets.items[i];
        if (resize->has_sizes)
            resize->sizes[axis] = target;
        else if (target->kind != VALUE_FLOAT)
            resize->scales[axis] = target;
        else if (target->number != 1)
            resize->scales[axis] = FLOAT(as_written(target->number));
    }
    int policy =
        choice_attribute(reader, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    if (policy && resize->has_sizes) keep_aspect_ratio(reader, resize, policy == 1);
}

/* NULL if PyTorch has none that gives the same. */
static const char *pytorch_operator(const struct resize *resize) {
    static const char *const nearest[] = {"upsample_nearest1d", "upsample_nearest2d",
                                          "upsample_nearest3d"};
    static const char *const exact[] = {"_upsample_nearest_exact1d", "_upsample_nearest_exact2d",
                                        "_upsample_nearest_exact3d"};
    static const char *const linear[] = {"upsample_linear1d", "upsample_bilinear2d",
                                         "upsample_trilinear3d"};
    const struct resize_form *form = &resize->form;
    int axes = resize->rank - 2;
    bool is_centred = form->grid == GRID_HALF_PIXEL || form->grid == GRID_PYTORCH_HALF_PIXEL;
    if (axes < 1 || axes > MAX_SPATIAL_AXES || (resize->has_sizes && resize->has_scales))
        return NULL;
    if (form->filter == FILTER_NEAREST)
        return form->grid == GRID_ASYMMETRIC && form->rounding == ROUND_DOWN ? nearest[axes - 1]
               : is_centred && form->rounding == ROUND_HALF_UP               ? exact[axes - 1]
                                                                             : NULL;
    if (form->antialiases && (axes != 2 || !form->excludes_outside || !is_centred)) return NULL;
    if (!is_centred && form->grid != GRID_ALIGN_CORNERS) return NULL;
    if (form->filter == FILTER_LINEAR)
        return form->antialiases ? "_upsample_bilinear2d_aa" : linear[axes - 1];
    if (form->antialiases) return form->cubic_a == -0.5 ? "_upsample_bicubic2d_aa" : NULL;
    return axes == 2 && form->cubic_a == -0.75 && !form->excludes_outside ? "upsample_bicubic2d"
                                                                          : NULL;
}

static bool suits_pytorch(struct reader *reader, const struct resize *resize,
                          const struct operand *result) {
    const struct operand *x = reader->inputs[0];
    bool suits = is_float_type(x->type) && !resize->scales[0] && !resize->scales[1];
    for (int i = 0; i < resize->rank; i++) {
        int64_t from = fixed_length(x, i), to = fixed_length(result, i);
        if (i < 2) suits &= from == UNKNOWN || to == UNKNOWN || from == to;
        /* Despite its name, that grid differs from PyTorch's for a single output. */
        if (i >= 2 && resize->form.grid == GRID_PYTORCH_HALF_PIXEL)
            suits &= to != 1 && !is_from_tensor(resize->sizes[i]);
        /* PyTorch copies an axis whose length stays, and repeats where it doubles, at any scale. */
        if (resize->scales[i] && from != UNKNOWN && (to == from || to == 2 * from))
            suits &= resize->scales[i]->number * (double)from == (double)to;
    }
    return suits;
}

static struct value *resize_in_pytorch(struct reader *reader, const struct resize *resize,
                                       const char *name) {
    const struct operand *x = reader->inputs[0];
    struct value *targets[TENSOR_MAX_RANK];
    for (int i = 0; i < resize->rank; i++) {
        targets[i] = resize->has_sizes ? resize->sizes[i] : resize->scales[i];
        if (!targets[i]) targets[i] = resize->has_sizes ? length_of(reader, x, i) : FLOAT(1);
        if (i < 2 && resize->sizes[i] && !is_same_int(targets[i], x->lengths[i]))
            block_add_node(reader->block, "saccade::check_size",
                           VALUES(int_equal(reader, targets[i], length_of(reader, x, i)),
                                  STRING("a Resize node must keep the batch and the channels")),
                           0);
    }
    struct value *list = graph_list(reader->graph, targets + 2, resize->rank - 2);
    struct value *y = EMIT(arena_printf(reader->file->arena, "aten::%s.vec", name), INPUT(0),
                           resize->has_sizes ? list : NONE);
    if (resize->form.filter != FILTER_NEAREST)
        with_argument(y, "align_corners", BOOL(resize->form.grid == GRID_ALIGN_CORNERS));
    return with_argument(y, "scale_factors", resize->has_sizes ? NONE : list);
}

static struct value *resize_each_axis(struct reader *reader, const struct resize *resize) {
    const struct operand *x = reader->inputs[0];
    const struct resize_form *form = &resize->form;
    bool is_rounded = form->filter != FILTER_NEAREST && !is_float_type(x->type);
    struct value *y = cast_tensor(reader, x, is_rounded ? SCALAR_FLOAT64 : x->type);
    for (int i = 0; i < resize->rank; i++) {
        if (!resize->sizes[i] && !resize->scales[i]) continue;
        struct value *scale = resize->scales[i] ? resize->scales[i] : ratio_of(reader, resize, i);
        struct value *size = resize->sizes[i]
                                 ? resize->sizes[i]
                                 : scaled_length(reader, length_of(reader, x, i), scale, 0);
        y = EMIT("saccade::resize_axis", y, INT(i), size, scale, INT(form->filter), INT(form->grid),
                 INT(form->rounding), BOOL(form->antialiases), BOOL(form->excludes_outside),
                 FLOAT(form->cubic_a));
    }
    if (!is_rounded) return y;
    y = EMIT("aten::clamp", EMIT("aten::round", y), extreme_of(reader, x->type, false),
             extreme_of(reader, x->type, true));
    return EMIT("aten::to.dtype", y, INT(x->type));
}

static struct operand *resize(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    struct resize plan = {read_form(reader), rank_of(reader, x)};
    read_targets(reader, &plan);
    struct operand *result = operand_like(reader, x, NULL);
    for (int i = 0; i < plan.rank; i++)
        if (plan.sizes[i] || plan.scales[i])
            result->lengths[i] = plan.sizes[i]
                                     ? plan.sizes[i]
                                     : scaled_length(reader, x->lengths[i], plan.scales[i], 0);
    const char *name = pytorch_operator(&plan);
    result->tensor = name && suits_pytorch(reader, &plan, result)
                         ? resize_in_pytorch(reader, &plan, name)
                         : resize_each_axis(reader, &plan);
    return result;
}

const struct onnx_operator onnx_resizing[] = {
    {"Resize", resize, 1, NULL,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {0},
};
