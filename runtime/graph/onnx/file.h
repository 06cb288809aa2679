/* An ONNX file's messages and tensors. All of it lasts as long as the arena that it was given. */
#ifndef SACCADE_RUNTIME_GRAPH_ONNX_FILE_H
#define SACCADE_RUNTIME_GRAPH_ONNX_FILE_H

#include "runtime/graph/program.h"

#include <onnx.pb-c.h>

#define ONNX_MAX_EXTERNAL_BYTES ((size_t)16 << 30)

struct onnx_file {
    struct arena *arena;
    const char *path; /* may be NULL */
    size_t spare_bytes;
    /* No string in it is NULL. */
    Onnx__ModelProto *model;

    ProtobufCAllocator allocator;
    size_t allowed_bytes; /* that the allocator may still give */
    size_t external_bytes;
};

struct onnx_file *onnx_unpack(struct arena *arena, const struct model_file *source);

/* For a TensorProto.DataType. `user` names what has it, for the refusal of any other. */
enum scalar_type onnx_type(struct arena *arena, int64_t number, const char *user);

/* Its data is dense, but may be unaligned. The first call reads it, if it is external. */
struct view onnx_tensor(struct onnx_file *file, Onnx__TensorProto *tensor);

/* Fills its raw_data from a file in the model's folder. */
void onnx_read_external(struct onnx_file *file, Onnx__TensorProto *tensor, size_t bytes);

/* Gives the tensor uninitialised raw_data, which the file owns. */
void *onnx_make_room(struct onnx_file *file, Onnx__TensorProto *tensor, size_t bytes);

uint64_t onnx_hash(struct onnx_file *file, int opset);

#endif
