/* Values are checked against PyTorch, and drawings against Pillow, in tests/e2e. */
#include "model/draw/render.h"
#include "proto/image/image.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <stdio.h>

enum { WIDTH = 23, HEIGHT = 17, MAX_VALUES = 4096 };

struct example {
    const char *head;           /* the members of a manifest's head */
    struct tensor outputs[2];   /* with no data; a second of rank 0 is absent */
    const char *found, *remedy; /* in the error, if it is wrong */
};

#define F32(rank, ...)                                                                             \
    {                                                                                              \
        DT_FLOAT32, rank, {                                                                        \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define F64(rank, ...)                                                                             \
    {                                                                                              \
        DT_FLOAT64, rank, {                                                                        \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define THREE_LABELS ", 'labels': ['a', 'bb', '']"
/* Made-up values would contradict what loading works out otherwise. */
#define ANY_LOGITS ", 'activation': 'sigmoid', 'coordinates': 'pixels'"
#define ANY_BOXES ", 'coordinates': 'fractions'"

static const struct example sound[] = {
    {"'type': 'classes'" THREE_LABELS, {F64(3, 3, 1, 1)}},
    {"'type': 'classes', 'activation': 'sigmoid'", {F32(0, 0)}},
    {"'type': 'embedding'", {F64(3, 50, 2, 2)}},
    {"'type': 'embedding', 'pool': 'max'", {F32(2, 1000, 4)}},
    {"'type': 'boxes', 'layout': 'yolov5'" ANY_LOGITS THREE_LABELS, {F64(2, 200, 8)}},
    {"'type': 'boxes', 'layout': 'yolov8'" ANY_LOGITS THREE_LABELS, {F32(2, 7, 200)}},
    {"'type': 'boxes', 'layout': 'yolov8'" THREE_LABELS, {F32(2, 7, 0)}},
    {"'type': 'boxes', 'layout': 'detr'" ANY_BOXES THREE_LABELS, {F64(2, 200, 4), F64(2, 200, 4)}},
    {"'type': 'boxes', 'layout': 'detr'", {F32(2, 0, 4), F32(2, 0, 4)}},
    {"'type': 'mask'" THREE_LABELS, {F64(3, 3, 5, 4)}},
    {"'type': 'mask'", {F32(3, 300, 1, 1)}},
    {"'type': 'mask', 'labels': ['a']", {F32(2, 40, 60)}},
    {"'type': 'keypoints'", {F32(3, 2, 3, 65), F32(3, 2, 3, 4)}},
};

static const struct example wrong[] = {
    {"'type': 'classes'", {F32(2, 2, 3)}, "float32[2, 3]", "\"logits\""},
    {"'type': 'classes'", {F32(1, 0)}, "float32[0]", "\"logits\""},
    {"'type': 'classes'", {F32(1, 1)}, "always 1", "\"activation\""},
    {"'type': 'classes', 'logits': 'out'", {F32(1, 3)}, "only output0", "\"logits\""},
    {"'type': 'classes'" THREE_LABELS, {F32(1, 4)}, "4 classes, but there are 3", "\"labels\""},
    {"'type': 'embedding'", {F32(2, 0, 3)}, "float32[0, 3]", "\"features\""},
    {"'type': 'embedding'", {F32(0, 0)}, "float32[]", "\"features\""},
    {"'type': 'embedding', 'pool': 'first'", {F32(3, 4, 2, 2)}, "first token", "\"pool\""},
    {"'type': 'boxes', 'layout': 'yolov5'", {F32(2, 9, 5)}, "5 + classes", "\"predictions\""},
    {"'type': 'boxes', 'layout': 'yolov8'", {F32(3, 9, 9, 9)}, "4 + classes", "\"layout\""},
    {"'type': 'boxes', 'layout': 'yolov8'" THREE_LABELS,
     {F32(2, 90, 8)},
     "86 classes",
     "\"layout\""},
    {"'type': 'boxes', 'layout': 'yolov8', 'boxes': 'b'",
     {F32(2, 9, 9)},
     "one output",
     "\"boxes\""},
    {"'type': 'boxes', 'layout': 'yolov5', 'activation': 'softmax'",
     {F32(2, 9, 9)},
     "YOLO",
     "\"activation\""},
    {"'type': 'boxes', 'layout': 'detr', 'predictions': 'p'",
     {F32(2, 9, 9)},
     "two outputs",
     "\"predictions\""},
    {"'type': 'boxes', 'layout': 'detr'", {F32(2, 9, 4)}, "a second output", "\"boxes\""},
    {"'type': 'boxes', 'layout': 'detr'", {F32(2, 9, 1), F32(2, 9, 4)}, "[9, 1]", "\"logits\""},
    {"'type': 'boxes', 'layout': 'detr'", {F32(2, 9, 4), F32(2, 8, 4)}, "[8, 4]", "\"boxes\""},
    {"'type': 'boxes', 'layout': 'detr'" ANY_BOXES THREE_LABELS,
     {F32(2, 9, 3), F32(2, 9, 4)},
     "2 classes",
     "\"activation\""},
    {"'type': 'mask'", {F32(1, 9)}, "float32[9]", "\"logits\""},
    {"'type': 'mask'", {F32(3, 3, 0, 4)}, "float32[3, 0, 4]", "\"logits\""},
    {"'type': 'mask', 'activation': 'softmax'", {F32(2, 4, 4)}, "always 1", "\"activation\""},
    {"'type': 'mask'" THREE_LABELS, {F32(2, 4, 4)}, "2 classes", "\"labels\""},
    {"'type': 'mask'", {{DT_UINT64, 2, {30, 30}}}, "0 to 65534", "\"logits\""},
};

static struct model model;

static void load(const struct example *example) {
    char text[256];
    struct error error;
    int size = snprintf(text, sizeof text, "{'format': 1, 'head': {%s}}", example->head);
    for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
    manifest_dispose(&model.manifest);
    ck_assert_msg(manifest_parse(text, size, &model.manifest, &error) == ST_OK, "%s",
                  error.message);
}

static double ordinary_value(void) {
    return random_bits() % 1000 / 100.0 - 2;
}

static double extreme_value(void) {
    static const double values[] = {NAN, INFINITY, -INFINITY, 3e38, -3e38, 1e-45, 0, 1e10};
    return random_bits() % 4 ? ordinary_value() : values[random_bits() % LENGTH(values)];
}

/* Through the head and into a PNG. The picture is cropped across and padded down. */
static enum status have_all(const struct head_call *call, const void *data, const uint8_t *wanted,
                            struct error *error) {
    (void)call, (void)data, (void)wanted, (void)error;
    return ST_OK;
}

static enum status run(const struct example *example, double (*value)(void), struct error *error) {
    static double storage[2][MAX_VALUES];
    static float gray[HEIGHT][WIDTH];
    struct named_tensor outputs[] = {{"output0", example->outputs[0]},
                                     {"output1", example->outputs[1]}};
    for (int i = 0; i < LENGTH(outputs); i++) {
        struct tensor *tensor = &outputs[i].tensor;
        bool real = dtype_kind(tensor->dtype) == 'f';
        tensor->data = storage[i];
        for (size_t k = 0; k < tensor_count(tensor); k++)
            tensor_set_value(tensor, k, real ? value() : tensor->rank ? random_bits() : 0);
    }
    struct job job;
    job_init(&job, &model);
    job.map = (struct image_map){WIDTH, HEIGHT, 10, 12, WIDTH / 12.0, HEIGHT / 9.0, -1, 2};
    job.picture = (struct tensor){DT_FLOAT32, 3, {HEIGHT, WIDTH, 1}, gray};
    job.reply.last.allocator = test_allocator;
    struct head_call call = {&job.options.head,
                             outputs,
                             outputs[1].tensor.rank ? 2 : 1,
                             &job.map,
                             &model.manifest.labels,
                             test_allocator,
                             have_all};
    const struct head *head = model.manifest.head;
    enum status status = ST_OK;
    if (head->apply) {
        status = head->apply(&call, &job.result, &job.error);
    } else {
        ck_assert_int_eq(result_reserve(&job.result, 1, error), ST_OK);
        job.result.outputs[0] = outputs[0];
    }
    if (status == ST_OK) status = render_reply(&job);
    if (status == ST_OK) ck_assert_mem_eq(job.reply.last.data + job.reply.last.size - 8, "IEND", 4);
    ck_assert_int_eq(job.error.status, status);
    *error = job.error;
    job_dispose(&job);
    return status;
}

static void fail_each_allocation(const struct example *example) {
    struct error error;
    int successes = 0;
    load(example);
    for (;; successes++) {
        fail_allocations_after(successes);
        if (run(example, ordinary_value, &error) != ST_OUT_OF_MEMORY) break;
    }
    ck_assert_msg(error.status == ST_OK, "%s: %s", example->head, error.message);
    ck_assert_int_gt(successes, 1);
}

TEST(an_allocation_that_fails_at_any_step_is_reported_and_leaks_nothing) {
    for (int i = 0; i < LENGTH(sound); i++) fail_each_allocation(&sound[i]);
    fail_each_allocation(&(struct example){"'type': 'raw'", {F64(3, 3, 20, 30)}});
}

TEST(outputs_that_are_huge_or_not_finite_still_give_a_picture) {
    for (int i = 0; i < LENGTH(sound); i++) {
        struct error error;
        load(&sound[i]);
        for (int round = 0; round < 20; round++)
            ck_assert_msg(run(&sound[i], extreme_value, &error) == ST_OK, "%s", error.message);
    }
}

TEST(an_output_that_does_not_fit_is_described_with_the_key_to_mend) {
    for (int i = 0; i < LENGTH(wrong); i++) {
        struct error error;
        load(&wrong[i]);
        ck_assert_msg(run(&wrong[i], ordinary_value, &error) == ST_BAD_MODEL, "%s", wrong[i].head);
        ASSERT_HAS(error.message, wrong[i].found);
        ASSERT_HAS(error.message, wrong[i].remedy);
    }
}
