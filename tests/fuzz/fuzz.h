/* What every fuzz target shares. A target is NAME.c here, with its first inputs in seeds/NAME/ and,
 * if its format has words that are hard to guess, a libFuzzer dictionary in NAME.dict. */
#ifndef SACCADE_TESTS_FUZZ_FUZZ_H
#define SACCADE_TESTS_FUZZ_FUZZ_H

#include "proto/core/allocator.h"
#include "proto/core/status.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A property that must hold for every input. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (condition) break;                                                                      \
        fprintf(stderr, "%s:%d: this does not hold: %s\n", __FILE__, __LINE__, #condition);        \
        abort();                                                                                   \
    } while (0)

/* A target sets its parser's limits well below this, so a larger block means one was not obeyed. */
enum { FUZZ_MAX_BLOCK_BYTES = 64 << 20 };

static inline void *fuzz_allocate(struct allocator *allocator, size_t bytes) {
    (void)allocator;
    void *memory = NULL;
    REQUIRE(bytes <= FUZZ_MAX_BLOCK_BYTES);
    REQUIRE(posix_memalign(&memory, ALLOCATOR_ALIGNMENT, bytes) == 0);
    return memory;
}

static inline void fuzz_release(struct allocator *allocator, void *memory) {
    (void)allocator;
    free(memory);
}

static inline struct allocator *fuzz_allocator(void) {
    static struct allocator allocator = {fuzz_allocate, fuzz_release};
    return &allocator;
}

/* A copy with a NUL after it, for free. */
static inline char *fuzz_text(const uint8_t *data, size_t size) {
    char *text = calloc(size + 1, 1);
    REQUIRE(text);
    return memcpy(text, data, size);
}

/* Bad input is the sender's fault, and the sender is told why. */
static inline void require_refusal(enum status status, const struct error *error) {
    REQUIRE(status_http(status) / 100 == 4 && error->status == status && *error->message);
}

#endif
