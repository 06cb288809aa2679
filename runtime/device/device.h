/* A place where models run. A GPU is a table of functions, all that the worker and the staging ring
 * know of it. The CPU has only a name and memory. One thread at a time, except that a second may
 * call enter and event_wait. Any ST_DEVICE_LOST is final: only a new process can use that GPU. */
#ifndef SACCADE_RUNTIME_DEVICE_DEVICE_H
#define SACCADE_RUNTIME_DEVICE_DEVICE_H

#include "proto/core/allocator.h"
#include "proto/core/status.h"

#include <stdbool.h>

/* Work in one stream runs in order. Streams may overlap, unless an event orders them. */
enum device_stream { STREAM_IN, STREAM_COMPUTE, STREAM_OUT, STREAM_COUNT };

/* An event that a thread can sleep on costs more than one that only orders streams. */
enum event_use { EVENT_FOR_STREAM, EVENT_FOR_THREAD };

struct device_event;
struct gpu_kernels;

struct device {
    char name[16];         /* as --device spells it */
    char description[128]; /* a GPU's make and memory */
    bool is_gpu;           /* if so, the host cannot read its memory */
    int ordinal;
    size_t memory_bytes;               /* a GPU's */
    void *streams[STREAM_COUNT];       /* CUDA's, for libtorch to work in */
    const struct gpu_kernels *kernels; /* NULL if there are none for this GPU */
    struct error why_no_kernels;

    struct allocator *memory;  /* for inputs; on a GPU, the engine's attach_thread supplies it */
    struct allocator *staging; /* host memory that copy can use without blocking; for load time */

    /* First, on any other thread than the one that opened the device. */
    enum status (*enter)(struct device *device, struct error *error);

    /* Queues a copy from staging (STREAM_IN) or to it (STREAM_OUT). Both ends stay in use until an
     * event that is recorded behind it has happened. */
    enum status (*copy)(struct device *device, enum device_stream stream, void *to,
                        const void *from, size_t bytes, struct error *error);

    enum status (*event_create)(struct device *device, enum event_use use,
                                struct device_event **event, struct error *error);
    /* event may be NULL. */
    void (*event_destroy)(struct device *device, struct device_event *event);
    /* The event happens once everything now queued in the stream is done. */
    enum status (*event_record)(struct device *device, struct device_event *event,
                                enum device_stream stream, struct error *error);
    /* Holds the stream's later work until the event; does not block. */
    enum status (*stream_wait)(struct device *device, enum device_stream stream,
                               struct device_event *event, struct error *error);
    /* Sleeps until the event. Fails if any work before it failed. */
    enum status (*event_wait)(struct device *device, struct device_event *event,
                              struct error *error);

    /* Once its streams are empty. */
    void (*close)(struct device *device);
};

struct device device_cpu(struct allocator *allocator);

#endif
