/* The CPU copies at once, which would hide a slot that is reused or read too early. This device
 * copies as late as its interface allows: only when something waits for it. */
#include "runtime/device/staging.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

enum { SLOTS = 3, SLOT_BYTES = 16, MAX_COPIES = 256 };

struct device_event {
    enum device_stream stream;
    int copies; /* in that stream before it; -1 until it is recorded */
};

static struct {
    struct copy {
        void *to;
        const void *from;
        size_t bytes;
    } copies[MAX_COPIES];
    int queued, done;
} streams[STREAM_COUNT];
static struct device_event compute_waits_for;
static int waits_until_failure = -1;

static void run_until(const struct device_event *event) {
    ck_assert_msg(event->copies >= 0, "a wait on an event that was never recorded");
    for (; streams[event->stream].done < event->copies; streams[event->stream].done++) {
        const struct copy *copy = &streams[event->stream].copies[streams[event->stream].done];
        memcpy(copy->to, copy->from, copy->bytes);
    }
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

static enum status queue_copy(struct device *device, enum device_stream stream, void *to,
                              const void *from, size_t bytes, struct error *error) {
    ck_assert(bytes <= SLOT_BYTES && streams[stream].queued < MAX_COPIES);
    streams[stream].copies[streams[stream].queued++] = (struct copy){to, from, bytes};
    return ST_OK;
}

static enum status event_create(struct device *device, enum event_use use,
                                struct device_event **event, struct error *error) {
    *event = test_allocator->allocate(test_allocator, sizeof **event);
    if (!*event) return FAIL_MEMORY(error);
    **event = (struct device_event){.copies = -1};
    return ST_OK;
}

static void event_destroy(struct device *device, struct device_event *event) {
    test_allocator->release(test_allocator, event);
}

static enum status event_record(struct device *device, struct device_event *event,
                                enum device_stream stream, struct error *error) {
    *event = (struct device_event){stream, streams[stream].queued};
    return ST_OK;
}

static enum status stream_wait(struct device *device, enum device_stream stream,
                               struct device_event *event, struct error *error) {
    if (stream == STREAM_COMPUTE) compute_waits_for = *event;
    return ST_OK;
}

static enum status event_wait(struct device *device, struct device_event *event,
                              struct error *error) {
    if (waits_until_failure-- == 0) return FAIL(error, ST_INTERNAL, "the device failed");
    run_until(event);
    return ST_OK;
}

static struct device *late_device(void) {
    static struct device device;
    device = (struct device){.staging = test_allocator,
                             .copy = queue_copy,
                             .event_create = event_create,
                             .event_destroy = event_destroy,
                             .event_record = event_record,
                             .stream_wait = stream_wait,
                             .event_wait = event_wait};
    return &device;
}

static struct staging *create(void) {
    struct staging *staging;
    struct error error;
    ck_assert_int_eq(staging_create(late_device(), NULL, SLOTS, SLOT_BYTES, &staging, &error),
                     ST_OK);
    fail_allocations_after(0); /* Nothing is taken after load. */
    return staging;
}

/* Returns the mark behind it. */
static uint64_t download(struct staging *staging, struct rows rows, const void *from) {
    struct error error;
    uint64_t mark;
    ck_assert_int_eq(staging_download(staging, rows, from, &error), ST_OK);
    ck_assert_int_eq(staging_mark(staging, &mark, &error), ST_OK);
    return mark;
}

TEST(rows_of_any_size_arrive_whole_and_come_back) {
    static const size_t row_sizes[] = {
        1, 5, SLOT_BYTES, SLOT_BYTES + 1, (size_t)SLOTS * SLOT_BYTES, 101};
    struct staging *staging = create();
    struct error error;
    for (int i = 0; i < LENGTH(row_sizes); i++) {
        size_t size = row_sizes[i];
        char host[3][101];
        char on_device[sizeof host] = {0};
        char back[3][101];
        for (size_t at = 0; at < sizeof host; at++) host[at / 101][at % 101] = (char)random_bits();
        struct rows rows = {(void *[]){host[0], host[1], host[2]}, 3, size};
        ck_assert_int_eq(staging_upload(staging, on_device, rows, &error), ST_OK);
        run_until(&compute_waits_for);
        for (size_t row = 0; row < 3; row++)
            ck_assert_mem_eq(on_device + row * size, host[row], size);
        rows.items = (void *[]){back[0], back[1], back[2]};
        ck_assert_int_eq(staging_deliver(staging, download(staging, rows, on_device), &error),
                         ST_OK);
        for (size_t row = 0; row < 3; row++) ck_assert_mem_eq(back[row], host[row], size);
    }
    staging_destroy(staging);
}

TEST(an_upload_that_fits_the_ring_does_not_wait) {
    static char host[SLOTS * SLOT_BYTES];
    static char on_device[sizeof host];
    struct staging *staging = create();
    struct error error;
    ck_assert_int_eq(
        staging_upload(staging, on_device, (struct rows){(void *[]){host}, 1, sizeof host}, &error),
        ST_OK);
    ck_assert_int_eq(streams[STREAM_IN].done, 0);
    staging_destroy(staging);
    ck_assert_int_eq(streams[STREAM_IN].done, SLOTS);
}

TEST(delivering_one_batch_does_not_wait_for_the_next) {
    char on_device[2] = {7, 8};
    char host[2] = {0};
    void *items[] = {host, host + 1};
    struct staging *staging = create();
    struct error error;
    uint64_t first = download(staging, (struct rows){items, 1, 1}, on_device);
    ck_assert_int_eq(
        staging_download(staging, (struct rows){items + 1, 1, 1}, on_device + 1, &error), ST_OK);
    ck_assert_int_eq(streams[STREAM_OUT].done, 0);
    ck_assert_int_eq(staging_deliver(staging, first, &error), ST_OK);
    ck_assert(host[0] == 7 && streams[STREAM_OUT].done == 1);
    staging_destroy(staging);
    ck_assert_int_eq(host[1], 0);
}

TEST(a_failed_download_never_writes_later) {
    static char on_device[5 * SLOT_BYTES];
    static const char zeros[sizeof on_device];
    char host[sizeof on_device];
    memset(on_device, 1, sizeof on_device);
    struct staging *staging = create();
    struct error error;
    waits_until_failure = 1;
    ck_assert_int_eq(staging_download(staging, (struct rows){(void *[]){host}, 1, sizeof host},
                                      on_device, &error),
                     ST_INTERNAL);
    memset(host, 0, sizeof host);
    ck_assert_int_eq(staging_deliver(staging, SLOTS, &error), ST_INTERNAL);
    staging_destroy(staging);
    ck_assert_mem_eq(host, zeros, sizeof host);
}

TEST(creation_that_fails_at_any_step_holds_nothing) {
    for (int successes = 0; successes < 2 * SLOTS + 3; successes++) {
        struct staging *staging;
        struct error error;
        fail_allocations_after(successes);
        ck_assert_int_eq(staging_create(late_device(), NULL, SLOTS, SLOT_BYTES, &staging, &error),
                         ST_OUT_OF_MEMORY);
        ck_assert_ptr_null(staging);
    }
}
