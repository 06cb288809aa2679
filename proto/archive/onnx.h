/* What an ONNX file tells without being unpacked. Any thread; no I/O. */
#ifndef SACCADE_PROTO_ARCHIVE_ONNX_H
#define SACCADE_PROTO_ARCHIVE_ONNX_H

#include "proto/core/slice.h"

/* ONNX has no signature, but its writers begin with its version, as protobuf's field 1. */
bool onnx_recognise(const void *bytes, size_t size);

/* By the key that names another file, which a weight's bytes could also spell. */
bool onnx_may_have_external_data(struct slice file);

/* A value of its metadata_props. Its data is NULL if there is none. */
struct slice onnx_metadata(struct slice file, const char *key);

#endif
