/* A head turns one item's share of a model's outputs into its result. It runs on the worker, while
 * those outputs are alive. To add one: define a struct head, and list it in head.c. */
#ifndef SACCADE_MODEL_HEADS_HEAD_H
#define SACCADE_MODEL_HEADS_HEAD_H

#include "model/draw/draw.h"
#include "model/numbers.h"
#include "model/preprocess/image_map.h"
#include "model/repository/labels.h"
#include "proto/core/field.h"
#include "proto/core/result.h"
#include "runtime/engine.h"

enum keypoints_layout { KEYPOINTS_SUPERPOINT, KEYPOINTS_HEATMAP, KEYPOINTS_POINTS };
enum keypoints_activation { KEYPOINTS_AS_GIVEN, KEYPOINTS_SIGMOID };
enum keypoints_coordinates { KEYPOINTS_PIXELS, KEYPOINTS_NORMALIZED };
enum { MAX_NMS_RADIUS = 64, MAX_SCALES = 8 };
enum sampling { SAMPLING_HALF_PIXEL, SAMPLING_MAGIC_LEAP };

struct keypoints_options {
    int64_t max_keypoints, nms_radius;
    double threshold;
    int64_t border, scales;
    bool subpixel;
    int64_t layout, activation, coordinates, sampling; /* of the enums above */
    char extractor[TENSOR_NAME_BYTES]; /* the kind of its features, by which a matcher knows them */
    /* The model's outputs to read. Empty for those at the usual positions. */
    char logits[TENSOR_NAME_BYTES], scores[TENSOR_NAME_BYTES];
    char keypoints[TENSOR_NAME_BYTES], descriptors[TENSOR_NAME_BYTES];
};

struct matches_options {
    double threshold;
    char extractor[TENSOR_NAME_BYTES]; /* a kind of features, or a model's digest */
    char matches[TENSOR_NAME_BYTES], scores[TENSOR_NAME_BYTES];
};

enum activation { ACTIVATION_AUTO, ACTIVATION_SOFTMAX, ACTIVATION_SIGMOID, ACTIVATION_NONE };

struct classes_options {
    int64_t top_k;
    double threshold;
    int64_t activation; /* enum activation */
    char logits[TENSOR_NAME_BYTES];
    struct code_hints hints;
};

struct embedding_options {
    bool normalize;
    int64_t pool; /* enum pooling, in embedding.c */
    char features[TENSOR_NAME_BYTES];
    bool channels_last; /* a map is [H, W, D] */
};

enum box_layout {
    BOX_LAYOUT_YOLOV5,
    BOX_LAYOUT_YOLOV8,
    BOX_LAYOUT_END_TO_END,
    BOX_LAYOUT_DETR,
    BOX_LAYOUT_TORCHVISION
};
enum coordinates { COORDINATES_AUTO, COORDINATES_PIXELS, COORDINATES_FRACTIONS };

enum box_task { TASK_AUTO, TASK_DETECT, TASK_SEGMENT, TASK_POSE, TASK_ORIENTED };
extern const char *const box_task_names[]; /* Ultralytics' words; ends with NULL */
enum { MAX_BOX_KEYPOINTS = 1 << 16, MAX_KEYPOINT_VALUES = 3 };

/* What is known of a YOLO model before it has run. Zeroed is nothing. */
struct yolo_hints {
    enum box_task task;
    int classes;
    int keypoints, keypoint_values; /* for each box of a pose model, and for each of those */
    bool is_end_to_end;
    bool is_rt_detr; /* whose boxes are centres and sizes even then */
};

struct boxes_options {
    int64_t top_k;
    double threshold, iou; /* NaN for the layout's own */
    bool per_class;
    int64_t layout;                     /* enum box_layout */
    int64_t activation;                 /* enum activation */
    int64_t coordinates;                /* enum coordinates */
    int64_t task;                       /* enum box_task: what is given beside the boxes */
    int64_t keypoints, keypoint_values; /* 0 if the manifest does not say */
    char predictions[TENSOR_NAME_BYTES], prototypes[TENSOR_NAME_BYTES];
    char logits[TENSOR_NAME_BYTES], boxes[TENSOR_NAME_BYTES];
    struct yolo_hints hints;

    bool is_settled;      /* and so are the rest */
    bool has_no_object;   /* DETR's last class */
    bool is_end_to_end;   /* YOLO's rows are a box, its score and its class */
    bool has_corners;     /* and the box is x0, y0, x1, y1 */
    int box_axis;         /* of YOLO's output */
    int64_t extra_values; /* after YOLO's classes */
};

struct mask_options {
    double threshold;
    int64_t activation; /* enum activation */
    char logits[TENSOR_NAME_BYTES];
    struct code_hints hints;
};

/* The manifest sets these, loading settles them, and each request changes a copy. */
union head_options {
    struct keypoints_options keypoints;
    struct matches_options matches;
    struct classes_options classes;
    struct embedding_options embedding;
    struct boxes_options boxes;
    struct mask_options mask;
};

/* Made-up inputs. The huge ones are far beyond white and black, so only what the model itself
 * bounds stays bounded. */
enum probe { PROBE_NOISE, PROBE_BLACK, PROBE_WHITE, PROBE_HUGE, PROBE_HUGE_NEGATIVE, PROBE_COUNT };

struct head_call {
    const union head_options *options;
    const struct named_tensor *outputs; /* in host memory, with no batch axis */
    int output_count;
    const struct image_map *map;
    const struct labels *labels;
    struct allocator *allocator;
    /* For a head that asks: has the model compute one of those maps, at the positions whose byte in
     * wanted is not 0, or with NULL at them all. It may compute others too. */
    enum status (*ask)(const struct head_call *call, const void *data, const uint8_t *wanted,
                       struct error *error);
    /* Only at load, where the call's own outputs are PROBE_NOISE's. Gives another's until the next
     * probe, or NULL if the model does not take it. */
    const struct head_call *(*probe)(const struct head_call *call, enum probe probe);
    void *context;           /* for ask and probe */
    bool has_finite_input;   /* so that a NaN is the model's own */
    const struct pair *pair; /* NULL unless the item is one */
};

/* Which axes of a head's outputs have one length for every item. */
enum fixed_axes { FIXED_BY_MODEL, FIXED_BUT_FIRST, FIXED_NONE };

struct head {
    const char *name;
    const struct field *options;    /* that a manifest may set */
    const struct field *parameters; /* the tail of that table, which a request may set too */
    bool needs_image;
    bool takes_labels;
    bool channels_last; /* it wants outputs of four axes as NHWC */
    bool asks;          /* for each such output, before it reads it */
    enum fixed_axes fixed_axes;
    int min_side;
    int default_max_side; /* 0 for none */
    /* Optional: notes what the model's file tells of its outputs. */
    void (*inspect)(const struct yolo_hints *metadata, const struct engine_facts *facts,
                    union head_options *options);
    /* Works out what the model gives, and fills in the options that the manifest left open. Fails
     * with ST_BAD_MODEL, and the key to set, if that cannot be told or the manifest is wrong. Where
     * loading could not settle them, apply does so on a copy, from that one item's outputs. */
    enum status (*settle)(const struct head_call *call, union head_options *options,
                          struct error *error);
    /* Optional: gives the options to those of the model's own arguments that have their names. */
    enum status (*pass_arguments)(const union head_options *options,
                                  const union head_options *defaults,
                                  const struct number_specs *specs, struct engine_numbers *numbers,
                                  struct error *error);
    /* NULL if the outputs are the result. The caller frees the result's whatever the outcome. */
    enum status (*apply)(const struct head_call *call, struct result *result, struct error *error);
    /* Optional: the part of that work which a GPU can do, given the manifest's defaults. */
    struct keypoints_plan (*plan)(const union head_options *options,
                                  const union head_options *defaults, const struct image_map *map);
    /* In place of apply, where a plan has run: turns its outputs, in the result, into the answer.
     */
    void (*finish)(const struct head_call *call, struct result *result);
    draw_fn *draw; /* for format=png, on a codec thread; NULL if the outputs are the result */
};

extern const struct head head_raw, head_keypoints, head_classes, head_embedding, head_boxes,
    head_mask, head_matches;
/* No manifest names it: it is for a pair that has no matcher. */
extern const struct head head_nearest;

/* ST_BAD_MODEL lists the names that there are. */
enum status head_find(const char *name, const struct head **head, struct error *error);

#endif
