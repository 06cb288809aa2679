/* Reads ONNX files. reader.h has the parts. */
#ifndef SACCADE_RUNTIME_GRAPH_ONNX_ONNX_H
#define SACCADE_RUNTIME_GRAPH_ONNX_ONNX_H

#include "runtime/graph/program.h"

enum { ONNX_FIRST_OPSET = 13, ONNX_LAST_OPSET = 29 };

/* ONNX has no signature, but its writers begin with its version, as protobuf's field 1. */
static inline bool onnx_begins(const void *bytes, size_t size) {
    return size && *(const char *)bytes == '\x08';
}

/* By the key that names another file, as protobuf writes it. */
static inline bool onnx_may_have_external_data(const void *bytes, size_t size) {
    static const char key[] = "\x0a\x08location";
    return onnx_begins(bytes, size) && memmem(bytes, size, key, sizeof key - 1);
}

program_reader onnx_read;

#endif
