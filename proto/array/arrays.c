#include "proto/array/arrays.h"

#include "proto/archive/zip.h"
#include "proto/array/npy.h"
#include "proto/array/npz.h"
#include "proto/array/safetensors.h"
#include "proto/core/byte_order.h"
#include "proto/core/text.h"

#include <cJSON.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Since Python 3, a pickle begins by giving its protocol. So did torch.save before it wrote zips.
 */
static bool is_pickle(const uint8_t *data, size_t size) {
    return size > 2 && data[0] == 0x80 && data[1] >= 2 && data[1] <= 5;
}

bool arrays_recognise(const uint8_t *data, size_t size) {
    return npy_recognise(data, size) || safetensors_recognise(data, size) ||
           zip_recognise(data, size) || is_pickle(data, size);
}

/* The tensor is zeroed. */
static struct named_tensor *append(struct arrays *arrays) {
    struct named_tensor *items = realloc(arrays->items, (arrays->count + 1) * sizeof *items);
    if (!items) return NULL;
    arrays->items = items;
    return memset(&items[arrays->count++], 0, sizeof *items);
}

enum status arrays_add(struct arrays *arrays, const char *name, size_t name_bytes,
                       struct error *error) {
    if (arrays->count == ARRAYS_MAX)
        return FAIL(error, ST_BAD_ARRAY,
                    "the file holds more than %d arrays; send only the model's inputs", ARRAYS_MAX);
    if (name_bytes == 0 || name_bytes >= TENSOR_NAME_BYTES || memchr(name, 0, name_bytes))
        return FAIL(error, ST_BAD_ARRAY,
                    "an array's name must be text of 1 to %d bytes, and '%.*s' is not; name it "
                    "after the model's input",
                    TENSOR_NAME_BYTES - 1, name_bytes < 200 ? (int)name_bytes : 200, name);
    struct named_tensor *added = append(arrays);
    if (!added) return FAIL_MEMORY(error);
    memcpy(added->name, name, name_bytes);
    for (const struct named_tensor *other = arrays->items; other < added; other++)
        if (strcmp(other->name, added->name) == 0)
            return FAIL(error, ST_BAD_ARRAY, "the file holds two arrays named '%s'; keep one",
                        added->name);
    return ST_OK;
}

enum status arrays_check_bytes(const struct arrays_request *request, uint64_t bytes,
                               struct error *error) {
    if (bytes <= request->max_bytes) return ST_OK;
    char limit[24];
    return FAIL(error, ST_BODY_TOO_LARGE,
                "the arrays take %" PRIu64
                " bytes uncompressed, over the limit of %s; send smaller ones, or "
                "raise --max-body",
                bytes, text_from_bytes(request->max_bytes, limit));
}

static enum status read_any(const struct arrays_request *request, struct arrays *arrays,
                            struct error *error) {
    const uint8_t *data = request->data;
    /* First, because it begins with a length, which can be any other format's signature. */
    if (safetensors_recognise(data, request->size)) return safetensors_read(request, arrays, error);
    if (zip_recognise(data, request->size)) return npz_read(request, arrays, error);
    if (!npy_recognise(data, request->size))
        return FAIL(error, ST_UNSUPPORTED_FORMAT, "the file is %s; " ARRAYS_HOW_TO_WRITE,
                    is_pickle(data, request->size)
                        ? "a Python pickle or an old torch.save file, and reading one can run code"
                        : "not a file of arrays");
    TRY(arrays_check_bytes(request, request->size, error));
    struct named_tensor *lone = append(arrays);
    if (!lone) return FAIL_MEMORY(error);
    if (request->borrows && npy_is_plain(data, request->size, &lone->tensor)) return ST_OK;
    return npy_read(data, request->size, request->allocator, &lone->tensor, error);
}

enum status arrays_read(const struct arrays_request *request, struct arrays *arrays,
                        struct error *error) {
    *arrays = (struct arrays){0};
    TRY(read_any(request, arrays, error));
    if (arrays->count > 0) return ST_OK;
    return FAIL(error, ST_BAD_ARRAY, "the file holds no arrays; put the model's inputs in it");
}

cJSON *arrays_read_summary(const uint8_t *data, size_t size) {
    enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 64 << 10 };
    if (!safetensors_recognise(data, size)) {
        struct slice comment = zip_comment(data, size);
        return cJSON_ParseWithLength(comment.data, comment.size);
    }
    uint64_t bytes = little_endian(data, LENGTH_BYTES);
    if (bytes > MAX_HEADER_BYTES || bytes > size - LENGTH_BYTES) return NULL;
    cJSON *header = cJSON_ParseWithLength((const char *)data + LENGTH_BYTES, bytes);
    const cJSON *metadata = cJSON_GetObjectItem(header, SAFETENSORS_METADATA_KEY);
    cJSON *summary =
        cJSON_Parse(cJSON_GetStringValue(cJSON_GetObjectItem(metadata, SAFETENSORS_SUMMARY_KEY)));
    cJSON_Delete(header);
    return summary;
}

void arrays_free(struct arrays *arrays) {
    for (int i = 0; i < arrays->count; i++) tensor_free(&arrays->items[i].tensor);
    free(arrays->items);
    *arrays = (struct arrays){0};
}
