#include "server/routes/parameters.h"

#include "proto/core/suggest.h"

#include <stddef.h>

#define PARAMETER(member, kind) #member, kind, offsetof(struct job_options, member)

static const char *const formats[] = {RESULT_FORMAT_NAMES, NULL};
static const char *const orients[] = {[ORIENT_EXIF] = "exif", [ORIENT_STORED] = "stored", NULL};
static const char *const dtypes[] = {
    [REPLY_FLOAT32] = "float32", [REPLY_FLOAT16] = "float16", NULL};

/* Besides the head's own. */
static const struct field parameters[] = {
    {PARAMETER(format, FIELD_CHOICE), .choices = formats},
    {PARAMETER(dtype, FIELD_CHOICE), .choices = dtypes},
    {PARAMETER(outputs, FIELD_TEXT), .high = MEMBER_SIZE(struct job_options, outputs)},
    {PARAMETER(max_side, FIELD_INTEGER), .low = 1, .high = MAX_IMAGE_SIDE, .word = "none"},
    {PARAMETER(orient, FIELD_CHOICE), .choices = orients},
    {PARAMETER(decode, FIELD_CHOICE), .choices = decode_names},
    {PARAMETER(timeout_ms, FIELD_INTEGER), .low = 1, .high = MAX_TIMEOUT_MS, .word = "none"},
    {PARAMETER(priority, FIELD_INTEGER), .low = -MAX_PRIORITY, .high = MAX_PRIORITY},
    {PARAMETER(latest, FIELD_TEXT), .high = MEMBER_SIZE(struct job_options, latest)},
    {0},
};

static enum status refuse_parameter(const struct model *model, const char *name,
                                    const char *also_known, struct error *error) {
    char hint[SUGGESTION_BYTES];
    struct buffer known = {0};
    buffer_append_text(&known, also_known);
    fields_list_names(parameters, &known);
    fields_list_names(model->manifest.head->parameters, &known);
    numbers_list(&model->signature.numbers, &known);
    error_set(error, ST_BAD_PARAMETER, "the parameter '%.64s' is unknown%s; this model takes %s",
              name, suggest_name(name, buffer_text(&known), hint), buffer_text(&known));
    buffer_free(&known);
    return ST_BAD_PARAMETER;
}

enum status parameter_set_field(const struct field *field, void *values, const char *text,
                                struct error *error) {
    if (field_set_text(field, values, text, error) == ST_OK) return ST_OK;
    error_prefix(error, "%s", field->name);
    return ST_BAD_PARAMETER;
}

bool parameter_is_known(const struct model *model, const char *name) {
    return field_find(parameters, name) || field_find(model->manifest.head->parameters, name) ||
           numbers_find_parameter(&model->signature.numbers, name) >= 0;
}

bool parameter_is_meant_for_us(const struct model *model, const char *name) {
    static const char *const change_the_answer[] = {"max_side", "orient", "decode"};
    const struct number_specs *numbers = &model->signature.numbers;
    if (parameter_is_known(model, name) || strncmp(name, "arg.", strlen("arg.")) == 0) return true;
    for (int i = 0; i < numbers->count; i++)
        if (suggest_is_misspelling(name, numbers->items[i].name)) return true;
    for (int i = 0; i < LENGTH(change_the_answer); i++)
        if (suggest_is_misspelling(name, change_the_answer[i])) return true;
    for (const struct field *field = model->manifest.head->parameters; field->name; field++)
        if (suggest_is_misspelling(name, field->name)) return true;
    return false;
}

bool parameter_names_encoding(const char *name) {
    return strcmp(name, "format") == 0 || strcmp(name, "dtype") == 0;
}

bool parameter_chooses_encoding(struct parameter parameter) {
    struct job_options options = {0};
    struct error error;
    return parameter_set_field(field_find(parameters, parameter.name), &options, parameter.value,
                               &error) == ST_OK &&
           (options.format != RESULT_JSON || options.dtype != REPLY_FLOAT32);
}

enum status parameter_set(const struct model *model, struct job_options *options,
                          struct parameter parameter, const char *also_known, struct error *error) {
    const struct head *head = model->manifest.head;
    const struct field *common = field_find(parameters, parameter.name);
    const struct field *field = common ? common : field_find(head->parameters, parameter.name);
    const struct number_specs *numbers = &model->signature.numbers;
    int number = field ? -1 : numbers_find_parameter(numbers, parameter.name);
    if (number >= 0)
        return numbers_set_text(numbers, number, parameter.value, &options->numbers, error);
    if (!field) return refuse_parameter(model, parameter.name, also_known, error);
    return parameter_set_field(field, common ? (void *)options : &options->head, parameter.value,
                               error);
}

enum status parameters_check_latest(const struct job_options *options, int item_count,
                                    struct error *error) {
    if (item_count == 1 || !*options->latest) return ST_OK;
    return FAIL(
        error, ST_BAD_PARAMETER,
        "with latest, the items of a batch would replace one another; send one in each request");
}

enum status parameters_read_timeout(const struct query *query, int64_t *timeout_ms,
                                    struct error *error) {
    struct job_options options = {0};
    const char *text = query_get(query, "timeout_ms");
    if (text) TRY(parameter_set_field(field_find(parameters, "timeout_ms"), &options, text, error));
    *timeout_ms = options.timeout_ms;
    return ST_OK;
}
