#include "proto/http/data_url.h"

#include "proto/core/base64.h"
#include "proto/http/query.h"

#include <strings.h>

static const char scheme[] = "data:";
static const char base64_mark[] = ";base64";

bool data_url_recognise(struct slice text) {
    text = slice_without_lead(text);
    return text.size >= strlen(scheme) && strncasecmp(text.data, scheme, strlen(scheme)) == 0;
}

bool text_file_recognise(struct slice text) {
    return data_url_recognise(text) || base64_recognise(slice_without_lead(text));
}

bool text_file_decode(char *text, size_t *bytes) {
    struct slice rest = slice_without_lead((struct slice){text, *bytes});
    if (!data_url_recognise(rest)) return base64_decode(rest, text, bytes);
    const char *comma = memchr(rest.data, ',', rest.size);
    if (!comma) return false;
    size_t mark_bytes = strlen(base64_mark);
    bool is_base64 = slice_take(&rest, (size_t)(comma + 1 - rest.data)).size > mark_bytes &&
                     strncasecmp(comma - mark_bytes, base64_mark, mark_bytes) == 0;
    memmove(text, rest.data, *bytes = rest.size);
    return percent_decode_bytes(text, bytes) &&
           (!is_base64 || base64_decode((struct slice){text, *bytes}, text, bytes));
}
