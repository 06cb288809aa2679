/* Unpacks the file with protobuf-c, which bounds neither its recursion nor its memory. */
#include "runtime/graph/onnx/file.h"

#include "proto/grpc/message.h"

#include <stdlib.h>
#include <string.h>

/* A branch within a branch is three messages deeper. */
enum { MAX_NESTING = 3 * GRAPH_MAX_DEPTH + 8 };

__attribute__((noreturn)) static void refuse_damage(const struct arena *arena) {
    arena_refuse(arena, "it begins as an ONNX file does, but is damaged or cut off");
}

static void check_message(const struct arena *arena, const ProtobufCMessageDescriptor *message,
                          struct slice bytes, int depth) {
    if (depth > MAX_NESTING)
        arena_refuse(arena, "its messages are nested more than %d deep", MAX_NESTING);
    uint64_t seen = 0;
    while (bytes.size) {
        struct message_field found;
        if (!message_take_field(&bytes, &found) || found.number > INT32_MAX >> 3)
            refuse_damage(arena);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(message, found.number);
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        /* Protobuf would merge the two, at a cost that grows with the square of their number. */
        uint64_t bit = (uint64_t)1 << (field - message->fields) % 64;
        if (seen & bit && field->label != PROTOBUF_C_LABEL_REPEATED) refuse_damage(arena);
        seen |= bit;
        check_message(arena, field->descriptor, found.bytes, depth + 1);
    }
}

static void fill_absent_strings(ProtobufCMessage *message) {
    const ProtobufCMessageDescriptor *descriptor = message->descriptor;
    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
        void *member = (char *)message + field->offset;
        const void *quantifier = (char *)message + field->quantifier_offset;
        bool is_repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) continue;
        if (field->type == PROTOBUF_C_TYPE_STRING && !is_repeated && !*(char **)member)
            *(const char **)member = protobuf_c_empty_string;
        if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        ProtobufCMessage **inner = is_repeated ? *(ProtobufCMessage ***)member : member;
        for (size_t k = 0; k < (is_repeated ? *(const size_t *)quantifier : 1); k++)
            if (inner[k]) fill_absent_strings(inner[k]);
    }
}

static void *allocate(void *context, size_t bytes) {
    struct onnx_file *file = context;
    const size_t overhead = 32;
    if (file->allowed_bytes < overhead || bytes > file->allowed_bytes - overhead) {
        file->allowed_bytes = 0;
        return NULL;
    }
    file->allowed_bytes -= bytes + overhead;
    return malloc(bytes ? bytes : 1);
}

static void release(void *context, void *memory) {
    (void)context;
    if (memory != protobuf_c_empty_string) free(memory);
}

static void free_model(void *object) {
    struct onnx_file *file = object;
    onnx__model_proto__free_unpacked(file->model, &file->allocator);
}

struct onnx_file *onnx_unpack(struct arena *arena, const struct model_file *source) {
    if (source->size > INT32_MAX)
        arena_refuse(arena, "an ONNX file cannot be over 2 GB; export it with external data");
    check_message(arena, &onnx__model_proto__descriptor,
                  (struct slice){source->bytes, source->size}, 0);
    struct onnx_file *file = ARENA_NEW(arena, struct onnx_file, 1);
    size_t limit = source->size + GRAPH_MAX_BYTES;
    *file = (struct onnx_file){
        arena, source->path, source->spare_bytes, NULL, {allocate, release, file}, limit};
    file->model = onnx__model_proto__unpack(&file->allocator, source->size, source->bytes);
    if (!file->allowed_bytes && !file->model)
        arena_refuse(arena, "reading it would take more than %zu MB", limit >> 20);
    if (!file->model) refuse_damage(arena);
    arena_defer(arena, free_model, file);
    if (!file->model->graph) refuse_damage(arena);
    fill_absent_strings(&file->model->base);
    return file;
}

void *onnx_make_room(struct onnx_file *file, Onnx__TensorProto *tensor, size_t bytes) {
    free(tensor->raw_data.data);
    tensor->raw_data = (ProtobufCBinaryData){bytes, malloc(bytes ? bytes : 1)};
    tensor->has_raw_data = true;
    if (tensor->raw_data.data) return tensor->raw_data.data;
    arena_fail_for_memory(file->arena);
}
