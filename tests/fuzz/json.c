/* A document that is accepted means the same to cJSON's own parser. */
#include "proto/json/python_literal.h"
#include "proto/json/read.h"
#include "tests/fuzz/fuzz.h"

static void require_agreement(const char *text, size_t size, const cJSON *ours) {
    struct buffer utf8 = {0};
    struct error error;
    REQUIRE(json_normalise(text, size, &utf8, ST_BAD_REQUEST, &error) == ST_OK);
    cJSON *theirs = cJSON_Parse(buffer_text(&utf8));
    if (theirs) { /* It refuses numbers of over 63 characters. */
        char *printed[] = {cJSON_PrintUnformatted(ours), cJSON_PrintUnformatted(theirs)};
        REQUIRE(strcmp(printed[0], printed[1]) == 0);
        cJSON_free(printed[0]);
        cJSON_free(printed[1]);
    } else {
        REQUIRE(utf8.size > 63);
    }
    cJSON_Delete(theirs);
    buffer_free(&utf8);
}

/* Models' metadata comes this way. No character grows more than \U with no digits does. */
static void require_bounded_respelling(struct slice literal) {
    struct buffer json = {0};
    python_literal_to_json(literal, &json);
    REQUIRE(json.size <= 16 * literal.size);
    buffer_free(&json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    require_bounded_respelling((struct slice){(const char *)data, size});
    struct error error;
    cJSON *root = json_read_object((const char *)data, size, ST_BAD_REQUEST, &error);
    if (root)
        require_agreement((const char *)data, size, root);
    else
        require_refusal(error.status, &error);
    cJSON_Delete(root);
    return 0;
}
