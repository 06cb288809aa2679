/* A thread that sleeps on a GPU's events, so that its worker stays free to launch the next batch.
 * A CUDA callback could not do this: after a fault it is never called. */
#ifndef SACCADE_RUNTIME_DEVICE_EVENT_WAITER_H
#define SACCADE_RUNTIME_DEVICE_EVENT_WAITER_H

#include "runtime/device/device.h"

/* Batches on one GPU at a time: one copying in, one computing and one copying out. */
enum { MAX_IN_FLIGHT = 3 };

struct event_waiter;

/* All of these are for the device's worker thread. `arrived` is called on the waiter's. */
enum status event_waiter_start(struct device *device, void (*arrived)(void *context), void *context,
                               struct event_waiter **waiter, struct error *error);

/* `arrived` is called once, when what is now in the out stream has finished or failed. At most
 * MAX_IN_FLIGHT such calls may be outstanding. */
void event_waiter_add(struct event_waiter *waiter);

/* Once no call is outstanding. waiter may be NULL. */
void event_waiter_stop(struct event_waiter *waiter);

#endif
