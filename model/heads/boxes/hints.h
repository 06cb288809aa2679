/* What a model's archive tells of its outputs. None of it is needed, so what cannot be read is
 * taken to be absent. One thread at a time. */
#ifndef SACCADE_MODEL_HEADS_HINTS_H
#define SACCADE_MODEL_HEADS_HINTS_H

#include "proto/core/slice.h"

enum yolo_task { YOLO_OTHER, YOLO_SEGMENT, YOLO_ORIENTED };

/* From Ultralytics' extra file config.txt, or its metadata in an ONNX file. Zeroed is none. */
struct yolo_hints {
    enum yolo_task task;
    int classes;
    int keypoint_values; /* for each box of a pose model */
    bool is_end_to_end;
    bool is_rt_detr; /* whose boxes are centres and sizes even then */
};

struct yolo_hints hints_read_yolo(struct slice archive);

#endif
