/* What the targets for streams share. */
#ifndef SACCADE_TESTS_FUZZ_STREAMS_H
#define SACCADE_TESTS_FUZZ_STREAMS_H

#include "tests/fuzz/fuzz.h"
#include "tests/unit/proto/archive/transcript.h"

/* The same files and the same outcome come of the body whole and in pieces. */
static inline void require_any_split_agrees(struct slice body, const char *boundary) {
    struct unpack_options options = {fuzz_allocator(), .max_file_bytes = 3000};
    snprintf(options.boundary, sizeof options.boundary, "%s", boundary);
    struct buffer whole = {0}, split = {0};
    struct error whole_outcome, split_outcome;
    size_t piece_bytes = 1 + body.size / 16 + body.size % 7;
    transcribe(body, &options, body.size + 1, 1, &whole, &whole_outcome);
    transcribe(body, &options, 1 + body.size % 61, piece_bytes, &split, &split_outcome);
    REQUIRE(whole.size == split.size && memcmp(whole.data, split.data, whole.size) == 0);
    if (whole_outcome.status != ST_OK) {
        require_refusal(split_outcome.status, &whole_outcome);
        REQUIRE(strcmp(whole_outcome.message, split_outcome.message) == 0);
    }
    buffer_free(&whole);
    buffer_free(&split);
}

#endif
