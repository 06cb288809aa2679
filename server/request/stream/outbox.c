/* The order of the bytes is: `sending`, then the spill file, then `pieces`. */
#include "server/request/stream/outbox.h"

#include "runtime/log/log.h"
#include "runtime/os/clock.h"

#include <stdlib.h>

enum {
    FULL_BYTES = 1 << 20,
    /* A client that takes this much after a stall is reading: a socket's buffers fill only once. */
    READER_BYTES = 1 << 20,
    STALL_MS = 100,
    PATIENCE_MS = 10000,
};

struct piece {
    struct buffer bytes;
    size_t offset;
    size_t counted_bytes; /* its part of queued_bytes */
    STAILQ_ENTRY(piece) link;
};

struct outbox {
    struct request *request;
    uint64_t timeout_ms; /* the client's */
    void (*on_change)(void *context);
    void *context;

    struct buffer sending; /* has data while the request borrows it */
    struct spill *spill;
    STAILQ_HEAD(, piece) pieces;
    struct piece *joinable; /* the last piece, if more may be copied into it */
    size_t queued_bytes;    /* of memory: a tensor's block may be far larger than its values */

    int64_t delivered_bytes, delivered_at_first_stall;
    uint64_t progress_ns;
    bool has_stalled;
    struct error refusal; /* why the last attempt to spill failed */
    uint64_t refused_ns;
};

static void note_progress(struct outbox *outbox) {
    outbox->progress_ns = clock_now_ns();
    outbox->refusal.status = ST_OK;
}

static void send_bytes(struct outbox *outbox, struct buffer bytes, size_t offset) {
    outbox->sending = bytes;
    note_progress(outbox);
    request_write(outbox->request, (struct slice){bytes.data + offset, bytes.size - offset});
}

static void drop_first_piece(struct outbox *outbox) {
    struct piece *piece = STAILQ_FIRST(&outbox->pieces);
    STAILQ_REMOVE_HEAD(&outbox->pieces, link);
    if (piece == outbox->joinable) outbox->joinable = NULL;
    outbox->queued_bytes -= piece->counted_bytes;
    free(piece);
}

static void on_read_back(void *context, struct buffer bytes, const struct error *outcome) {
    struct outbox *outbox = context;
    if (outcome->status == ST_OK) {
        send_bytes(outbox, bytes, 0);
        return;
    }
    log_line("saccade: %s", outcome->message);
    buffer_free(&bytes);
    request_abort(outbox->request);
}

static void note_refusal(struct outbox *outbox, const struct error *cause) {
    if (outbox->refusal.status == ST_OK) outbox->refused_ns = clock_now_ns();
    outbox->refusal = *cause;
}

/* After a failure the next attempt waits for the next call of outbox_advance. */
static void on_spilled(void *context, struct buffer bytes, const struct error *outcome) {
    struct outbox *outbox = context;
    STAILQ_FIRST(&outbox->pieces)->bytes = bytes;
    if (outcome->status != ST_OK) {
        note_refusal(outbox, outcome);
        return;
    }
    drop_first_piece(outbox);
    buffer_free(&bytes);
    outbox->refusal.status = ST_OK;
    outbox->on_change(outbox->context);
}

static void spill_first_piece(struct outbox *outbox) {
    struct piece *piece = STAILQ_FIRST(&outbox->pieces);
    struct error error;
    if (piece == outbox->joinable) outbox->joinable = NULL;
    if (spill_write(outbox->spill, &piece->bytes, piece->offset, on_spilled, &error) != ST_OK)
        note_refusal(outbox, &error);
}

static bool is_reader(const struct outbox *outbox) {
    return outbox->has_stalled &&
           outbox->delivered_bytes - outbox->delivered_at_first_stall >= READER_BYTES;
}

static uint64_t patience_ms(const struct outbox *outbox) {
    return outbox->timeout_ms / 2 < PATIENCE_MS ? outbox->timeout_ms / 2 : PATIENCE_MS;
}

/* A client that has been seen to read may pause for longer before it takes any of the shared disk.
 */
static bool is_stalled(struct outbox *outbox) {
    int64_t delivered = request_delivered_bytes(outbox->request);
    if (delivered != outbox->delivered_bytes) note_progress(outbox);
    outbox->delivered_bytes = delivered;
    uint64_t allowed_ms = is_reader(outbox) ? patience_ms(outbox) : STALL_MS;
    if (clock_now_ns() - outbox->progress_ns < allowed_ms * NS_PER_MS) return false;
    if (!outbox->has_stalled) outbox->delivered_at_first_stall = delivered;
    outbox->has_stalled = true;
    return true;
}

void outbox_advance(struct outbox *outbox, bool may_spill) {
    struct piece *first = STAILQ_FIRST(&outbox->pieces);
    if (outbox->sending.data && !outbox->request->is_writing) {
        buffer_free(&outbox->sending);
        note_progress(outbox);
    }
    if (spill_is_busy(outbox->spill)) return;
    if (outbox->sending.data) {
        if (may_spill && outbox_is_full(outbox) && is_stalled(outbox)) spill_first_piece(outbox);
    } else if (spill_unread_bytes(outbox->spill)) {
        spill_read(outbox->spill, on_read_back);
    } else if (first) {
        send_bytes(outbox, first->bytes, first->offset);
        drop_first_piece(outbox);
    }
}

enum status outbox_check_jam(const struct outbox *outbox, struct error *error) {
    uint64_t allowed_ms = is_reader(outbox) ? outbox->timeout_ms : patience_ms(outbox);
    if (outbox->refusal.status == ST_OK ||
        clock_now_ns() - outbox->refused_ns < allowed_ms * NS_PER_MS)
        return ST_OK;
    return FAIL(error, ST_SPILL_FULL,
                "%s and no result was read for %g s, so the rest of the upload was discarded; send "
                "it again from this index, and read while sending or send fewer files at once",
                outbox->refusal.message, (double)allowed_ms / 1000);
}

static struct piece *add_piece(struct outbox *outbox, struct buffer bytes, size_t offset) {
    struct piece *piece = malloc(sizeof *piece);
    if (!piece) return NULL;
    *piece = (struct piece){bytes, offset, bytes.capacity};
    outbox->queued_bytes += bytes.capacity;
    STAILQ_INSERT_TAIL(&outbox->pieces, piece, link);
    return piece;
}

/* Leaves `bytes` empty if it keeps them. Small ones are joined, to be written together. */
static bool enqueue(struct outbox *outbox, struct buffer *bytes, size_t offset) {
    size_t size = bytes->size - offset;
    if (size >= SMALL_PART_BYTES) {
        outbox->joinable = NULL;
        if (!add_piece(outbox, *bytes, offset)) return false;
        buffer_take(bytes);
    } else if (size) {
        if (!outbox->joinable || outbox->joinable->bytes.size >= SMALL_PART_BYTES)
            outbox->joinable = add_piece(outbox, (struct buffer){0}, 0);
        if (!outbox->joinable) return false;
        buffer_append(&outbox->joinable->bytes, bytes->data + offset, size);
        if (outbox->joinable->bytes.failed) return false;
        outbox->joinable->counted_bytes += size;
        outbox->queued_bytes += size;
    }
    return true;
}

void outbox_add(struct outbox *outbox, struct buffer bytes, size_t offset) {
    if (bytes.failed || !enqueue(outbox, &bytes, offset)) request_abort(outbox->request);
    buffer_free(&bytes);
}

bool outbox_is_full(const struct outbox *outbox) {
    return outbox->queued_bytes >= FULL_BYTES;
}

size_t outbox_held_bytes(const struct outbox *outbox) {
    return outbox->sending.capacity + outbox->queued_bytes;
}

bool outbox_is_ignored(const struct outbox *outbox) {
    return outbox->has_stalled && !is_reader(outbox);
}

bool outbox_is_empty(const struct outbox *outbox) {
    return !outbox->sending.data && STAILQ_EMPTY(&outbox->pieces) &&
           !spill_unread_bytes(outbox->spill);
}

struct outbox *outbox_create(struct request *request, struct dispatcher *dispatcher,
                             void (*on_change)(void *context), void *context) {
    struct outbox *outbox = malloc(sizeof *outbox);
    if (!outbox) return NULL;
    *outbox = (struct outbox){.request = request,
                              .timeout_ms = dispatcher->client_timeout_ms,
                              .on_change = on_change,
                              .context = context,
                              .spill = spill_create(&dispatcher->spill, outbox)};
    STAILQ_INIT(&outbox->pieces);
    if (outbox->spill) return outbox;
    free(outbox);
    return NULL;
}

void outbox_destroy(struct outbox *outbox) {
    if (!outbox) return;
    spill_destroy(outbox->spill);
    buffer_free(&outbox->sending);
    while (!STAILQ_EMPTY(&outbox->pieces)) {
        buffer_free(&STAILQ_FIRST(&outbox->pieces)->bytes);
        drop_first_piece(outbox);
    }
    free(outbox);
}
