#include "model/repository/triton/schema.h"

#include "proto/core/suggest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum type { MESSAGE, TEXT, INTEGER, COUNT, REAL, TRUTH, CHOICE };

struct key {
    const char *name;
    enum type type;
    const struct key *keys;     /* of a message that is not refused */
    const char *const *choices; /* of a CHOICE */
    bool repeats;
    bool is_ignored;     /* tuning, which changes no answer */
    const char *refusal; /* why a model that sets it cannot be served */
};

#define HOLDS(...)                                                                                 \
    MESSAGE, .keys = (const struct key[]) {                                                        \
        __VA_ARGS__, {                                                                             \
            0                                                                                      \
        }                                                                                          \
    }
#define MAP(key_type, ...) HOLDS({"key", key_type}, {"value", __VA_ARGS__}), .repeats = true
#define ONE_OF(...)                                                                                \
    CHOICE, .choices = (const char *const[]) {                                                     \
        __VA_ARGS__, NULL                                                                          \
    }
#define MANY .repeats = true
#define IGNORED .is_ignored = true

const char *const triton_data_types[] = {"TYPE_INVALID", "TYPE_BOOL",   "TYPE_UINT8", "TYPE_UINT16",
                                         "TYPE_UINT32",  "TYPE_UINT64", "TYPE_INT8",  "TYPE_INT16",
                                         "TYPE_INT32",   "TYPE_INT64",  "TYPE_FP16",  "TYPE_FP32",
                                         "TYPE_FP64",    "TYPE_STRING", "TYPE_BF16",  NULL};
const char *const triton_formats[] = {"FORMAT_NONE", "FORMAT_NHWC", "FORMAT_NCHW", NULL};
const char *const triton_kinds[] = {"KIND_AUTO", "KIND_GPU", "KIND_CPU", "KIND_MODEL", NULL};

static const char for_tensorrt[] = "it is for TensorRT's models; remove it";
static const char ragged[] = "only items of one shape share a batch here; pad them in the client";

static const struct key no_keys[] = {{0}};
static const struct key reshape_keys[] = {{"shape", INTEGER, MANY}, {0}};
static const struct key switch_keys[] = {{"enable", TRUTH}, {0}};
static const struct key plugin_keys[] = {{"name", TEXT}, {"parameters", MAP(TEXT, TEXT)}, {0}};

static const struct key input_keys[] = {
    {"name", TEXT},
    {"data_type", CHOICE, .choices = triton_data_types},
    {"format", CHOICE, .choices = triton_formats},
    {"dims", INTEGER, MANY},
    {"reshape", MESSAGE, reshape_keys},
    {"optional", TRUTH},
    {"allow_ragged_batch", TRUTH, .refusal = ragged},
    {"is_shape_tensor", TRUTH, .refusal = for_tensorrt},
    {"is_non_linear_format_io", TRUTH, .refusal = for_tensorrt},
    {0},
};

static const struct key output_keys[] = {
    {"name", TEXT},
    {"data_type", CHOICE, .choices = triton_data_types},
    {"dims", INTEGER, MANY},
    {"reshape", MESSAGE, reshape_keys},
    {"label_filename", TEXT},
    {"is_shape_tensor", TRUTH, .refusal = for_tensorrt},
    {"is_non_linear_format_io", TRUTH, .refusal = for_tensorrt},
    {0},
};

static const struct key policy_keys[] = {
    {"latest", HOLDS({"num_versions", COUNT})},
    {"all", MESSAGE, no_keys},
    {"specific", HOLDS({"versions", INTEGER, MANY})},
    {0},
};

static const struct key queue_keys[] = {
    {"timeout_action", ONE_OF("REJECT", "DELAY")},
    {"default_timeout_microseconds", COUNT},
    {"allow_timeout_override", TRUTH},
    {"max_queue_size", COUNT},
    {0},
};

static const struct key batching_keys[] = {
    {"preferred_batch_size", INTEGER, MANY, IGNORED},
    {"max_queue_delay_microseconds", COUNT, IGNORED},
    {"preserve_ordering", TRUTH, IGNORED},
    {"priority_levels", COUNT, IGNORED},
    {"default_priority_level", COUNT, IGNORED},
    {"default_queue_policy", MESSAGE, queue_keys, IGNORED},
    {"priority_queue_policy", MAP(COUNT, MESSAGE, queue_keys), IGNORED},
    {0},
};

static const struct key limiter_keys[] = {
    {"resources", HOLDS({"name", TEXT}, {"global", TRUTH}, {"count", COUNT}), MANY},
    {"priority", COUNT},
    {0},
};

static const struct key group_keys[] = {
    {"kind", CHOICE, .choices = triton_kinds},
    {"name", TEXT, IGNORED},
    {"count", INTEGER, IGNORED},
    {"gpus", INTEGER, MANY, IGNORED},
    {"rate_limiter", MESSAGE, limiter_keys, IGNORED},
    {"secondary_devices", HOLDS({"kind", ONE_OF("KIND_NVDLA")}, {"device_id", INTEGER}), MANY,
     IGNORED},
    {"profile", TEXT, MANY, IGNORED},
    {"passive", TRUTH, IGNORED},
    {"host_policy", TEXT, IGNORED},
    {0},
};

static const struct key graph_shape_keys[] = {{"dim", INTEGER, MANY}, {0}};
static const struct key graph_keys[] = {
    {"batch_size", INTEGER},
    {"input", MAP(TEXT, MESSAGE, graph_shape_keys)},
    {"graph_lower_bound",
     HOLDS({"batch_size", INTEGER}, {"input", MAP(TEXT, MESSAGE, graph_shape_keys)})},
    {0},
};

static const struct key optimization_keys[] = {
    {"graph", HOLDS({"level", INTEGER})},
    {"priority", ONE_OF("PRIORITY_DEFAULT", "PRIORITY_MAX", "PRIORITY_MIN")},
    {"cuda", HOLDS({"graphs", TRUTH}, {"busy_wait_events", TRUTH}, {"output_copy_stream", TRUTH},
                   {"graph_spec", MESSAGE, graph_keys, MANY})},
    {"execution_accelerators", HOLDS({"gpu_execution_accelerator", MESSAGE, plugin_keys, MANY},
                                     {"cpu_execution_accelerator", MESSAGE, plugin_keys, MANY})},
    {"input_pinned_memory", MESSAGE, switch_keys},
    {"output_pinned_memory", MESSAGE, switch_keys},
    {"gather_kernel_buffer_threshold", COUNT},
    {"eager_batching", TRUTH},
    {0},
};

static const struct key sample_keys[] = {
    {"data_type", CHOICE, .choices = triton_data_types},
    {"dims", INTEGER, MANY},
    {"zero_data", TRUTH},
    {"random_data", TRUTH},
    {"input_data_file", TEXT},
    {0},
};

static const struct key warmup_keys[] = {
    {"name", TEXT},
    {"batch_size", COUNT},
    {"count", COUNT},
    {"inputs", MAP(TEXT, MESSAGE, sample_keys)},
    {0},
};

static const struct key metric_keys[] = {
    {"metric_identifier", HOLDS({"family", TEXT})},
    {"histogram_options", HOLDS({"buckets", REAL, MANY})},
    {0},
};

static const struct key model_keys[] = {
    {"name", TEXT},
    {"platform", TEXT},
    {"backend", TEXT},
    {"runtime", TEXT},
    {"default_model_filename", TEXT},
    {"version_policy", MESSAGE, policy_keys},
    {"max_batch_size", COUNT},
    {"input", MESSAGE, input_keys, MANY},
    {"output", MESSAGE, output_keys, MANY},
    {"dynamic_batching", MESSAGE, batching_keys},
    {"instance_group", MESSAGE, group_keys, MANY},
    {"parameters", MAP(TEXT, HOLDS({"string_value", TEXT}))},
    {"optimization", MESSAGE, optimization_keys, IGNORED},
    {"model_warmup", MESSAGE, warmup_keys, MANY, IGNORED},
    {"response_cache", MESSAGE, switch_keys, IGNORED},
    {"metric_tags", MAP(TEXT, TEXT), IGNORED},
    {"model_metrics", HOLDS({"metric_control", MESSAGE, metric_keys, MANY}), IGNORED},
    {"model_operations", HOLDS({"op_library_filename", TEXT, MANY}), IGNORED},
    {"batch_input", MESSAGE, MANY, .refusal = ragged},
    {"batch_output", MESSAGE, MANY, .refusal = ragged},
    {"sequence_batching", MESSAGE,
     .refusal = "no state is kept between requests; pass it in and out as tensors"},
    {"ensemble_scheduling", MESSAGE,
     .refusal = "call the steps from the client, or join them in one module"},
    {"cc_model_filenames", MESSAGE, MANY,
     .refusal = "every device runs the same file; name it in default_model_filename"},
    {"model_transaction_policy",
     HOLDS({"decoupled", TRUTH, .refusal = "each request gets exactly one reply"})},
    {"model_repository_agents",
     HOLDS({"agents", MESSAGE, MANY,
            .refusal = "check or decrypt the files before they are served, and remove it"})},
    {0},
};

static int find_choice(const struct pbtxt *field, const char *const *names) {
    int64_t number;
    if (!pbtxt_to_integer(field, &number)) number = -1;
    for (int i = 0; field->kind == PBTXT_WORD && names[i]; i++)
        if (i == number || strcmp(field->text, names[i]) == 0) return i;
    return -1;
}

static bool is_real(const char *text) {
    char *end;
    (void)strtod(text, &end);
    return end > text && (!*end || strcasecmp(end, "f") == 0);
}

static bool has_type(const struct pbtxt *field, const struct key *key) {
    int64_t number;
    bool truth;
    switch (key->type) {
    case MESSAGE: return field->kind == PBTXT_MESSAGE;
    case TEXT: return field->kind == PBTXT_STRING;
    case INTEGER: return pbtxt_to_integer(field, &number);
    case COUNT: return pbtxt_to_integer(field, &number) && number >= 0;
    case REAL: return field->kind == PBTXT_WORD && is_real(field->text);
    case TRUTH: return pbtxt_to_bool(field, &truth);
    default: return find_choice(field, key->choices) >= 0;
    }
}

static enum status refuse_value(const struct pbtxt *field, const struct key *key, const char *path,
                                struct error *error) {
    static const char *const wanted[] = {[MESSAGE] = "a message in { }",
                                         [TEXT] = "text in quotes",
                                         [INTEGER] = "a whole number",
                                         [COUNT] = "a whole number from 0",
                                         [REAL] = "a number",
                                         [TRUTH] = "true or false",
                                         [CHOICE] = "one of "};
    struct buffer choices = {0};
    for (int i = 0; key->choices && key->choices[i]; i++)
        buffer_printf(&choices, "%s%s", i ? ", " : "", key->choices[i]);
    const char *quote = field->kind == PBTXT_STRING ? "\"" : "";
    enum status status = FAIL_AT(error, field, "%s must be %s%s, not %s%.64s%s", path,
                                 wanted[key->type], buffer_text(&choices), quote,
                                 field->kind == PBTXT_MESSAGE ? "a message" : field->text, quote);
    buffer_free(&choices);
    return status;
}

static enum status refuse_key(const struct pbtxt *field, const struct key *keys, const char *path,
                              struct error *error) {
    char hint[SUGGESTION_BYTES];
    struct buffer names = {0};
    for (const struct key *key = keys; key->name; key++)
        buffer_printf(&names, "%s%s", key > keys ? ", " : "", key->name);
    suggest_name(field->key, buffer_text(&names), hint);
    buffer_free(&names);
    return FAIL_AT(error, field, "Triton has no key %s%s", path, hint);
}

static enum status check_message(const struct pbtxt *message, const struct key *keys,
                                 const char *parent, struct buffer *ignored, struct error *error) {
    for (const struct pbtxt *field = message->fields; field; field = field->next) {
        char path[2 * PBTXT_MAX_KEY_BYTES];
        snprintf(path, sizeof path, "%.100s%s%.127s", parent, *parent ? "." : "", field->key);
        const struct key *key = keys;
        while (key->name && strcmp(key->name, field->key) != 0) key++;
        if (!key->name) return refuse_key(field, keys, path, error);
        if (!key->repeats && field->is_listed)
            return FAIL_AT(error, field, "%s takes one value, not a list", path);
        if (!key->repeats && pbtxt_again(field))
            return FAIL_AT(error, pbtxt_again(field), "%s is given twice", path);
        if (field->kind == PBTXT_EMPTY_LIST) continue;
        if (!has_type(field, key)) return refuse_value(field, key, path, error);
        bool is_set = true;
        if (key->type == TRUTH) pbtxt_to_bool(field, &is_set);
        if (key->refusal && is_set)
            return FAIL_AT(error, field, "%s is not supported: %s", path, key->refusal);
        if (key->is_ignored && is_set) schema_note_ignored(ignored, path);
        if (key->keys) TRY(check_message(field, key->keys, path, ignored, error));
    }
    return ST_OK;
}

enum status schema_check(const struct pbtxt *root, struct buffer *ignored, struct error *error) {
    return check_message(root, model_keys, "", ignored, error);
}

void schema_note_ignored(struct buffer *ignored, const char *key) {
    size_t length = strlen(key);
    for (const char *at = buffer_text(ignored); *at; at += strspn(at, ", ")) {
        if (strncmp(at, key, length) == 0 && (!at[length] || at[length] == ',')) return;
        at += strcspn(at, ",");
    }
    buffer_printf(ignored, "%s%s", ignored->size ? ", " : "", key);
}

int64_t schema_integer(const struct pbtxt *message, const char *key) {
    int64_t value;
    return pbtxt_to_integer(pbtxt_find(message, key), &value) ? value : 0;
}

bool schema_bool(const struct pbtxt *message, const char *key) {
    bool value;
    return pbtxt_to_bool(pbtxt_find(message, key), &value) && value;
}

int schema_choice(const struct pbtxt *message, const char *key, const char *const *names) {
    const struct pbtxt *field = pbtxt_find(message, key);
    return field ? find_choice(field, names) : 0;
}
