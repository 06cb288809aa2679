#include "proto/json_read.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = fuzz_text(data, size);
    struct error error;
    cJSON *root = json_read_object(text, size, ST_BAD_REQUEST, &error);
    if (!root) require_refusal(error.status, &error);
    cJSON_Delete(root);
    free(text);
    return 0;
}
