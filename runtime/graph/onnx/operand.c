/* Operands, and the ways between their two forms: a tensor, and numbers. */
#include "runtime/graph/onnx/reader.h"

#include <inttypes.h>
#include <string.h>

bool is_float_type(enum scalar_type type) {
    return type == SCALAR_FLOAT32 || type == SCALAR_FLOAT64 || type == SCALAR_FLOAT16 ||
           type == SCALAR_BFLOAT16;
}

bool can_be_item(enum scalar_type type) {
    return type == SCALAR_INT64 || type == SCALAR_INT32 || type == SCALAR_BOOL ||
           type == SCALAR_FLOAT32 || type == SCALAR_FLOAT64;
}

struct operand *new_operand(struct reader *reader, enum scalar_type type, int rank,
                            struct value *tensor) {
    if (rank > TENSOR_MAX_RANK) refuse_node(reader, "gives more than %d axes", TENSOR_MAX_RANK);
    struct operand *operand = NEW(struct operand, 1);
    *operand = (struct operand){type, rank < 0 ? UNKNOWN_RANK : rank, .tensor = tensor};
    return operand;
}

struct operand *operand_like(struct reader *reader, const struct operand *other,
                             struct value *tensor) {
    struct operand *operand = new_operand(reader, other->type, other->rank, tensor);
    memcpy(operand->lengths, other->lengths, sizeof other->lengths);
    return operand;
}

struct operand *items_operand(struct reader *reader, enum scalar_type type, int rank, int count) {
    struct operand *operand = new_operand(reader, type, rank, NULL);
    if (rank) operand->lengths[0] = INT(count);
    operand->items = NEW(struct value *, count);
    return operand;
}

union element {
    int64_t int64;
    int32_t int32;
    uint8_t truth;
    float float32;
    double float64;
};

static struct value **read_items(struct reader *reader, const struct view *view) {
    size_t size = scalar_bytes(view->type);
    struct value **items = NEW(struct value *, view_count(view));
    for (int64_t i = 0; i < view_count(view); i++) {
        union element element = {0};
        memcpy(&element, (const char *)view->data + i * size, size);
        items[i] = view->type == SCALAR_INT64     ? INT(element.int64)
                   : view->type == SCALAR_INT32   ? INT(element.int32)
                   : view->type == SCALAR_BOOL    ? BOOL(element.truth)
                   : view->type == SCALAR_FLOAT32 ? FLOAT(element.float32)
                                                  : FLOAT(element.float64);
    }
    return items;
}

struct operand *constant_operand(struct reader *reader, const struct view *view) {
    struct operand *operand =
        new_operand(reader, view->type, view->rank, graph_tensor(reader->graph, view));
    for (int i = 0; i < view->rank; i++) operand->lengths[i] = INT(view->shape[i]);
    if (is_small(operand) && view->rank <= 2) operand->items = read_items(reader, view);
    return operand;
}

const struct view *constant_of(const struct operand *operand) {
    return operand && operand->tensor && operand->tensor->kind == VALUE_TENSOR
               ? operand->tensor->view
               : NULL;
}

struct value *known_length(const struct operand *operand, int64_t axis) {
    if (axis < 0) axis += operand->rank < 0 ? 0 : operand->rank;
    return axis >= 0 && axis < operand->rank ? operand->lengths[axis] : NULL;
}

int64_t fixed_length(const struct operand *operand, int64_t axis) {
    const struct value *length = known_length(operand, axis);
    return length && length->kind == VALUE_INT && length->integer >= 0 ? length->integer : UNKNOWN;
}

int64_t fixed_count(const struct operand *operand) {
    int64_t extent = 1;
    bool is_empty = false;
    for (int i = 0; i < operand->rank; i++) {
        int64_t length = fixed_length(operand, i);
        if (length == UNKNOWN || __builtin_mul_overflow(extent, length + !length, &extent))
            return UNKNOWN;
        is_empty |= !length;
    }
    return operand->rank == UNKNOWN_RANK ? UNKNOWN : is_empty ? 0 : extent;
}

bool is_small(const struct operand *operand) {
    int64_t count = fixed_count(operand);
    for (int i = 0; i < operand->rank; i++)
        if (fixed_length(operand, i) > MAX_ITEMS) return false;
    return count != UNKNOWN && count <= MAX_ITEMS && can_be_item(operand->type);
}

struct view layout_of(const struct operand *operand) {
    struct view view = {operand->type, operand->rank};
    for (int i = 0; i < view.rank; i++) view.shape[i] = fixed_length(operand, i);
    view_set_dense(&view);
    return view;
}

/* NULL unless every item is a constant. */
static struct value *constant_tensor(struct reader *reader, const struct operand *operand) {
    struct view view = layout_of(operand);
    size_t size = scalar_bytes(view.type);
    view.data = arena_take(&reader->graph->arena, view_count(&view), size);
    for (int64_t i = 0; i < view_count(&view); i++) {
        const struct value *item = operand->items[i];
        if (item->kind <= VALUE_LIST) return NULL;
        union element element = {item->integer};
        if (view.type == SCALAR_FLOAT32) element.float32 = (float)item->number;
        if (view.type == SCALAR_FLOAT64) element.float64 = item->number;
        memcpy((char *)view.data + i * size, &element, size);
    }
    return graph_tensor(reader->graph, &view);
}

struct value *tensor_of(struct reader *reader, const struct operand *operand) {
    if (!operand) return NONE;
    struct value *tensor = operand->tensor ? operand->tensor : constant_tensor(reader, operand);
    if (tensor) return tensor;
    int count = (int)fixed_count(operand);
    struct value **parts = NEW(struct value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = with_type(reader, EMIT("aten::scalar_tensor", operand->items[i]), operand->type);
    if (!operand->rank) return parts[0];
    tensor = EMIT("aten::stack", graph_list(reader->graph, parts, count));
    return operand->rank == 1 ? tensor : EMIT("aten::reshape", tensor, lengths_of(reader, operand));
}

struct value *cast_tensor(struct reader *reader, const struct operand *operand,
                          enum scalar_type type) {
    struct value *tensor = tensor_of(reader, operand);
    return operand->type == type ? tensor : EMIT("aten::to.dtype", tensor, INT(type));
}

struct value *length_of(struct reader *reader, const struct operand *operand, int64_t axis) {
    struct value *length = known_length(operand, axis);
    return length ? length : EMIT("aten::size.int", tensor_of(reader, operand), INT(axis));
}

struct value *lengths_of(struct reader *reader, const struct operand *operand) {
    if (operand->rank == UNKNOWN_RANK) return EMIT("aten::size", operand->tensor);
    struct value *lengths[TENSOR_MAX_RANK];
    for (int i = 0; i < operand->rank; i++) lengths[i] = length_of(reader, operand, i);
    return graph_list(reader->graph, lengths, operand->rank);
}

int rank_of(const struct reader *reader, const struct operand *operand) {
    if (operand->rank == UNKNOWN_RANK)
        refuse_node(reader, "needs an input's number of axes, which the file does not settle");
    return operand->rank;
}

int axis_within(const struct reader *reader, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        refuse_node(reader, "names the axis %" PRId64 " among %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

static struct value *broadcast_length(struct value *a, struct value *b) {
    if (is_constant_int(a, 1)) return b;
    if (is_constant_int(b, 1) || is_same_int(a, b)) return a;
    bool a_is_fixed = a && a->kind == VALUE_INT, b_is_fixed = b && b->kind == VALUE_INT;
    return a_is_fixed == b_is_fixed ? NULL : a_is_fixed ? a : b;
}

void broadcast_lengths(struct operand *result, const struct operand *a, const struct operand *b) {
    struct value *lengths[TENSOR_MAX_RANK] = {0};
    int rank = a->rank > b->rank ? a->rank : b->rank;
    if (a->rank == UNKNOWN_RANK || b->rank == UNKNOWN_RANK) rank = UNKNOWN_RANK;
    for (int back = 1; back <= rank; back++) {
        struct value *ours = known_length(a, -back), *theirs = known_length(b, -back);
        lengths[rank - back] = back > a->rank   ? theirs
                               : back > b->rank ? ours
                                                : broadcast_length(ours, theirs);
    }
    result->rank = rank;
    memcpy(result->lengths, lengths, sizeof lengths);
}

void keep_common_lengths(struct operand *result, const struct operand *other) {
    if (result->rank != other->rank) result->rank = UNKNOWN_RANK;
    for (int i = 0; i < TENSOR_MAX_RANK; i++)
        if (i >= result->rank || !is_same_int(result->lengths[i], other->lengths[i]))
            result->lengths[i] = NULL;
}

void insert_axis(struct reader *reader, struct operand *operand, int axis, struct value *length) {
    if (operand->rank == TENSOR_MAX_RANK)
        refuse_node(reader, "gives more than %d axes", TENSOR_MAX_RANK);
    for (int i = operand->rank++; i > axis; i--) operand->lengths[i] = operand->lengths[i - 1];
    operand->lengths[axis] = length;
}

void remove_axis(struct operand *operand, int axis) {
    for (int i = axis + 1; i < operand->rank; i++) operand->lengths[i - 1] = operand->lengths[i];
    operand->lengths[--operand->rank] = NULL;
}

void take_items(struct reader *reader, struct operand *result, struct value *const items[],
                const int64_t strides[]) {
    struct view layout = layout_of(result);
    result->items = NEW(struct value *, view_count(&layout));
    for (int64_t i = 0; i < view_count(&layout); i++) {
        int64_t offset = 0;
        for (int axis = 0; axis < layout.rank; axis++)
            offset += i / layout.strides[axis] % layout.shape[axis] * strides[axis];
        result->items[i] = items[offset];
    }
}

void broadcast_items(struct reader *reader, struct operand *result, const struct operand *from) {
    struct view layout = layout_of(from);
    int64_t strides[TENSOR_MAX_RANK] = {0};
    for (int axis = 0; axis < from->rank; axis++) {
        if (layout.shape[axis] == 1) continue;
        if (layout.shape[axis] != fixed_length(result, axis - from->rank))
            refuse_node(reader, "has inputs whose shapes do not match");
        strides[axis + result->rank - from->rank] = layout.strides[axis];
    }
    take_items(reader, result, from->items, strides);
}

struct values items_of(struct reader *reader, const struct operand *operand) {
    int64_t count = fixed_count(operand);
    if (count == UNKNOWN || count > MAX_LIST_ITEMS)
        refuse_node(reader, "needs a short list whose length the file settles");
    struct values list = {operand->items, (int)count};
    if (list.items) return list;
    if (constant_of(operand) && can_be_item(operand->type))
        return (struct values){read_items(reader, constant_of(operand)), list.count};
    struct value *flat = EMIT("aten::reshape", operand->tensor, LIST(INT(count)));
    if (!is_float_type(operand->type) && operand->type != SCALAR_BOOL)
        return (struct values){
            EMIT_MANY(list.count, "prim::ListUnpack", EMIT("saccade::int_list", flat)), list.count};
    list.items = NEW(struct value *, count);
    for (int i = 0; i < count; i++)
        list.items[i] =
            EMIT(operand->type == SCALAR_BOOL ? "aten::Bool.Tensor" : "aten::Float.Tensor",
                 EMIT("aten::select.int", flat, INT(0), INT(i)));
    return list;
}

struct value *number_of(struct reader *reader, const struct operand *operand) {
    int64_t count = fixed_count(operand);
    if (count == 1) return items_of(reader, operand).items[0];
    if (count != UNKNOWN) refuse_node(reader, "is given %" PRId64 " numbers for one", count);
    return items_of(reader, new_operand(reader, operand->type, 0, operand->tensor)).items[0];
}

struct value *int_list_of(struct reader *reader, const struct operand *operand) {
    if (is_float_type(operand->type) || operand->type == SCALAR_BOOL)
        refuse_node(reader, "needs a list of integers");
    if (fixed_count(operand) == UNKNOWN) return EMIT("saccade::int_list", operand->tensor);
    struct values items = items_of(reader, operand);
    return graph_list(reader->graph, items.items, items.count);
}

int constant_ints(struct reader *reader, const struct operand *operand, const char *what,
                  int64_t integers[TENSOR_MAX_RANK]) {
    int64_t count = operand->items ? fixed_count(operand) : UNKNOWN;
    bool are_constant = count != UNKNOWN && count <= TENSOR_MAX_RANK;
    for (int i = 0; are_constant && i < count; i++) {
        are_constant = operand->items[i]->kind == VALUE_INT;
        integers[i] = operand->items[i]->integer;
    }
    if (!are_constant)
        refuse_node(reader, "needs its %s as at most %d constant integers", what, TENSOR_MAX_RANK);
    return (int)count;
}
