/* tests/e2e reads archives from Python's zipfile and from PyTorch. These are laid out by hand. */
#include "proto/archive/zip.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

/* "hello" as a deflate stream, and its checksum. */
#define DEFLATED_HELLO "\xcb\x48\xcd\xc9\xc9\x07\x00"
#define HELLO_CRC 0x3610a686

struct plan {
    bool deflated, zip64;
    int flags, method, copies;
    uint64_t size; /* as claimed */
    uint32_t crc;
};

static const struct plan stored = {.copies = 1, .size = 5, .crc = HELLO_CRC};
static const struct plan deflated = {true, .method = 8, .copies = 1, .size = 5, .crc = HELLO_CRC};

static void put(struct buffer *out, uint64_t value, size_t bytes) {
    buffer_append(out, &value, bytes);
}

static void put_entry(struct buffer *out, struct plan plan, size_t packed_size) {
    buffer_append(out, "PK\1\2\0\0\0\0", 8);
    put(out, plan.flags, 2);
    put(out, plan.method, 6);
    put(out, plan.crc, 4);
    put(out, plan.zip64 ? UINT32_MAX : packed_size, 4);
    put(out, plan.zip64 ? UINT32_MAX : plan.size, 4);
    put(out, 3, 2);
    put(out, plan.zip64 ? 33 : 0, 4);
    put(out, 0, 8);
    put(out, plan.zip64 ? UINT32_MAX : 0, 4);
    buffer_append_text(out, "a/b");
    if (!plan.zip64) return;
    buffer_append(out, "UT\1\0?\1\0\30\0", 9); /* another extra field comes first */
    buffer_append(out, (uint64_t[]){plan.size, packed_size, 0}, 24);
}

/* The local header has no sizes, as when an archive is streamed. */
static struct buffer make_archive(struct plan plan) {
    struct buffer out = {0};
    size_t packed_size = plan.deflated ? 7 : 5;
    buffer_append(&out, (char[30]){'P', 'K', 3, 4, [26] = 3}, 30);
    buffer_append_text(&out, "a/b");
    buffer_append(&out, plan.deflated ? DEFLATED_HELLO : "hello", packed_size);
    size_t directory = out.size;
    for (int i = 0; i < plan.copies; i++) put_entry(&out, plan, packed_size);
    if (plan.zip64) {
        size_t end64 = out.size;
        buffer_append(&out, (char[32]){'P', 'K', 6, 6}, 32);
        buffer_append(&out, (uint64_t[]){plan.copies, end64 - directory, directory}, 24);
        buffer_append(&out, "PK\6\7\0\0\0\0", 8);
        put(&out, end64, 8);
        put(&out, 1, 4);
    }
    buffer_append(&out, (char[10]){'P', 'K', 5, 6}, 10);
    put(&out, plan.zip64 ? UINT16_MAX : plan.copies, 6);
    put(&out, plan.zip64 ? UINT32_MAX : directory, 4);
    buffer_append(&out, "\7\0comment", 9);
    return out;
}

static struct error error;

static enum status extract(struct plan plan, uint64_t max_bytes, bool is_damaged) {
    struct buffer archive = make_archive(plan);
    struct buffer contents = {.allocator = test_allocator};
    struct zip zip;
    struct zip_member member;
    ck_assert_int_eq(zip_open(archive.data, archive.size, &zip, &error), ST_OK);
    ck_assert(!zip_find(zip, "/c", &member) && !zip_find(zip, "long/a/b", &member));
    ck_assert(zip_find(zip, "/b", &member));
    enum status status = zip_extract(&member, max_bytes, &contents, &error);
    if (status == ST_OK) ck_assert_str_eq(buffer_text(&contents), "hello");
    ck_assert_int_eq(zip_has_damaged_member(archive.data, archive.size), is_damaged);
    buffer_free(&contents);
    buffer_free(&archive);
    return status;
}

TEST(each_layout_is_read_and_checked) {
    for (int i = 0; i < 4; i++) {
        struct plan plan = i % 2 ? deflated : stored;
        plan.zip64 = i / 2;
        ck_assert_int_eq(extract(plan, 5, false), ST_OK);
        plan.crc = 1;
        ck_assert_int_eq(extract(plan, 5, true), ST_UNSUPPORTED_FORMAT);
        plan.crc = 0;
        ck_assert_int_eq(extract(plan, 5, false), ST_OK);
        for (plan.size = 4; plan.size <= 6; plan.size += 2)
            ck_assert_int_eq(extract(plan, 9, true), ST_UNSUPPORTED_FORMAT);
    }
}

TEST(what_cannot_be_extracted_takes_no_memory) {
    fail_allocations_after(0);
    struct plan plan = deflated;
    ck_assert_int_eq(extract(plan, 4, false), ST_BODY_TOO_LARGE);
    plan.size = 1 << 20;
    ck_assert_int_eq(extract(plan, UINT64_MAX, true), ST_UNSUPPORTED_FORMAT);
    plan.method = 12;
    ck_assert_int_eq(extract(plan, UINT64_MAX, false), ST_UNSUPPORTED_FORMAT);
    ASSERT_HAS(error.message, "other than deflate");
    plan.flags = 1;
    ck_assert_int_eq(extract(plan, UINT64_MAX, false), ST_UNSUPPORTED_FORMAT);
    ASSERT_HAS(error.message, "encrypted");
    ck_assert_int_eq(extract(deflated, 5, false), ST_OUT_OF_MEMORY);
}

TEST(members_may_not_claim_more_than_the_archive_holds) {
    struct plan plan = stored;
    plan.copies = 2;
    struct buffer archive = make_archive(plan);
    for (char *entry = archive.data + 38; entry[2] == 1; entry += 49) entry[20] = 100;
    struct zip zip;
    ck_assert_int_eq(zip_open(archive.data, archive.size, &zip, &error), ST_UNSUPPORTED_FORMAT);
    ck_assert(zip_has_damaged_member(archive.data, archive.size));
    buffer_free(&archive);
}

TEST(an_archive_cut_anywhere_is_said_to_be) {
    struct buffer archive = make_archive(deflated);
    for (size_t size = 1; size < archive.size; size++) {
        char *exact = memcpy(malloc(size), archive.data, size);
        struct zip zip;
        ck_assert_int_eq(zip_open(exact, size, &zip, &error), ST_UNSUPPORTED_FORMAT);
        ASSERT_HAS(error.message, "cut short");
        free(exact);
    }
    buffer_free(&archive);
}

static enum status give_up(void *context, struct error *cause) {
    (void)context;
    return FAIL(cause, ST_CANCELLED, "the client has left");
}

TEST(inflating_stops_when_its_caller_says) {
    struct buffer archive = make_archive(deflated);
    struct buffer contents = {0};
    struct zip zip;
    struct zip_member member;
    ck_assert_int_eq(zip_open(archive.data, archive.size, &zip, &error), ST_OK);
    ck_assert(zip_next(&zip, &member));
    member.progress.report = give_up;
    ck_assert_int_eq(zip_extract(&member, 5, &contents, &error), ST_CANCELLED);
    ck_assert_uint_eq(contents.size, 0);
    buffer_free(&contents);
    buffer_free(&archive);
}
