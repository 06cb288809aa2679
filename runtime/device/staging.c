#include "runtime/device/staging.h"

#include <stdlib.h>
#include <string.h>

/* A stretch of a batch's bytes. */
struct piece {
    struct rows rows;
    size_t offset, bytes;
};

struct slot {
    char *memory;
    struct device_event *copied;
    struct piece awaited; /* where a download goes once it has arrived */
};

/* Slots are used and freed in order. Those from `freed` up to `used` are in flight. */
struct ring {
    enum device_stream stream;
    struct slot *slots;
    uint64_t used, freed;
};

struct staging {
    struct device *device;
    struct pinned *pinned;
    struct device_event *uploaded, *computed;
    struct ring in, out;
    struct error failure; /* the first; after it, nothing is copied or delivered */
    char *memory;
    size_t slot_bytes;
    int ring_slots;
    struct slot slots[];
};

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Fills the slot from the rows on the way in, and the rows from the slot on the way out. */
static void exchange(enum device_stream stream, char *slot, struct piece piece) {
    size_t item_bytes = piece.rows.item_bytes;
    for (size_t done = 0; done < piece.bytes;) {
        size_t at = piece.offset + done;
        char *row = (char *)piece.rows.items[at / item_bytes] + at % item_bytes;
        size_t bytes = smaller(item_bytes - at % item_bytes, piece.bytes - done);
        if (stream == STREAM_IN)
            memcpy(slot + done, row, bytes);
        else
            memcpy(row, slot + done, bytes);
        done += bytes;
    }
}

static enum status free_until(struct staging *staging, struct ring *ring, uint64_t end) {
    for (; ring->freed < end; ring->freed++) {
        struct slot *slot = &ring->slots[ring->freed % staging->ring_slots];
        TRY(staging->device->event_wait(staging->device, slot->copied, &staging->failure));
        exchange(STREAM_OUT, slot->memory, slot->awaited);
    }
    return ST_OK;
}

/* An empty piece copies nothing, but its event still shows how far the stream has come. */
static enum status send_piece(struct staging *staging, struct ring *ring, struct piece piece,
                              char *on_device) {
    struct device *device = staging->device;
    struct error *error = &staging->failure;
    if (ring->used - ring->freed == (uint64_t)staging->ring_slots)
        TRY(free_until(staging, ring, ring->freed + 1));
    struct slot *slot = &ring->slots[ring->used % staging->ring_slots];
    if (ring->stream == STREAM_IN) {
        exchange(STREAM_IN, slot->memory, piece);
        TRY(device->copy(device, STREAM_IN, on_device, slot->memory, piece.bytes, error));
    } else {
        slot->awaited = piece;
        if (piece.bytes)
            TRY(device->copy(device, STREAM_OUT, slot->memory, on_device, piece.bytes, error));
    }
    TRY(device->event_record(device, slot->copied, ring->stream, error));
    ring->used++;
    return ST_OK;
}

static enum status send_through_ring(struct staging *staging, struct ring *ring, struct rows rows,
                                     char *on_device) {
    size_t total = rows.count * rows.item_bytes;
    for (size_t sent = 0; sent < total; sent += staging->slot_bytes) {
        struct piece piece = {rows, sent, smaller(staging->slot_bytes, total - sent)};
        TRY(send_piece(staging, ring, piece, on_device + sent));
    }
    return ST_OK;
}

static bool takes_the_ring(const struct staging *staging, struct rows rows, int item) {
    return rows.items[item] && !(rows.item_bytes >= PINNED_MIN_BYTES &&
                                 pinned_holds(staging->pinned, rows.items[item]));
}

static enum status send_rows(struct staging *staging, struct ring *ring, struct rows rows,
                             char *on_device) {
    struct device *device = staging->device;
    bool is_inward = ring->stream == STREAM_IN;
    for (int item = 0, end; item < rows.count; item = end) {
        char *place = on_device + item * rows.item_bytes;
        char *row = rows.items[item];
        for (end = item; end < rows.count && takes_the_ring(staging, rows, end);) end++;
        if (end > item) {
            TRY(send_through_ring(staging, ring,
                                  (struct rows){rows.items + item, end - item, rows.item_bytes},
                                  place));
            continue;
        }
        if (row)
            TRY(device->copy(device, ring->stream, is_inward ? place : row, is_inward ? row : place,
                             rows.item_bytes, &staging->failure));
        end++;
    }
    return ST_OK;
}

/* Holds a stream until the one before it has done what is now queued there. */
static enum status hold_stream(struct staging *staging, enum device_stream stream) {
    struct device *device = staging->device;
    struct device_event *event = stream == STREAM_COMPUTE ? staging->uploaded : staging->computed;
    TRY(device->event_record(device, event, stream - 1, &staging->failure));
    return device->stream_wait(device, stream, event, &staging->failure);
}

static bool is_sound(const struct staging *staging) {
    return staging->failure.status == ST_OK;
}

static enum status report(const struct staging *staging, struct error *error) {
    if (!is_sound(staging)) *error = staging->failure;
    return staging->failure.status;
}

enum status staging_upload(struct staging *staging, void *to, struct rows from,
                           struct error *error) {
    if (!staging) {
        exchange(STREAM_IN, to, (struct piece){from, 0, from.count * from.item_bytes});
        return ST_OK;
    }
    if (is_sound(staging)) send_rows(staging, &staging->in, from, to);
    if (is_sound(staging)) hold_stream(staging, STREAM_COMPUTE);
    return report(staging, error);
}

enum status staging_download(struct staging *staging, struct rows to, const void *from,
                             struct error *error) {
    if (is_sound(staging)) hold_stream(staging, STREAM_OUT);
    if (is_sound(staging)) send_rows(staging, &staging->out, to, (char *)from);
    return report(staging, error);
}

enum status staging_mark(struct staging *staging, uint64_t *mark, struct error *error) {
    if (!staging) return ST_OK;
    if (is_sound(staging)) hold_stream(staging, STREAM_OUT);
    if (is_sound(staging)) send_piece(staging, &staging->out, (struct piece){0}, NULL);
    *mark = staging->out.used;
    return report(staging, error);
}

enum status staging_deliver(struct staging *staging, uint64_t mark, struct error *error) {
    if (!staging) return ST_OK;
    if (is_sound(staging)) free_until(staging, &staging->out, mark);
    return report(staging, error);
}

enum status staging_drain(struct staging *staging, struct error *error) {
    uint64_t mark = 0;
    if (staging && is_sound(staging)) hold_stream(staging, STREAM_COMPUTE);
    TRY(staging_mark(staging, &mark, error));
    return staging_deliver(staging, mark, error);
}

static enum status take_resources(struct staging *staging, struct error *error) {
    struct device *device = staging->device;
    size_t bytes = staging->slot_bytes * staging->ring_slots * 2;
    staging->memory = device->staging->allocate(device->staging, bytes);
    if (!staging->memory) return FAIL_MEMORY(error);
    memset(staging->memory, 0, bytes); /* Take the page faults now. */
    TRY(device->event_create(device, EVENT_FOR_STREAM, &staging->uploaded, error));
    TRY(device->event_create(device, EVENT_FOR_STREAM, &staging->computed, error));
    for (int i = 0; i < 2 * staging->ring_slots; i++) {
        staging->slots[i].memory = staging->memory + i * staging->slot_bytes;
        TRY(device->event_create(device, EVENT_FOR_THREAD, &staging->slots[i].copied, error));
    }
    return ST_OK;
}

enum status staging_create(struct device *device, struct pinned *pinned, int slots,
                           size_t slot_bytes, struct staging **staging, struct error *error) {
    struct staging *made = calloc(1, sizeof *made + sizeof(struct slot) * slots * 2);
    *staging = NULL;
    if (!made) return FAIL_MEMORY(error);
    made->device = device;
    made->pinned = pinned;
    made->ring_slots = slots;
    made->slot_bytes = slot_bytes;
    made->in = (struct ring){STREAM_IN, made->slots};
    made->out = (struct ring){STREAM_OUT, made->slots + slots};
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
    for (int i = 0; i < 2 * staging->ring_slots; i++) staging->slots[i].awaited.bytes = 0;
    free_until(staging, &staging->in, staging->in.used);
    free_until(staging, &staging->out, staging->out.used);
    for (int i = 0; i < 2 * staging->ring_slots; i++)
        device->event_destroy(device, staging->slots[i].copied);
    device->event_destroy(device, staging->uploaded);
    device->event_destroy(device, staging->computed);
    device->staging->release(device->staging, staging->memory);
    free(staging);
}
