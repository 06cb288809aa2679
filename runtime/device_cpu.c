/* The CPU does all work as it is queued, so each event has happened by the time it is recorded. */
#include "runtime/device.h"

#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static enum status enter(struct device *device, struct error *error) {
    return ST_OK;
}

static enum status copy(struct device *device, enum lane lane, void *to, const void *from,
                        size_t bytes, struct error *error) {
    memcpy(to, from, bytes);
    return ST_OK;
}

static enum status event_create(struct device *device, enum event_use use,
                                struct device_event **event, struct error *error) {
    *event = NULL;
    return ST_OK;
}

static void event_destroy(struct device *device, struct device_event *event) {
}

static enum status event_record(struct device *device, struct device_event *event, enum lane lane,
                                struct error *error) {
    return ST_OK;
}

static enum status lane_wait(struct device *device, enum lane lane, struct device_event *event,
                             struct error *error) {
    return ST_OK;
}

static enum status event_wait(struct device *device, struct device_event *event,
                              struct error *error) {
    return ST_OK;
}

static void close_device(struct device *device) {
}

struct device device_cpu(struct allocator *allocator) {
    return (struct device){.name = "cpu",
                           .memory = allocator,
                           .staging = allocator,
                           .enter = enter,
                           .copy = copy,
                           .event_create = event_create,
                           .event_destroy = event_destroy,
                           .event_record = event_record,
                           .lane_wait = lane_wait,
                           .event_wait = event_wait,
                           .close = close_device};
}
