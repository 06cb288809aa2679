/* Operators on boxes and sampling grids. */
#include "runtime/graph/onnx/reader.h"

static struct operand *grid_sample(struct reader *reader) {
    const struct operand *x = reader->inputs[0], *grid = reader->inputs[1];
    /* Each in the order of libtorch's numbers. Opset 20 renamed the modes. */
    int mode = choice_attribute(reader, "mode", "linear nearest cubic bilinear - bicubic") % 3;
    int padding = choice_attribute(reader, "padding_mode", "zeros border reflection");
    struct operand *result =
        new_operand(reader, x->type, x->rank > grid->rank ? x->rank : grid->rank,
                    EMIT("aten::grid_sampler", INPUT(0), cast_tensor(reader, grid, x->type),
                         INT(mode), INT(padding), BOOL(int_attribute(reader, "align_corners", 0))));
    for (int i = 0; i < result->rank; i++)
        result->lengths[i] = i < 2 ? known_length(x, i) : known_length(grid, i - 1);
    return result;
}

static struct operand *affine_grid(struct reader *reader) {
    struct value *size = int_list_of(reader, reader->inputs[1]);
    int rank = size->list.count;
    if (rank != 4 && rank != 5) refuse_node(reader, "needs a size of 4 or 5 numbers");
    struct operand *result = new_operand(reader, reader->inputs[0]->type, rank,
                                         EMIT("aten::affine_grid_generator", INPUT(0), size,
                                              BOOL(int_attribute(reader, "align_corners", 0))));
    for (int i = 0; i < rank - 1; i++) result->lengths[i] = size->list.items[i ? i + 1 : 0];
    result->lengths[rank - 1] = INT(rank - 2);
    return result;
}

static struct operand *roi_align(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    struct value *images =
        EMIT("aten::unsqueeze", cast_tensor(reader, reader->inputs[2], x->type), INT(1));
    bool is_aligned =
        reader->opset >= 16 &&
        !choice_attribute(reader, "coordinate_transformation_mode", "half_pixel output_half_pixel");
    struct operand *result = new_operand(reader, x->type, 4, NULL);
    result->lengths[0] = known_length(reader->inputs[1], 0);
    result->lengths[1] = known_length(x, 1);
    result->lengths[2] = INT(int_attribute(reader, "output_height", 1));
    result->lengths[3] = INT(int_attribute(reader, "output_width", 1));
    result->tensor =
        EMIT("saccade::roi_align", INPUT(0), EMIT("aten::cat", LIST(images, INPUT(1)), INT(1)),
             FLOAT(float_attribute(reader, "spatial_scale", 1)), result->lengths[2],
             result->lengths[3], INT(int_attribute(reader, "sampling_ratio", 0)), BOOL(is_aligned),
             BOOL(choice_attribute(reader, "mode", "avg max")));
    return result;
}

static struct value *optional_number(struct reader *reader, int input, struct value *if_absent) {
    const struct operand *operand = reader->inputs[input];
    return operand && fixed_count(operand) != 0 ? number_of(reader, operand) : if_absent;
}

static struct operand *suppress(struct reader *reader) {
    struct operand *result = new_operand(
        reader, SCALAR_INT64, 2,
        EMIT("saccade::non_max_suppression", INPUT(0), INPUT(1), optional_number(reader, 2, INT(0)),
             optional_number(reader, 3, FLOAT(0)), optional_number(reader, 4, NONE),
             BOOL(int_attribute(reader, "center_point_box", 0))));
    result->lengths[1] = INT(3);
    result->may_be_empty = true;
    return result;
}

const struct onnx_operator onnx_vision[] = {
    {"GridSample", grid_sample, 2, NULL, "align_corners mode padding_mode"},
    {"AffineGrid", affine_grid, 2, NULL, "align_corners"},
    {"RoiAlign", roi_align, 3, NULL,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
    {"NonMaxSuppression", suppress, 2, NULL, "center_point_box"},
    {0},
};
