/* libtorch, as C sees it. The shim in runtime/torch is a library of its own that exports this table
 * and lets no exception out. A model belongs to the device of the thread that loaded it. Any thread
 * attached to that device may use it, one at a time unless is_reentrant says otherwise; other
 * models may be loaded, run and unloaded meanwhile. On a GPU, calls only queue work in the compute
 * stream. */
#ifndef SACCADE_RUNTIME_ENGINE_H
#define SACCADE_RUNTIME_ENGINE_H

#include "runtime/cpu/conv.h"
#include "runtime/device/device.h"
#include "runtime/device/kernels.h"
#include "runtime/engine_io.h"
#include "runtime/io_binding.h"
#include "runtime/operator.h"

enum device_wish { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA };

/* Of convolutions and matrix products. The CPU has only float32 and bfloat16. */
enum precision { PRECISION_FLOAT32, PRECISION_TF32, PRECISION_FLOAT16, PRECISION_BFLOAT16 };
#define PRECISION_NAMES "float32", "tf32", "float16", "bfloat16"

enum model_format { FORMAT_TORCHSCRIPT, FORMAT_AOTINDUCTOR, FORMAT_EXPORT, FORMAT_ONNX };

struct model_file {
    const void *bytes;
    size_t size;
    const char *path;   /* beside which its external data lies; NULL if it has no folder */
    size_t spare_bytes; /* of memory, for that data; 0 for no limit */
};

struct engine_model;
struct engine_storage;
struct cuda_binding;

/* Whether a model's outputs may have been through an activation already. */
struct code_hints {
    bool ends_in_layer; /* each output is a linear layer's or a convolution's, so none has */
    bool has_sigmoid, has_softmax; /* otherwise, whether its code has one anywhere */
};

/* What can be learned from a model without running it. */
struct engine_facts {
    const char *manifest; /* the archive's saccade.json, or ""; lives as long as the model */
    size_t manifest_bytes;
    uint64_t hash; /* of its code and weights, whatever the file was called */
    enum model_format format;
    enum device_wish device; /* that it was compiled for */
    struct input_spec inputs[ENGINE_MAX_INPUTS];
    int input_count;     /* at least 1 */
    bool takes_one_dict; /* and nothing else, so that its inputs go by name alone */
    bool takes_other_keys;
    struct input_spec other_key;
    struct number_spec numbers[ENGINE_MAX_NUMBERS];
    int number_count;
    bool may_assert; /* its compiled GPU code stops the device at an index out of range */
    bool writes_its_state;
    bool decides_by_value; /* so that an output's shape may follow its input's values */
    bool sorts;            /* and so breaks ties, which each device does in its own way */
    struct code_hints hints;
    int64_t max_batch;       /* 0 if its file shows no limit */
    char why_unbatched[160]; /* for a max_batch of 1 */
    char remarks[512];       /* for the operator, each ending in a newline */
};

/* The keypoints head's dense work. In place of the model's outputs it gives the `count` best pixels
 * of each item, as keypoints, scores and descriptors. Those that are no peak have a score of 0. */
struct keypoints_plan {
    int count; /* 0 to do none of this */
    /* Wait for the GPU to count the peaks, and give only as many rows as they need. */
    bool is_counted;
    float threshold; /* lower scores may be left out */
    bool halves;     /* descriptors may be float16 */
    int radius, border;
    bool magic_leap;                  /* that layout's sampling */
    const char *logits, *descriptors; /* the outputs' names, or ""; they outlive the model */
};

static inline bool keypoints_plans_equal(struct keypoints_plan a, struct keypoints_plan b) {
    /* The rest comes from the manifest, and so is the same for one model. */
    return a.count == b.count && a.is_counted == b.is_counted && a.threshold == b.threshold &&
           a.halves == b.halves && a.radius == b.radius;
}

struct engine_call {
    /* The batch, in device memory, which the model may overwrite. Outputs may be views of it. */
    struct engine_inputs inputs;
    const struct recipe *recipe; /* it outlives the model, as the inputs' specs do */
    /* This is the model's example. It is also run in other batch sizes, to learn how the outputs
     * for inputs like it divide among items. For other inputs that is learned on noise, as they
     * come. */
    bool probe_batch;
    /* Use what tune and capture have made and, on a GPU, the chosen precision. */
    bool tuned;
    /* On the CPU, for any format but AOTInductor's, and in place of tuned: as under torch.autocast.
     * The engine must have been started with that precision. */
    bool bfloat16;
    bool may_capture; /* a CUDA graph, if calls of this shape recur and the model has one already */
    bool channels_last; /* give outputs of four axes as NHWC */
    bool defers;        /* with channels_last: an output may have no values until it is completed */
    struct keypoints_plan keypoints;
    /* The model does not run. The inputs are two sets of descriptors, in a batch of one, and each
     * output has a struct neighbours for each row of one, as three int32. */
    bool finds_nearest;
};

struct engine_tuning {
    enum tier tier;
    enum conv_method last_method; /* those after it round too coarsely for this model */
    bool is_timed;                /* otherwise estimates alone choose, the same at every load */
    int64_t free_pixels;          /* the example's, if requests may have other sizes; else 0 */
    /* Around each run, which then has the cores to itself. */
    void (*reserve_cpu)(void *context), (*release_cpu)(void *context);
    void *context;

    /* On a GPU. */
    unsigned gpu_methods; /* the set of enum gpu_method that may be used */
    bool has_keypoints;   /* so that the head's kernels are tried too */
    int64_t timed_pixels; /* the most in a batch that is timed */
    int timed_items;      /* like the example, in such a batch */
    /* Gets a sentence for each kernel that is switched off. */
    void (*note)(void *model, const char *line);
    void *model;
};

/* Dense tensors in device memory, valid until release. */
struct engine_outputs {
    const struct engine_output *list;
    int count;
    /* NULL, or a byte in device memory. Unless it is 0, the model used an index that was out of
     * range, and the outputs mean nothing. */
    const void *bad_index;
    struct engine_storage *storage;
};

/* What a batch costs on a GPU. */
struct engine_cost {
    double ms;
    size_t bytes;      /* the most that it holds at once */
    size_t room_bytes; /* that the card and libtorch's cache had free before it */
};

/* Any entry may fail with ST_OUT_OF_MEMORY for the host's memory, or ST_DEVICE_FULL for a GPU's. */
struct engine {
    const char *version;

    /* For engine_open. */
    enum status (*start)(struct allocator *allocator, const struct cuda_binding *cuda,
                         enum precision precision, struct error *error);
    /* On each thread that runs models, which then has that device and a team of that many. Other
     * threads keep their own counts, and may be running. On the CPU it may be called again. */
    enum status (*attach_thread)(struct device *device, int threads, struct error *error);
    /* For this thread's team, in our own kernels. It must outlive the thread. */
    void (*obey_yield)(const struct team_yield *yield);

    /* Before any model that needs its operators. Fails with ST_BAD_SETTING. */
    enum status (*load_operators)(const char *path, struct error *error);

    /* The file may be freed on return. facts may be NULL. So may the I/O binding, which must
     * outlive the model, and be constant from its first run. A package for another device gives its
     * facts, and cannot run. Fails with ST_BAD_MODEL. One thread at a time. */
    enum status (*load)(const struct model_file *file, const struct io_binding *io_binding,
                        struct engine_model **model, struct engine_facts *facts,
                        struct error *error);
    /* model may be NULL. On a GPU it waits as capture does, and then trims. */
    void (*unload)(struct engine_model *model);
    /* Gives a GPU's cached memory back to the driver, which waits for all its streams. */
    void (*trim)(void);

    /* Makes an optimised copy of the graph, with the layers that match swapped for our kernels, and
     * counts them. With none, the CPU has no tuned graph. The call is one item. */
    enum status (*tune)(struct engine_model *model, const struct engine_call *call,
                        const struct engine_tuning *tuning, int *swapped, struct error *error);
    /* On a GPU: records a CUDA graph that later tuned calls of the same shape and plan replay. It
     * waits for other threads' calls on GPUs to return, and holds up their next while it records,
     * so the same call must have run before. */
    enum status (*capture)(struct engine_model *model, const struct engine_call *call,
                           struct error *error);
    void (*drop_graphs)(struct engine_model *model);
    /* Undoes every capture, and what tune did to the graph. */
    void (*drop_tuning)(struct engine_model *model);
    /* On a GPU: runs the call a few times, and waits. */
    enum status (*measure)(struct engine_model *model, const struct engine_call *call,
                           struct engine_cost *cost, struct error *error);

    /* ST_MODEL_REJECTED_INPUT carries what the model threw; ST_BAD_MODEL, what it returned;
     * ST_WRONG_SIZE, why it cannot take the shape. */
    enum status (*run)(struct engine_model *model, const struct engine_call *call,
                       struct engine_outputs *outputs, struct error *error);
    /* After a call that defers, on its thread: gives values to one item's share of an output, which
     * starts at data. wanted is NULL for them all, or a byte for each position of the map. */
    enum status (*complete)(const struct engine_outputs *outputs, const void *data,
                            const uint8_t *wanted, struct error *error);
    /* Whether several threads may now be in run at once, with no batch probe asked for: a model on
     * the CPU, in any format, that writes none of its own state. Any thread, at any time. tune
     * and drop_tuning always need the model alone. */
    bool (*is_reentrant)(const struct engine_model *model);
    /* Whether, in the last batch probe, every output had a batch axis or an entry for each item. */
    bool (*keeps_batch_axes)(const struct engine_model *model);
    /* Only once the device has finished with them. Safe on zeroed outputs. */
    void (*release)(struct engine_outputs *outputs);

    /* For this thread, until it is called with NULL. Meanwhile no CUDA graph is replayed. */
    enum status (*watch)(const struct operator_watcher *watcher, struct error *error);
    /* Gives a watcher the device at its best: one "mm" of that side, and one "copy_". */
    enum status (*exercise)(int64_t side, int64_t copied_bytes, struct error *error);
};

/* Loads the shim and libtorch, which then takes all host tensors from the allocator: that must
 * never die. Sets environment variables, so call it before starting threads. */
enum status engine_open(struct allocator *allocator, bool with_cuda, enum precision precision,
                        const struct engine **engine, struct error *error);

const char *precision_name(enum precision precision);

struct format_names {
    const char *title, *word; /* for people, and for programs */
    const char *platform;     /* in the Open Inference Protocol */
};

const struct format_names *format_names(enum model_format format);

#endif
