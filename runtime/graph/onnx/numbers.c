/* Arithmetic on numbers, with TorchScript's operators where they are not constants. Those on
 * integers can crash on a division, so only divisions that cannot are given to them. */
#include "runtime/graph/onnx/reader.h"

#include <math.h>
#include <string.h>

enum { MAX_NATURAL_DEPTH = 6 };

static bool is_fixed(const struct value *value) {
    return value && value->kind > VALUE_LIST;
}

bool is_constant_int(const struct value *value, int64_t expected) {
    return value && value->kind == VALUE_INT && value->integer == expected;
}

bool is_same_int(const struct value *a, const struct value *b) {
    return a && b && (a == b || (a->kind == VALUE_INT && is_constant_int(b, a->integer)));
}

static bool is_natural_within(const struct value *value, int depth) {
    if (value->kind == VALUE_INT) return value->integer >= 0;
    if (value->kind != VALUE_RESULT || strcmp(value->node->overload, "int") != 0) return false;
    const struct node *node = value->node;
    if (strcmp(node->name, "aten::size") == 0) return true;
    if (strcmp(node->name, "aten::remainder") == 0) return true; /* its divisor is above 0 */
    return depth &&
           word_index("aten::add aten::mul aten::floordiv prim::min prim::max", node->name,
                      strlen(node->name)) != UNKNOWN &&
           is_natural_within(node->arguments[0].value, depth - 1) &&
           is_natural_within(node->arguments[1].value, depth - 1);
}

bool is_natural(const struct value *value) {
    return value && is_natural_within(value, MAX_NATURAL_DEPTH);
}

bool is_from_tensor(const struct value *value) {
    return value && value->kind == VALUE_RESULT &&
           strcmp(value->node->name, "prim::ListUnpack") == 0;
}

/* Constants wrap around, as tensors do. */
struct value *int_add(struct reader *reader, struct value *a, struct value *b) {
    if (!a || !b) return NULL;
    if (is_fixed(a) && is_fixed(b)) return INT((int64_t)((uint64_t)a->integer + b->integer));
    return is_constant_int(a, 0) ? b : is_constant_int(b, 0) ? a : EMIT("aten::add.int", a, b);
}

struct value *int_sub(struct reader *reader, struct value *a, struct value *b) {
    if (!a || !b) return NULL;
    if (is_fixed(a) && is_fixed(b)) return INT((int64_t)((uint64_t)a->integer - b->integer));
    return a == b ? INT(0) : is_constant_int(b, 0) ? a : EMIT("aten::sub.int", a, b);
}

struct value *int_mul(struct reader *reader, struct value *a, struct value *b) {
    if (!a || !b) return NULL;
    if (is_fixed(a) && is_fixed(b)) return INT((int64_t)((uint64_t)a->integer * b->integer));
    return is_constant_int(a, 1) ? b : is_constant_int(b, 1) ? a : EMIT("aten::mul.int", a, b);
}

struct value *int_div(struct reader *reader, struct value *a, struct value *b) {
    if (!a || !b) return NULL;
    if (is_constant_int(b, 0)) refuse_node(reader, "divides by zero");
    if (is_constant_int(b, 1)) return a;
    if (is_constant_int(b, -1)) return int_sub(reader, INT(0), a);
    if (is_fixed(a) && is_fixed(b)) return INT(a->integer / b->integer);
    if (is_natural(a) && is_natural_within(b, 0)) return EMIT("aten::floordiv.int", a, b);
    return EMIT("aten::Int.float", EMIT("aten::div.int", a, b));
}

struct value *int_max(struct reader *reader, struct value *a, struct value *b) {
    if (!a || !b) return NULL;
    if (is_fixed(a) && is_fixed(b)) return a->integer > b->integer ? a : b;
    return a == b ? a : EMIT("prim::max.int", a, b);
}

struct value *int_min(struct reader *reader, struct value *a, struct value *b) {
    if (!a || !b) return NULL;
    if (is_fixed(a) && is_fixed(b)) return a->integer < b->integer ? a : b;
    return a == b ? a : EMIT("prim::min.int", a, b);
}

struct value *int_equal(struct reader *reader, struct value *a, struct value *b) {
    if (a == b || (is_fixed(a) && is_fixed(b))) return BOOL(a == b || a->integer == b->integer);
    /* Exporters ask this of every length that they expand to. */
    if (is_constant_int(b, -1) && is_natural(a)) return BOOL(false);
    return EMIT("aten::eq.int", a, b);
}

struct value *int_choose(struct reader *reader, struct value *truth, struct value *a,
                         struct value *b) {
    if (is_fixed(truth)) return truth->integer ? a : b;
    return int_add(reader, b,
                   int_mul(reader, EMIT("aten::Int.bool", truth), int_sub(reader, a, b)));
}

static struct value *int_less(struct reader *reader, struct value *a, struct value *b) {
    if (is_fixed(a) && is_fixed(b)) return BOOL(a->integer < b->integer);
    return is_constant_int(b, 0) && is_natural(a) ? BOOL(false) : EMIT("aten::lt.int", a, b);
}

static struct value *bool_not(struct reader *reader, struct value *truth) {
    return is_fixed(truth) ? BOOL(!truth->integer) : EMIT("aten::__not__", truth);
}

/* A length times a float32 scale must round as the file means it to before its floor is taken. */
static struct value *rounded(struct reader *reader, struct value *number, enum scalar_type type) {
    if (type != SCALAR_FLOAT32) return number;
    return is_fixed(number) ? FLOAT((float)number->number) : EMIT("saccade::to_float32", number);
}

static struct value *cast_to_int(struct reader *reader, struct value *number, enum scalar_type from,
                                 enum scalar_type to) {
    bool is_float = is_float_type(from);
    if (is_fixed(number) && (!is_float || fabs(number->number) < 0x1p63)) {
        int64_t integer = is_float ? (int64_t)number->number : number->integer;
        return INT(to == SCALAR_INT32 ? (int32_t)integer : integer);
    }
    if (from == SCALAR_BOOL) return EMIT("aten::Int.bool", number);
    return is_float ? EMIT("aten::Int.float", number) : number;
}

struct value *number_cast(struct reader *reader, struct value *number, enum scalar_type from,
                          enum scalar_type to) {
    if (from == to) return number;
    if (to == SCALAR_BOOL && is_fixed(number))
        return BOOL(is_float_type(from) ? number->number != 0 : number->integer != 0);
    if (to == SCALAR_BOOL)
        return EMIT(is_float_type(from) ? "aten::Bool.float" : "aten::Bool.int", number);
    if (!is_float_type(to)) return cast_to_int(reader, number, from, to);
    if (is_float_type(from)) return rounded(reader, number, to);
    number = cast_to_int(reader, number, from, SCALAR_INT64);
    return rounded(reader,
                   is_fixed(number) ? FLOAT(number->number) : EMIT("aten::Float.int", number), to);
}

#define IS(operator_name) (strcmp(name, operator_name) == 0)

static struct value *compute_int(struct reader *reader, const char *name, struct value *a,
                                 struct value *b) {
    if (IS("Neg")) return int_sub(reader, INT(0), a);
    if (IS("Abs")) return is_natural(a) ? a : int_max(reader, a, int_sub(reader, INT(0), a));
    if (!b) return NULL;
    if (IS("Add")) return int_add(reader, a, b);
    if (IS("Sub")) return int_sub(reader, a, b);
    if (IS("Mul")) return int_mul(reader, a, b);
    if (IS("Div")) return int_div(reader, a, b);
    if (IS("Max")) return int_max(reader, a, b);
    if (IS("Min")) return int_min(reader, a, b);
    if (IS("Equal")) return int_equal(reader, a, b);
    if (IS("Less")) return int_less(reader, a, b);
    if (IS("Greater")) return int_less(reader, b, a);
    if (IS("LessOrEqual")) return bool_not(reader, int_less(reader, b, a));
    if (IS("GreaterOrEqual")) return bool_not(reader, int_less(reader, a, b));
    if (!IS("Mod") || int_attribute(reader, "fmod", 0) || !is_fixed(b) || b->integer <= 0)
        return NULL;
    if (!is_fixed(a)) return EMIT("aten::remainder.int", a, b);
    int64_t rest = a->integer % b->integer;
    return INT(rest < 0 ? rest + b->integer : rest);
}

static struct value *compute_bool(struct reader *reader, const char *name, struct value *a,
                                  struct value *b) {
    if (IS("Not")) return bool_not(reader, a);
    if (!b) return NULL;
    bool folds = is_fixed(a) && is_fixed(b);
    if (IS("Xor")) return folds ? BOOL(a->integer != b->integer) : EMIT("aten::__xor__.bool", a, b);
    if (IS("Equal")) return folds ? BOOL(a->integer == b->integer) : EMIT("aten::eq.bool", a, b);
    if (!IS("And") && !IS("Or")) return NULL;
    if (is_fixed(a)) return a->integer == IS("Or") ? a : b;
    if (is_fixed(b)) return b->integer == IS("Or") ? b : a;
    return EMIT(IS("Or") ? "aten::__or__.bool" : "aten::__and__.bool", a, b);
}

static struct value *compute_float(struct reader *reader, const char *name, struct value *a,
                                   struct value *b) {
    bool folds = is_fixed(a) && (!b || is_fixed(b));
    double x = a->number, y = b ? b->number : 0;
    if (IS("Neg")) return folds ? FLOAT(-x) : EMIT("aten::neg.float", a);
    if (IS("Sqrt")) return folds ? FLOAT(sqrt(x)) : EMIT("aten::sqrt.float", a);
    if (IS("Reciprocal")) return folds ? FLOAT(1 / x) : EMIT("aten::div.float", FLOAT(1), a);
    /* TorchScript's own floor and ceil give integers, and fail on NaN. */
    if (IS("Floor")) return folds ? FLOAT(floor(x)) : EMIT("aten::floordiv.float", a, FLOAT(1));
    if (IS("Ceil"))
        return folds ? FLOAT(ceil(x))
                     : EMIT("aten::neg.float", EMIT("aten::floordiv.float", a, FLOAT(-1)));
    if (!b) return NULL;
    if (IS("Add")) return folds ? FLOAT(x + y) : EMIT("aten::add.float", a, b);
    if (IS("Sub")) return folds ? FLOAT(x - y) : EMIT("aten::sub.float", a, b);
    if (IS("Mul")) return folds ? FLOAT(x * y) : EMIT("aten::mul.float", a, b);
    if (IS("Div")) return folds ? FLOAT(x / y) : EMIT("aten::div.float", a, b);
    if (IS("Pow")) return folds ? FLOAT(pow(x, y)) : EMIT("aten::pow.float", a, b);
    return NULL;
}

struct value *number_compute(struct reader *reader, const char *name, enum scalar_type type,
                             struct value *a, struct value *b) {
    if (type == SCALAR_BOOL) return compute_bool(reader, name, a, b);
    if (is_float_type(type)) {
        struct value *number = compute_float(reader, name, a, b);
        return number ? rounded(reader, number, type) : NULL;
    }
    struct value *number = compute_int(reader, name, a, b);
    return number && number->kind == VALUE_INT ? number_cast(reader, number, SCALAR_INT64, type)
                                               : number;
}

struct value *extreme_of(struct reader *reader, enum scalar_type type, bool is_greatest) {
    if (is_float_type(type)) return FLOAT(is_greatest ? INFINITY : -INFINITY);
    if (type == SCALAR_BOOL) return INT(is_greatest);
    if (type == SCALAR_UINT8) return INT(is_greatest ? UINT8_MAX : 0);
    int64_t greatest = INT64_MAX >> (64 - 8 * scalar_bytes(type));
    return INT(is_greatest ? greatest : -greatest - 1);
}
