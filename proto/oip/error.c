#include "proto/oip/error.h"

#include "proto/json/write.h"

void oip_word_error(struct error *error) {
    if (error->status == ST_UNKNOWN_MODEL) error_prefix(error, "Request for unknown model: ");
}

void oip_write_error(struct buffer *out, const struct error *error) {
    struct error told = *error;
    oip_word_error(&told);
    json_write_error(out, &told);
}
