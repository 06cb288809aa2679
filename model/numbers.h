/* The float, int and bool arguments of a model, as a request gives them. Any thread. */
#ifndef SACCADE_MODEL_NUMBERS_H
#define SACCADE_MODEL_NUMBERS_H

#include "proto/core/buffer.h"
#include "runtime/engine_io.h"

/* An int may be a size, and a few of those multiplied must not overflow. */
enum { MAX_INT_ARGUMENT = INT32_MAX };

struct number_specs {
    struct number_spec items[ENGINE_MAX_NUMBERS];
    int count;
};

/* Its index, or -1. */
int numbers_find(const struct number_specs *specs, const char *name);

/* The same for a parameter's name, which may have "arg." in front to tell it from one of ours. */
int numbers_find_parameter(const struct number_specs *specs, const char *name);

/* Fails with ST_BAD_PARAMETER. */
enum status numbers_set_text(const struct number_specs *specs, int index, const char *text,
                             struct engine_numbers *numbers, struct error *error);

/* Fails with ST_BAD_ARRAY. */
enum status numbers_set_array(const struct number_specs *specs, int index,
                              const struct tensor *array, struct engine_numbers *numbers,
                              struct error *error);

/* ST_BAD_PARAMETER if one that has no default is not given. */
enum status numbers_check_given(const struct number_specs *specs,
                                const struct engine_numbers *numbers, struct error *error);

/* For an example: 1, or true, for each that has no default. */
struct engine_numbers numbers_make_up(const struct number_specs *specs);

/* Appends the names, with ", " before each unless out is empty. */
void numbers_list(const struct number_specs *specs, struct buffer *out);

/* As in Python: "float", "int" or "bool". */
const char *number_type_name(const struct number_spec *spec);

/* As JSON, which has null for None and for infinity. It must be optional. */
void number_describe_default(const struct number_spec *spec, struct buffer *out);

#endif
