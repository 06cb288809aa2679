/* What the translations of ONNX's operators share.
 *
 * ONNX computes shapes with small tensors. Here those are carried as numbers, and what is known of
 * every tensor's shape is followed too, so that the graph is the one that PyTorch would have made.
 * Shapes that the file declares are trusted only for its inputs, where the engine enforces them. */
#ifndef SACCADE_RUNTIME_GRAPH_ONNX_READER_H
#define SACCADE_RUNTIME_GRAPH_ONNX_READER_H

#include "runtime/graph/onnx/file.h"
#include "runtime/graph/onnx/names.h"

enum { MAX_ITEMS = 32, MAX_LIST_ITEMS = 4096, MAX_SPATIAL_AXES = 3, UNKNOWN = -1 };

/* One of ONNX's values. */
struct operand {
    enum scalar_type type;
    int rank;                               /* may be UNKNOWN_RANK */
    struct value *lengths[TENSOR_MAX_RANK]; /* integers, or NULL where unknown */
    struct value *tensor;                   /* NULL if it has only items */
    /* NULL, or its elements in C order as integers, floats or bools. Its lengths are constants. */
    struct value **items;
    bool may_be_empty;            /* a length depends on values, as the number of detections does */
    const struct operand *source; /* the first input of its node; may be NULL */

    /* A sequence's `tensor` is a list, and its type and rank are those of its members. */
    bool is_sequence;
    struct operand **members; /* NULL unless they are known */
    int member_count;
};

/* The reader, as it translates one graph of the file into one block. */
struct reader {
    struct onnx_file *file;
    struct graph *graph;
    struct block *block;
    int opset;
    struct names operands;

    /* The node that it is at. An input that is left out is NULL, as are a few after the last. */
    const Onnx__NodeProto *node;
    const char *target; /* its entry's */
    struct operand **inputs, **outputs;
    int input_count, output_count;
};

/* Gives the first output, and sets any others. */
typedef struct operand *translate_fn(struct reader *reader);

enum { MAX_OPTIONAL_INPUTS = 8, MAX_OPTIONAL_OUTPUTS = 4, EVERY_INPUT = -1 };

struct onnx_operator {
    const char *name;
    translate_fn *translate;
    int needed_inputs;      /* or EVERY_INPUT, for at least one with none left out */
    const char *target;     /* for a function that serves several operators */
    const char *attributes; /* with spaces between them; any other is refused */
    bool takes_sequences;
};

/* Each family's table ends with an entry that has no name. */
extern const struct onnx_operator onnx_arithmetic[], onnx_activations[], onnx_convolutions[],
    onnx_pools[], onnx_matrices[], onnx_norms[], onnx_reductions[], onnx_shapes[], onnx_slices[],
    onnx_constants[], onnx_indexing[], onnx_resizing[], onnx_vision[], onnx_control[],
    onnx_sequences[];

/* reader.c */

/* Gives the graph's outputs. The reader's operands must already hold its inputs. */
struct operand **translate_graph(struct reader *reader, const Onnx__GraphProto *graph);
/* The sentence follows "its Conv node NAME". */
__attribute__((noreturn)) void refuse_node(const struct reader *reader, const char *format, ...)
    PRINTF_LIKE(2);
bool wants_output(const struct reader *reader, int index);
/* The rank that the file declares, or UNKNOWN_RANK. */
int declared_rank(const Onnx__ValueInfoProto *info);

#define NEW(type, count) ARENA_NEW(reader->file->arena, type, count)
#define EMIT(name, ...) CALL(reader->block, name, __VA_ARGS__)
/* For an operator with several results. Gives an array of them. */
#define EMIT_MANY(count, name, ...)                                                                \
    (block_add_node(reader->block, name, VALUES(__VA_ARGS__), count)->results.items)
#define NONE graph_none(reader->graph)
#define BOOL(truth) graph_bool(reader->graph, truth)
#define INT(integer) graph_int(reader->graph, integer)
#define FLOAT(number) graph_float(reader->graph, number)
#define STRING(text) graph_string(reader->graph, text)
#define LIST(...) graph_list(reader->graph, VALUES(__VA_ARGS__))
#define INTS(integers, count) graph_ints(reader->graph, integers, count)
/* An input as a tensor, or None if it is left out. */
#define INPUT(index) tensor_of(reader, reader->inputs[index])

/* Adds an argument by name to the node that gave the result, and gives that again. */
struct value *with_argument(struct value *result, const char *name, struct value *value);
/* With a dtype and the model's device, for an operator that makes a tensor. */
struct value *with_type(struct reader *reader, struct value *result, enum scalar_type type);

/* attributes.c. Each refuses an attribute of another type. */

/* NULL if the node has none. */
const Onnx__AttributeProto *attribute_of(const struct reader *reader, const char *name,
                                         Onnx__AttributeProto__AttributeType type);
#define ATTRIBUTE(name, type)                                                                      \
    attribute_of(reader, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##type)
int64_t int_attribute(const struct reader *reader, const char *name, int64_t if_absent);
/* The shortest decimal that gives its float32, which is what the model's author wrote. */
double float_attribute(const struct reader *reader, const char *name, double if_absent);
double as_written(double number);
/* Its place among the choices, which have spaces between them; 0 if it is absent. */
int choice_attribute(const struct reader *reader, const char *name, const char *choices);
/* Exactly `count`, each from `least` to INT32_MAX. If it is absent, each is `least`. */
void ints_attribute(const struct reader *reader, const char *name, int64_t integers[], int count,
                    int64_t least);
const Onnx__GraphProto *graph_attribute(const struct reader *reader, const char *name);
/* Its place among words that have spaces between them, or UNKNOWN. */
int word_index(const char *words, const char *word, size_t bytes);

/* operand.c */

/* None of its lengths is known. */
struct operand *new_operand(struct reader *reader, enum scalar_type type, int rank,
                            struct value *tensor);
/* With the other's type and lengths. */
struct operand *operand_like(struct reader *reader, const struct operand *other,
                             struct value *tensor);
struct operand *constant_operand(struct reader *reader, const struct view *view);
/* With room for that many items, on one axis, or with a rank of 0 for one. */
struct operand *items_operand(struct reader *reader, enum scalar_type type, int rank, int count);
struct value *tensor_of(struct reader *reader, const struct operand *operand);
struct value *cast_tensor(struct reader *reader, const struct operand *operand,
                          enum scalar_type type);
/* NULL unless it is a constant tensor. */
const struct view *constant_of(const struct operand *operand);

bool is_float_type(enum scalar_type type);
bool can_be_item(enum scalar_type type);
/* UNKNOWN unless that is a constant. An axis below 0 counts from the end. */
int64_t fixed_length(const struct operand *operand, int64_t axis);
int64_t fixed_count(const struct operand *operand);
/* NULL if it is not known. */
struct value *known_length(const struct operand *operand, int64_t axis);
struct value *length_of(struct reader *reader, const struct operand *operand, int64_t axis);
/* A list of them all. */
struct value *lengths_of(struct reader *reader, const struct operand *operand);
/* These refuse an operand whose rank is unknown. */
int rank_of(const struct reader *reader, const struct operand *operand);
int axis_within(const struct reader *reader, int64_t axis, int rank);
#define AXIS_OF(operand, axis) axis_within(reader, axis, rank_of(reader, operand))
/* Gives the result the rank and lengths of the two, broadcast together. It may be one of them. */
void broadcast_lengths(struct operand *result, const struct operand *a, const struct operand *b);
/* Leaves the result only the rank and lengths that the other has too. */
void keep_common_lengths(struct operand *result, const struct operand *other);
/* These change only what is known of its shape. */
void insert_axis(struct reader *reader, struct operand *operand, int axis, struct value *length);
void remove_axis(struct operand *operand, int axis);

/* Its elements as numbers, read from its tensor if need be. Their count must be known. */
struct values items_of(struct reader *reader, const struct operand *operand);
struct value *number_of(struct reader *reader, const struct operand *operand);
/* A list of integers, whose count need not be known. */
struct value *int_list_of(struct reader *reader, const struct operand *operand);
/* For an input that must be constant. Gives their count. */
int constant_ints(struct reader *reader, const struct operand *operand, const char *what,
                  int64_t integers[TENSOR_MAX_RANK]);
/* Gives the result, whose lengths are set, the items that those strides find. */
void take_items(struct reader *reader, struct operand *result, struct value *const items[],
                const int64_t strides[]);
/* Likewise, to stretch an operand to the result's lengths. */
void broadcast_items(struct reader *reader, struct operand *result, const struct operand *from);
/* Its lengths and strides, if it has items. */
struct view layout_of(const struct operand *operand);
/* Whether so few are known to be in it that it may have items. */
bool is_small(const struct operand *operand);

/* numbers.c. Arithmetic on numbers, done at once where they are constants. An unknown operand,
 * which is NULL, gives an unknown result. */

bool is_constant_int(const struct value *value, int64_t expected);
bool is_same_int(const struct value *a, const struct value *b);
/* It is made of lengths in a way that cannot give less than 0. */
bool is_natural(const struct value *value);
/* It was read from a tensor as the model ran, and so is not a length that PyTorch computed. */
bool is_from_tensor(const struct value *value);
struct value *int_add(struct reader *reader, struct value *a, struct value *b);
struct value *int_sub(struct reader *reader, struct value *a, struct value *b);
struct value *int_mul(struct reader *reader, struct value *a, struct value *b);
struct value *int_div(struct reader *reader, struct value *a, struct value *b); /* towards 0 */
struct value *int_max(struct reader *reader, struct value *a, struct value *b);
struct value *int_min(struct reader *reader, struct value *a, struct value *b);
struct value *int_equal(struct reader *reader, struct value *a, struct value *b); /* a bool */
struct value *int_choose(struct reader *reader, struct value *truth, struct value *a,
                         struct value *b);
struct value *number_cast(struct reader *reader, struct value *number, enum scalar_type from,
                          enum scalar_type to);
/* By the name of ONNX's operator; b is NULL if it takes one. NULL if that needs tensors. */
struct value *number_compute(struct reader *reader, const char *name, enum scalar_type type,
                             struct value *a, struct value *b);

/* slices.c */

struct operand *concatenate(struct reader *reader, struct operand *const parts[], int count,
                            int64_t axis);
/* What is known of a part of x that is so long. */
struct operand *part_of(struct reader *reader, const struct operand *x, int64_t axis,
                        struct value *length, struct value *tensor);

/* idioms.c. Each looks at what has been emitted for a layer that an exporter has spelt out, and
 * gives one operator's result in its place, or NULL. The steps are then dead. */

/* For an Add after a MatMul. */
struct value *fuse_bias(struct reader *reader, const struct operand *product,
                        const struct operand *bias);
/* For the Reshape that ends a transposition of attention's keys on three axes. */
struct value *fuse_transposition(struct reader *reader, const struct operand *swapped,
                                 const struct operand *result);

/* For the MatMul that ends attention with a mask. */
struct value *fuse_masked_attention(struct reader *reader, const struct operand *weights,
                                    const struct operand *values);

/* How many of a Concat's parts, from the first on, are slices that make up one tensor; or 0. The
 * older exporter writes chunk so. */
int count_chunks(struct operand *const parts[], int count, int64_t axis, struct value **whole);

/* window.c. What convolutions and pools share. */

struct window {
    int axes;
    int64_t kernel[MAX_SPATIAL_AXES], strides[MAX_SPATIAL_AXES], dilations[MAX_SPATIAL_AXES];
    struct value *before[MAX_SPATIAL_AXES], *after[MAX_SPATIAL_AXES]; /* the padding */
    enum { PAD_AS_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } auto_pad;
};

/* The weights may be NULL. */
struct window read_window(struct reader *reader, const struct operand *weights);
int64_t window_span(const struct window *window, int axis);
/* Shares out an axis's padding as auto_pad says. */
void window_share_padding(struct reader *reader, struct window *window, int axis,
                          struct value *total);
/* Works out the padding of SAME_UPPER and SAME_LOWER. */
void window_fit(struct reader *reader, struct window *window, const struct operand *x);
bool window_is_symmetric(const struct window *window);
/* How many places it has along an axis of that length. */
struct value *window_places(struct reader *reader, const struct window *window, int axis,
                            struct value *length, bool rounds_up);
struct value *window_pad(struct reader *reader, const struct window *window, struct value *x,
                         struct value *fill);

/* The least or the greatest value of the type. */
struct value *extreme_of(struct reader *reader, enum scalar_type type, bool is_greatest);

#endif
