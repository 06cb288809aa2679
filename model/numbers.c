#include "model/numbers.h"

#include "proto/core/field.h"
#include "proto/core/text.h"
#include "proto/json/float_text.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

int numbers_find(const struct number_specs *specs, const char *name) {
    for (int i = 0; i < specs->count; i++)
        if (strcmp(specs->items[i].name, name) == 0) return i;
    return -1;
}

int numbers_find_parameter(const struct number_specs *specs, const char *name) {
    static const char prefix[] = "arg.";
    return numbers_find(specs, name + (strncmp(name, prefix, strlen(prefix)) ? 0 : strlen(prefix)));
}

static bool is_allowed(const struct number_spec *spec, double value) {
    if (spec->dtype == DT_BOOL) return value == 0 || value == 1;
    if (spec->dtype == DT_INT64) return value == floor(value) && fabs(value) <= MAX_INT_ARGUMENT;
    return isfinite(value);
}

static enum status refuse(const struct number_spec *spec, const char *given, enum status status,
                          struct error *error) {
    if (spec->dtype == DT_INT64)
        return FAIL(error, status, "%s must be one whole number from %d to %d, not %.64s",
                    spec->name, -MAX_INT_ARGUMENT, MAX_INT_ARGUMENT, given);
    return FAIL(error, status, "%s must be %s, not %.64s", spec->name,
                spec->dtype == DT_BOOL ? "true or false" : "one finite number", given);
}

static void give(struct engine_numbers *numbers, int index, double value) {
    numbers->given |= 1U << index;
    numbers->values[index] = value + 0.0; /* -0 would share a batch with 0, so it becomes that */
}

static bool read_text(const struct number_spec *spec, const char *text, double *value) {
    if (spec->dtype != DT_BOOL) return text_to_real(text, -DBL_MAX, DBL_MAX, value);
    struct error unused;
    bool flag = false;
    enum status status = field_set_text(&(struct field){"", FIELD_BOOL}, &flag, text, &unused);
    *value = flag;
    return status == ST_OK;
}

enum status numbers_set_text(const struct number_specs *specs, int index, const char *text,
                             struct engine_numbers *numbers, struct error *error) {
    const struct number_spec *spec = &specs->items[index];
    double value;
    if (!read_text(spec, text, &value) || !is_allowed(spec, value)) {
        char quoted[64];
        snprintf(quoted, sizeof quoted, "'%.60s'", text);
        return refuse(spec, quoted, ST_BAD_PARAMETER, error);
    }
    give(numbers, index, value);
    return ST_OK;
}

enum status numbers_set_array(const struct number_specs *specs, int index,
                              const struct tensor *array, struct engine_numbers *numbers,
                              struct error *error) {
    const struct number_spec *spec = &specs->items[index];
    char given[TENSOR_TEXT_BYTES];
    if (array->rank > 2 || tensor_count(array) != 1)
        return refuse(spec, tensor_describe(array, given), ST_BAD_ARRAY, error);
    double value = tensor_value(array, 0);
    if (!is_allowed(spec, value)) {
        snprintf(given, sizeof given, "%.15g", value);
        return refuse(spec, given, ST_BAD_ARRAY, error);
    }
    give(numbers, index, value);
    return ST_OK;
}

enum status numbers_check_given(const struct number_specs *specs,
                                const struct engine_numbers *numbers, struct error *error) {
    for (int i = 0; i < specs->count; i++) {
        const struct number_spec *spec = &specs->items[i];
        if (spec->optional || numbers->given >> i & 1) continue;
        return FAIL(error, ST_BAD_PARAMETER,
                    "the model's %s argument %s has no default; give the parameter arg.%s, or an "
                    "array named %s",
                    number_type_name(spec), spec->name, spec->name, spec->name);
    }
    return ST_OK;
}

struct engine_numbers numbers_make_up(const struct number_specs *specs) {
    struct engine_numbers numbers = {0};
    for (int i = 0; i < specs->count; i++)
        if (!specs->items[i].optional) give(&numbers, i, 1);
    return numbers;
}

void numbers_list(const struct number_specs *specs, struct buffer *out) {
    for (int i = 0; i < specs->count; i++)
        buffer_printf(out, "%s%s", out->size ? ", " : "", specs->items[i].name);
}

const char *number_type_name(const struct number_spec *spec) {
    return spec->dtype == DT_BOOL ? "bool" : spec->dtype == DT_INT64 ? "int" : "float";
}

void number_describe_default(const struct number_spec *spec, struct buffer *out) {
    char text[64];
    if (!spec->has_default || !isfinite(spec->fallback))
        buffer_append_text(out, "null");
    else if (spec->dtype == DT_BOOL)
        buffer_append_text(out, spec->fallback != 0 ? "true" : "false");
    else if (spec->dtype == DT_INT64)
        buffer_printf(out, "%.0f", spec->fallback);
    else
        buffer_append(out, text, (size_t)(double_to_text(text, spec->fallback) - text));
}
