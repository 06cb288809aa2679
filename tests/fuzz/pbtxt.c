/* A text that is accepted reads the same once it has been written out again in one spelling. */
#include "proto/oip/pbtxt.h"

#include "proto/core/buffer.h"
#include "tests/fuzz/fuzz.h"

static void write_fields(const struct pbtxt *message, struct buffer *out) {
    for (const struct pbtxt *field = message->fields; field; field = field->next) {
        REQUIRE(*field->key && field->line >= message->line);
        REQUIRE(field->kind == PBTXT_MESSAGE || !field->fields);
        buffer_printf(out, "%s:", field->key);
        if (field->kind == PBTXT_WORD) buffer_append_text(out, field->text);
        if (field->kind == PBTXT_EMPTY_LIST) buffer_append_text(out, "[]");
        if (field->kind == PBTXT_STRING) {
            buffer_append_text(out, "'");
            for (const char *at = field->text; *at; at++)
                buffer_printf(out, "\\%03o", (uint8_t)*at);
            buffer_append_text(out, "'");
        }
        if (field->kind == PBTXT_MESSAGE) {
            buffer_append_text(out, "{");
            write_fields(field, out);
            buffer_append_text(out, "}");
        }
        buffer_append_text(out, ";");
    }
}

static bool respell(const char *text, size_t size, struct buffer *out) {
    struct pbtxt *root;
    struct error error;
    enum status status = pbtxt_read(text, size, ST_BAD_REQUEST, &root, &error);
    if (status == ST_OK)
        write_fields(root, out);
    else
        require_refusal(status, &error);
    pbtxt_free(root);
    return status == ST_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct buffer once = {0};
    struct buffer twice = {0};
    if (respell((const char *)data, size, &once) && once.size <= PBTXT_MAX_BYTES) {
        REQUIRE(respell(buffer_text(&once), once.size, &twice));
        REQUIRE(strcmp(buffer_text(&once), buffer_text(&twice)) == 0);
    }
    buffer_free(&once);
    buffer_free(&twice);
    return 0;
}
