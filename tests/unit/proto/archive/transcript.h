/* Runs a body through the unpacker, and describes what came out as text. */
#ifndef SACCADE_TESTS_UNIT_PROTO_ARCHIVE_TRANSCRIPT_H
#define SACCADE_TESTS_UNIT_PROTO_ARCHIVE_TRANSCRIPT_H

#include "proto/archive/unpack.h"

#include <stdlib.h>

/* Adds "NAME=BYTES;" or "NAME!CODE;" for each file, then the outcome's code, or "plain" for a body
 * that needs no unpacker. The first piece has `first_bytes`, and the others `piece_bytes`. Each is
 * a block of its own, so that a sanitizer sees a read past it. */
static inline void transcribe(struct slice body, const struct unpack_options *options,
                              size_t first_bytes, size_t piece_bytes, struct buffer *out,
                              struct error *outcome) {
    enum body_kind kind = BODY_UNKNOWN_YET;
    for (size_t seen = first_bytes; kind == BODY_UNKNOWN_YET; seen += piece_bytes) {
        struct slice rest = body;
        kind = unpack_recognise(slice_take(&rest, seen), seen > body.size, options->boundary);
    }
    outcome->status = ST_OK;
    if (kind == BODY_FILE) {
        buffer_append_text(out, "plain");
        return;
    }
    struct unpacker *unpacker = unpacker_create(options, kind);
    struct slice input = {0};
    char *block = NULL;
    for (enum unpack_step step = UNPACK_NEEDS_INPUT; step != UNPACK_ENDED;) {
        struct unpacked_file file;
        if (step == UNPACK_NEEDS_INPUT) {
            input = slice_take(&body, block ? piece_bytes : first_bytes);
            free(block);
            block = malloc(input.size ? input.size : 1);
            input.data = memcpy(block, input.data, input.size);
        }
        step = unpacker_step(unpacker, &input, !body.size, &file, outcome);
        if (step != UNPACK_FILE) continue;
        buffer_append_text(out, file.name);
        if (file.error.status == ST_OK)
            buffer_append_text(out, "=");
        else
            buffer_printf(out, "!%s", status_code(file.error.status));
        buffer_append(out, file.bytes.data, file.bytes.size);
        buffer_append_text(out, ";");
        unpacked_file_free(&file);
    }
    buffer_append_text(out, status_code(outcome->status));
    free(block);
    unpacker_destroy(unpacker);
}

#endif
