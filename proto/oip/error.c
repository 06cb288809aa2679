#include "proto/oip/error.h"

#include "proto/json/write.h"

void oip_write_error(struct buffer *out, const struct error *error) {
    struct error told = *error;
    if (told.status == ST_UNKNOWN_MODEL) error_prefix(&told, "Request for unknown model: ");
    json_write_error(out, &told);
}
