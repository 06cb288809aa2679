#include "proto/oip/request.h"

#include <stdlib.h>

enum status oip_request_add_input(struct oip_request *request, struct oip_input **input,
                                  struct error *error) {
    if (request->input_count == OIP_MAX_INPUTS)
        return FAIL(error, ST_BAD_ARRAY, "there are over %d inputs, which no model takes",
                    OIP_MAX_INPUTS);
    *input = &request->inputs[request->input_count++];
    return ST_OK;
}

enum status oip_request_check_input(const struct oip_request *request, struct error *error) {
    const struct oip_input *input = &request->inputs[request->input_count - 1];
    for (const struct oip_input *earlier = request->inputs; earlier < input; earlier++)
        if (strcmp(earlier->name, input->name) == 0)
            return FAIL(error, ST_BAD_ARRAY, "the input '%s' is given twice; keep one",
                        input->name);
    return ST_OK;
}

enum status oip_request_add_output(struct oip_request *request, struct oip_output **output,
                                   struct error *error) {
    if (request->output_count == OIP_MAX_OUTPUTS)
        return FAIL(error, ST_BAD_PARAMETER, "over %d outputs are asked for, which no model has",
                    OIP_MAX_OUTPUTS);
    struct oip_output *outputs =
        reallocarray(request->outputs, request->output_count + 1, sizeof *outputs);
    if (!outputs) return FAIL_MEMORY(error);
    request->outputs = outputs;
    *output = &outputs[request->output_count++];
    **output = (struct oip_output){0};
    return ST_OK;
}

enum status oip_request_check_output(const struct oip_request *request, struct error *error) {
    const struct oip_output *output = &request->outputs[request->output_count - 1];
    for (const struct oip_output *earlier = request->outputs; earlier < output; earlier++)
        if (strcmp(earlier->name, output->name) == 0)
            return FAIL(error, ST_BAD_PARAMETER, "the output '%s' is asked for twice; keep one",
                        output->name);
    return ST_OK;
}

enum status oip_request_add_parameter(struct oip_request *request, const char *name,
                                      const char *value, struct error *error) {
    if (strlen(name) >= TENSOR_NAME_BYTES) return ST_OK;
    if (request->parameter_count == OIP_MAX_PARAMETERS)
        return FAIL(error, ST_BAD_PARAMETER, "there are over %d parameters", OIP_MAX_PARAMETERS);
    for (int i = 0; i < request->parameter_count; i++)
        if (strcmp(request->parameters[i].name, name) == 0)
            return FAIL(error, ST_BAD_PARAMETER, "the parameter '%.64s' is given twice; keep one",
                        name);
    struct oip_parameter *parameters =
        reallocarray(request->parameters, request->parameter_count + 1, sizeof *parameters);
    if (!parameters) return FAIL_MEMORY(error);
    request->parameters = parameters;
    struct oip_parameter *parameter = &parameters[request->parameter_count++];
    *parameter = (struct oip_parameter){strdup(name), value ? strdup(value) : NULL};
    return parameter->name && (parameter->value || !value) ? ST_OK : FAIL_MEMORY(error);
}

enum status oip_input_set_datatype(struct oip_input *input, const char *name, struct error *error) {
    if (!datatype_find(name, &input->datatype))
        return FAIL(
            error, ST_BAD_ARRAY,
            "the datatype '%.128s' is unknown; use one such as FP32, INT64, UINT8, BOOL or BYTES",
            name);
    input->layout.dtype = datatype_storage(input->datatype);
    return ST_OK;
}

enum status oip_refuse_shared_memory(struct error *error) {
    return FAIL(error, ST_BAD_PARAMETER,
                "shared memory is not supported; send binary tensors in the request");
}

enum status oip_refuse_shape(struct error *error) {
    return FAIL(error, ST_BAD_ARRAY,
                "\"shape\" must be a list of at most %d whole numbers, each 0 or more, that give "
                "the data's real lengths",
                TENSOR_MAX_RANK);
}

void oip_request_dispose(struct oip_request *request) {
    free(request->id);
    for (int i = 0; i < request->parameter_count; i++) {
        free(request->parameters[i].name);
        free(request->parameters[i].value);
    }
    free(request->parameters);
    for (int i = 0; i < request->input_count; i++) oip_input_dispose(&request->inputs[i]);
    free(request->outputs);
    *request = (struct oip_request){0};
}
