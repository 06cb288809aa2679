#include "proto/archive/onnx.h"

#include "proto/grpc/message.h"

enum { MODEL_METADATA = 14, ENTRY_KEY = 1, ENTRY_VALUE = 2 }; /* field numbers */

bool onnx_recognise(const void *bytes, size_t size) {
    return size && *(const char *)bytes == '\x08';
}

bool onnx_may_have_external_data(struct slice file) {
    static const char key[] = "\x08location";
    return onnx_recognise(file.data, file.size) &&
           memmem(file.data, file.size, key, sizeof key - 1);
}

static struct slice field_of(struct slice message, uint64_t number) {
    for (struct message_field field; message_take_field(&message, &field);)
        if (field.number == number && field.has_bytes) return field.bytes;
    return (struct slice){0};
}

struct slice onnx_metadata(struct slice file, const char *key) {
    for (struct message_field field; message_take_field(&file, &field);) {
        if (field.number != MODEL_METADATA) continue;
        struct slice own = field_of(field.bytes, ENTRY_KEY);
        if (own.data && own.size == strlen(key) && slice_starts_with(own, key, own.size))
            return field_of(field.bytes, ENTRY_VALUE);
    }
    return (struct slice){0};
}
