/* The first byte chooses the type, and the rest is the data. Whatever is accepted means the same to
 * the C library. */
#include "proto/json/elements.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <math.h>

#define SEPARATORS "[], \t\r\n"

static void require_value(const struct tensor *tensor, size_t index, const char *word) {
    double found = tensor_value(tensor, index);
    double expected = strcmp(word, "true") == 0   ? 1
                      : strcmp(word, "null") == 0 ? NAN
                                                  : strtod(word, NULL);
    if (tensor->dtype == DT_FLOAT32) expected = (float)expected;
    REQUIRE(isnan(expected) ? isnan(found) : found == expected);
    if (dtype_kind(tensor->dtype) == 'f')
        REQUIRE(isnan(found) || !signbit(found) == !signbit(expected));
    if (dtype_size(tensor->dtype) < 8 || tensor->dtype == DT_FLOAT64 || strpbrk(word, ".eE"))
        return;
    errno = 0;
    uint64_t bits =
        tensor->dtype == DT_INT64 ? (uint64_t)strtoll(word, NULL, 10) : strtoull(word, NULL, 10);
    REQUIRE(!errno && ((const uint64_t *)tensor->data)[index] == bits);
}

static int64_t count_words(const char *text) {
    int64_t count = 0;
    for (; *(text += strspn(text, SEPARATORS)); text += strcspn(text, SEPARATORS)) count++;
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    char *text = fuzz_text(data + 1, size - 1), *rest = NULL;
    struct tensor tensor = {(enum dtype)(data[0] % DT_FLOAT16), 1, {count_words(text)}};
    struct error error;
    enum status status = json_elements_read((struct slice){(const char *)data + 1, size - 1},
                                            &tensor, fuzz_allocator(), &error);
    if (status != ST_OK) require_refusal(status, &error);
    for (int64_t i = 0; status == ST_OK && i < tensor.shape[0]; i++)
        require_value(&tensor, i, strtok_r(i ? NULL : text, SEPARATORS, &rest));
    tensor_free(&tensor);
    free(text);
    return 0;
}
