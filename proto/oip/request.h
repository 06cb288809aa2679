/* The body of an inference request: JSON, and then any binary tensors. It knows no model.
 * Any thread. */
#ifndef SACCADE_PROTO_OIP_REQUEST_H
#define SACCADE_PROTO_OIP_REQUEST_H

#include "proto/oip/input.h"

enum {
    OIP_MAX_INPUTS = 16,
    OIP_MAX_OUTPUTS = 1024,
    OIP_MAX_PARAMETERS = 1024,
    OIP_MAX_TEXT_BYTES = 4096, /* of an id, and of a parameter's value */
};

struct oip_output {
    char name[TENSOR_NAME_BYTES];
    bool is_binary, follows_request; /* the second if it has no binary_data of its own */
    int64_t classes;                 /* how many the classification extension gives, or 0 */
};

/* Zeroed is empty. */
struct oip_request {
    char *id; /* NULL if there is none */
    struct oip_parameter {
        /* A number or a boolean is as it was written. The value is NULL for an object, a list or
         * a longer string, which only a custom parameter may be. */
        char *name, *value;
    } * parameters;
    int parameter_count; /* binary_data_output is not among them */
    bool wants_binary;
    struct oip_input inputs[OIP_MAX_INPUTS];
    int input_count;
    struct oip_output *outputs; /* none for all */
    int output_count;
};

/* Reads all but the inputs' values, which oip_input_read then does. The inputs point into the JSON
 * and the tail. oip_request_dispose is due whatever the outcome. */
enum status oip_request_read(struct slice json, struct slice tail, struct allocator *allocator,
                             struct oip_request *request, struct error *error);
void oip_request_dispose(struct oip_request *request);

/* What any reader builds it with. A new input or output is zeroed, and is checked once it has its
 * name. A parameter is copied, or skipped if its name is too long to be ours. */
enum status oip_request_add_input(struct oip_request *request, struct oip_input **input,
                                  struct error *error);
enum status oip_request_check_input(const struct oip_request *request, struct error *error);
enum status oip_request_add_output(struct oip_request *request, struct oip_output **output,
                                   struct error *error);
enum status oip_request_check_output(const struct oip_request *request, struct error *error);
enum status oip_request_add_parameter(struct oip_request *request, const char *name,
                                      const char *value, struct error *error);
enum status oip_input_set_datatype(struct oip_input *input, const char *name, struct error *error);

#define OIP_SHARED_MEMORY "shared_memory_region"
enum status oip_refuse_shared_memory(struct error *error);
enum status oip_refuse_shape(struct error *error);

#endif
