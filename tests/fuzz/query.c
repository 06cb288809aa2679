/* A query that is accepted reads the same once every byte of it is escaped. */
#include "proto/http/query.h"
#include "proto/core/buffer.h"
#include "tests/fuzz/fuzz.h"

static void escape(struct buffer *out, const char *text, const char *after) {
    static const char digits[] = "0123456789ABCDEF";
    for (const uint8_t *at = (const uint8_t *)text; *at; at++)
        buffer_append(out, (char[]){'%', digits[*at >> 4], digits[*at & 15]}, 3);
    buffer_append_text(out, after);
}

static void require_round_trip(const struct query *query) {
    struct buffer escaped = {0};
    for (int i = 0; i < query->count; i++) {
        escape(&escaped, query->parameters[i].name, "=");
        escape(&escaped, query->parameters[i].value, "&");
    }
    buffer_text(&escaped);
    struct query again;
    struct error error;
    REQUIRE(query_parse(escaped.data, &again, &error) == ST_OK && again.count == query->count);
    for (int i = 0; i < query->count; i++) {
        const char *value = query_get(&again, query->parameters[i].name);
        REQUIRE(value && strcmp(value, query->parameters[i].value) == 0);
    }
    buffer_free(&escaped);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = fuzz_text(data, size);
    struct query query;
    struct error error;
    enum status status = query_parse(text, &query, &error);
    if (status == ST_OK)
        require_round_trip(&query);
    else
        require_refusal(status, &error);
    free(text);
    return 0;
}
