/* Lends the whole thread budget to the model that is being loaded, for one run at a time. Its
 * timings are then its own, and requests go on between them with at least half of the time.
 * For the loading worker's thread. */
#ifndef SACCADE_MODEL_SCHEDULE_CPU_RESERVATION_H
#define SACCADE_MODEL_SCHEDULE_CPU_RESERVATION_H

#include "model/schedule/queue.h"

/* Sleeps until no batch runs on the CPU, and none of its items is decoded or encoded. Unless the
 * CPU reservation is firm, requests go on after two seconds whether or not it has ended, so that a
 * new file which hangs stops no other model. */
void cpu_reservation_begin(struct queue *queue, bool firm);
void cpu_reservation_end(struct queue *queue);

/* For any thread that holds the queue's lock: tells the decode queue whether to hold the CPU's
 * jobs. Returns when a reservation that is running ends, or 0. */
uint64_t cpu_reservation_notice(struct queue *queue);

#endif
