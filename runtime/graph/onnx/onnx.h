/* Reads ONNX files. reader.h has the parts. */
#ifndef SACCADE_RUNTIME_GRAPH_ONNX_ONNX_H
#define SACCADE_RUNTIME_GRAPH_ONNX_ONNX_H

#include "proto/archive/onnx.h"
#include "runtime/graph/program.h"

enum { ONNX_FIRST_OPSET = 13, ONNX_LAST_OPSET = 29 };

program_reader onnx_read;

#endif
