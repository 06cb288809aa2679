/* What follows the reading of an inference request, in either encoding. */
#ifndef SACCADE_TESTS_FUZZ_OIP_H
#define SACCADE_TESTS_FUZZ_OIP_H

#include "proto/oip/request.h"
#include "tests/fuzz/fuzz.h"

enum { ROWS_TRIED = 4 };

static inline void load_rows(const struct oip_input *input) {
    const struct tensor *layout = &input->layout;
    if (input->datatype == DATATYPE_BYTES && !claimed_count(layout)) return;
    for (int row = OIP_WHOLE; row < (layout->rank ? layout->shape[0] : 0) && row < ROWS_TRIED;
         row++) {
        struct stored_array array = oip_input_row(input, row);
        struct tensor tensor;
        struct error error;
        REQUIRE(stored_array_check(&array, &error) == ST_OK);
        REQUIRE(stored_array_load(&array, fuzz_allocator(), &tensor, &error) == ST_OK);
        tensor_free(&tensor);
    }
}

static inline void finish_oip_request(struct oip_request *request, enum status status,
                                      struct error *error) {
    for (int i = 0; status == ST_OK && i < request->input_count; i++) {
        status = oip_input_read(&request->inputs[i], fuzz_allocator(), error);
        if (status == ST_OK) load_rows(&request->inputs[i]);
    }
    if (status != ST_OK) require_refusal(status, error);
    oip_request_dispose(request);
}

#endif
