/* A thread that sleeps on a GPU's events, so that its worker stays free to launch the next batch.
 * A CUDA callback could not do this: after a fault it is never called. */
#ifndef SACCADE_RUNTIME_DEVICE_WATCH_H
#define SACCADE_RUNTIME_DEVICE_WATCH_H

#include "runtime/device/device.h"

/* Batches on one GPU at a time: one copying in, one computing and one copying out. */
enum { MAX_FLIGHTS = 3 };

struct watch;

/* All of these are for the device's worker thread. `arrived` is called on the watch's. */
enum status watch_start(struct device *device, void (*arrived)(void *context), void *context,
                        struct watch **watch, struct error *error);

/* `arrived` is called once, when what is now in the out lane has finished or failed. At most
 * MAX_FLIGHTS such calls may be outstanding. */
void watch_add(struct watch *watch);

/* Once no call is outstanding. watch may be NULL. */
void watch_stop(struct watch *watch);

#endif
