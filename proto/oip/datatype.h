/* The element types of the Open Inference Protocol. Any thread. */
#ifndef SACCADE_PROTO_OIP_DATATYPE_H
#define SACCADE_PROTO_OIP_DATATYPE_H

#include "proto/core/tensor.h"

/* The values below these are those of enum dtype. */
enum datatype { DATATYPE_FP16 = DT_FLOAT16, DATATYPE_BF16, DATATYPE_BYTES, DATATYPE_COUNT };

/* Such as "FP32". */
const char *datatype_name(enum datatype datatype);
/* False if there is none of that name. */
bool datatype_find(const char *name, enum datatype *datatype);

/* The type that holds it in memory: float32 for the halves, and uint8 for BYTES. */
enum dtype datatype_storage(enum datatype datatype);
/* Of one element in the binary form. Not for BYTES. */
size_t datatype_size(enum datatype datatype);

#endif
