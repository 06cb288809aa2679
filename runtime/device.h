/* A place where models run, as a table of functions. The worker and the staging ring know only this
 * table, and treat every device as asynchronous. One worker thread at a time. */
#ifndef SACCADE_RUNTIME_DEVICE_H
#define SACCADE_RUNTIME_DEVICE_H

#include "proto/allocator.h"
#include "proto/status.h"

/* Work in one lane runs in order. Lanes may overlap, unless an event orders them. */
enum lane { LANE_IN, LANE_COMPUTE, LANE_OUT };

struct device_event;

struct device {
    const char *name;
    struct allocator *memory;  /* what models read and write */
    struct allocator *staging; /* host memory that copy can use without blocking; for load time */

    /* Queues a copy between staging and device memory. Both stay in use until an event that is
     * recorded behind it has happened. */
    enum status (*copy)(struct device *device, enum lane lane, void *to, const void *from,
                        size_t bytes, struct error *error);

    enum status (*event_create)(struct device *device, struct device_event **event,
                                struct error *error);
    void (*event_destroy)(struct device *device, struct device_event *event);
    /* The event happens once everything now queued in the lane is done. */
    enum status (*event_record)(struct device *device, struct device_event *event, enum lane lane,
                                struct error *error);
    /* Holds the lane's later work until the event; does not block. */
    enum status (*lane_wait)(struct device *device, enum lane lane, struct device_event *event,
                             struct error *error);
    /* Blocks the calling thread until the event. */
    enum status (*event_wait)(struct device *device, struct device_event *event,
                              struct error *error);
};

/* Needs no clean-up. */
struct device device_cpu(struct allocator *allocator);

#endif
