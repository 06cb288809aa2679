#include "runtime/staging.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct slot {
    char *memory;
    struct device_event *copied;
    bool in_flight;
    void *deliver_to; /* where a download's piece goes once it has arrived */
    size_t deliver_bytes;
};

struct staging {
    struct device *device;
    struct device_event *computed;
    size_t slot_bytes;
    int count, next;
    struct slot slots[];
};

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static enum status settle(struct staging *staging, struct slot *slot, struct error *error) {
    void *deliver_to = slot->deliver_to;
    slot->deliver_to = NULL;
    if (!slot->in_flight) return ST_OK;
    TRY(staging->device->event_wait(staging->device, slot->copied, error));
    slot->in_flight = false;
    if (deliver_to) memcpy(deliver_to, slot->memory, slot->deliver_bytes);
    return ST_OK;
}

/* Visits every slot even after a failure, so that none keeps a pointer to the caller's memory. */
static enum status settle_all(struct staging *staging, enum status status, struct error *error) {
    struct error later;
    for (int i = 0; i < staging->count; i++) {
        enum status settled = settle(staging, &staging->slots[i], status == ST_OK ? error : &later);
        if (status == ST_OK) status = settled;
    }
    return status;
}

static enum status acquire(struct staging *staging, struct slot **slot, struct error *error) {
    *slot = &staging->slots[staging->next];
    staging->next = (staging->next + 1) % staging->count;
    return settle(staging, *slot, error);
}

static enum status start_copy(struct staging *staging, struct slot *slot, enum lane lane, void *to,
                              const void *from, size_t bytes, struct error *error) {
    struct device *device = staging->device;
    TRY(device->copy(device, lane, to, from, bytes, error));
    TRY(device->event_record(device, slot->copied, lane, error));
    slot->in_flight = true;
    return ST_OK;
}

enum status staging_upload(struct staging *staging, void *to, const void *const *rows, int count,
                           size_t row_bytes, struct error *error) {
    size_t total = count * row_bytes;
    struct slot *slot = NULL;
    for (size_t sent = 0; sent < total; sent += staging->slot_bytes) {
        TRY(acquire(staging, &slot, error));
        size_t piece = smaller(staging->slot_bytes, total - sent);
        for (size_t filled = 0; filled < piece;) {
            size_t within = (sent + filled) % row_bytes;
            size_t bytes = smaller(row_bytes - within, piece - filled);
            memcpy(slot->memory + filled, (const char *)rows[(sent + filled) / row_bytes] + within,
                   bytes);
            filled += bytes;
        }
        TRY(start_copy(staging, slot, LANE_IN, (char *)to + sent, slot->memory, piece, error));
    }
    return slot ? staging->device->lane_wait(staging->device, LANE_COMPUTE, slot->copied, error)
                : ST_OK;
}

static enum status start_download(struct staging *staging, char *to, const char *from, size_t bytes,
                                  struct error *error) {
    struct device *device = staging->device;
    TRY(device->event_record(device, staging->computed, LANE_COMPUTE, error));
    TRY(device->lane_wait(device, LANE_OUT, staging->computed, error));
    for (size_t done = 0; done < bytes; done += staging->slot_bytes) {
        struct slot *slot;
        TRY(acquire(staging, &slot, error));
        slot->deliver_bytes = smaller(staging->slot_bytes, bytes - done);
        TRY(start_copy(staging, slot, LANE_OUT, slot->memory, from + done, slot->deliver_bytes,
                       error));
        slot->deliver_to = to + done;
    }
    return ST_OK;
}

enum status staging_download(struct staging *staging, void *to, const void *from, size_t bytes,
                             struct error *error) {
    return settle_all(staging, start_download(staging, to, from, bytes, error), error);
}

static enum status take_resources(struct staging *staging, struct error *error) {
    struct device *device = staging->device;
    TRY(device->event_create(device, &staging->computed, error));
    for (int i = 0; i < staging->count; i++) {
        struct slot *slot = &staging->slots[i];
        TRY(device->event_create(device, &slot->copied, error));
        slot->memory = device->staging->allocate(device->staging, staging->slot_bytes);
        if (!slot->memory) return FAIL_MEMORY(error);
        memset(slot->memory, 0, staging->slot_bytes); /* Take the page faults now. */
    }
    return ST_OK;
}

enum status staging_create(struct device *device, int slots, size_t slot_bytes,
                           struct staging **staging, struct error *error) {
    struct staging *made = calloc(1, sizeof *made + slots * sizeof(struct slot));
    *staging = NULL;
    if (!made) return FAIL_MEMORY(error);
    made->device = device;
    made->count = slots;
    made->slot_bytes = slot_bytes;
    enum status status = take_resources(made, error);
    if (status == ST_OK)
        *staging = made;
    else
        staging_destroy(made);
    return status;
}

void staging_destroy(struct staging *staging) {
    if (!staging) return;
    struct device *device = staging->device;
    struct error ignored;
    settle_all(staging, ST_OK, &ignored);
    for (int i = 0; i < staging->count; i++) {
        if (staging->slots[i].copied) device->event_destroy(device, staging->slots[i].copied);
        device->staging->release(device->staging, staging->slots[i].memory);
    }
    if (staging->computed) device->event_destroy(device, staging->computed);
    free(staging);
}
