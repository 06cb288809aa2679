#include "proto/archive/tar.h"
#include "tests/unit/proto/archive/transcript.h"
#include "tests/unit/unit.h"

#include <stdio.h>

#define ZLIB_CONST
#include <zlib.h>

enum { MAX_FILE_BYTES = 2000 };

/* In two pieces cut at every byte, and in pieces of a few sizes. */
static void assert_unpacks(struct slice body, const char *content_type, const char *expected) {
    struct unpack_options options = {test_allocator, MAX_FILE_BYTES};
    multipart_declared_boundary(content_type, options.boundary);
    for (size_t trial = 1; trial <= body.size + 3; trial++) {
        size_t first = trial <= body.size ? trial : trial - body.size;
        struct buffer found = {0};
        struct error outcome;
        transcribe(body, &options, first, trial <= body.size ? body.size : first, &found, &outcome);
        if (strcmp(buffer_text(&found), expected) != 0)
            ck_abort_msg("trial %zu: \"%.300s\", not \"%.300s\"", trial, found.data, expected);
        buffer_free(&found);
    }
}

static void assert_form(const char *body, const char *content_type, const char *expected) {
    assert_unpacks((struct slice){body, strlen(body)}, content_type, expected);
}

/* Frees the body. */
static void assert_archive(struct buffer *body, const char *expected) {
    assert_unpacks((struct slice){body->data, body->size}, NULL, expected);
    buffer_free(body);
}

#define FILE_PART(name) "Content-Disposition: form-data; name=f; filename=" name "\r\n\r\n"

TEST(content_that_resembles_the_boundary_is_kept) {
    assert_form("--bb\r\n" FILE_PART("a") "\r\r\n\r\n-\r\n--b\r\n--bx\n--bb\r\r\n"
                                          "--bb \t\r\n" FILE_PART("b") "\r\n--bb--\r\nepilogue",
                NULL, "a=\r\r\n\r\n-\r\n--b\r\n--bx\n--bb\r;b=;ok");
}

TEST(a_preamble_and_parts_without_headers_need_the_declared_boundary) {
    const char *body = "Hello\r\n--other\r\n\r\n--a b\r\n\r\nx\r\n--a b--";
    assert_form(body, "multipart/mixed; charset=\"x;boundary=no\"; Boundary=\"a b\"", "=x;ok");
    assert_form(body, "multipart/mixed", "plain");
}

TEST(a_form_written_with_bare_line_feeds_is_read) {
    assert_form("--b\ncontent-disposition: form-data;\n filename=a\n\nx\r\n--b--\n", NULL,
                "a=x\r;ok");
}

#define NESTED(boundary) "Content-Type: multipart/mixed; boundary=" boundary "\r\n\r\n"

TEST(a_nested_body_gives_its_files) {
    const char *body = "--b\r\n" NESTED("c") "--c\r\n" FILE_PART(
        "1") "x\r\n"
             "--c\r\n" FILE_PART("2") "y\r\n--c--\r\n"
                                      "--b\r\n" NESTED("d") "preamble\r\n--d\r\n" NESTED(
                                          "e") "z\r\n--d--\r\nepilogue\r\n"
                                               "--b\r\n" FILE_PART("3") "\r\n--c\r\n--b--";
    assert_form(body, NULL, "1=x;2=y;=z;3=\r\n--c;ok");
    assert_form("--b\r\n" NESTED("c") "--c\r\n" FILE_PART("1") "x\r\n--c--", NULL,
                "1=x;bad_stream");
}

TEST(file_names_are_decoded) {
    const char *cases[][2] = {
        {"filename=\"a;b \\\"c\\\".jpg\"", "a;b \"c\".jpg"},
        {"filename=\"C:\\photos\\a.jpg\"", "C:\\photos\\a.jpg"},
        {"filename=\"a\\\\b\\\"; size=1", "a\\\\b\\"},
        {"filename=\"%22a%0A%20\"", "\"a\n%20"},
        {"name=\"filename=x\"; filename = a.jpg ; size=1", "a.jpg"},
        {"filename=\"x\"; filename*=UTF-8'en'%C3%A9%00%2.jpg", "\xc3\xa9%00%2.jpg"},
        {"filename*=iso-8859-1''%E9%A3", "\xc3\xa9\xc2\xa3"},
        {"filename*=broken; filename=\"open", "open"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        char body[256], expected[64];
        snprintf(body, sizeof body, "--b\r\nContent-Disposition: form-data; %s\r\n\r\nx\r\n--b--",
                 cases[i][0]);
        snprintf(expected, sizeof expected, "%s=x;ok", cases[i][1]);
        assert_form(body, NULL, expected);
    }
}

TEST(a_parts_headers_are_bounded) {
    struct buffer body = {0}, found = {0};
    struct error outcome;
    buffer_printf(&body, "--b\r\nContent-X: %*d\r\n\r\nx\r\n--b--", MULTIPART_HEAD_BYTES, 1);
    transcribe((struct slice){body.data, body.size}, &(struct unpack_options){test_allocator, 9}, 1,
               999, &found, &outcome);
    ck_assert_str_eq(buffer_text(&found), "bad_stream");
    ASSERT_HAS(outcome.message, "32 KiB");
    buffer_free(&body);
    buffer_free(&found);
}

/* Returns the header, for reseal. */
static char *add_member(struct buffer *tar, char type, const char *name, const char *content) {
    size_t at = tar->size;
    tar_write_header(tar, name, strlen(content), 0);
    buffer_append_text(tar, content);
    tar_write_padding(tar, strlen(content));
    tar->data[at + 156] = type;
    return tar->data + at;
}

static void reseal(char *header) {
    unsigned sum = 0;
    memset(header + 148, ' ', 8);
    for (int i = 0; i < TAR_BLOCK_BYTES; i++) sum += (unsigned char)header[i];
    snprintf(header + 148, 8, "%06o", sum);
}

static void add(struct buffer *tar, char type, const char *name, const char *content) {
    reseal(add_member(tar, type, name, content));
}

TEST(names_come_from_extension_headers_for_one_member_each) {
    struct buffer tar = {0};
    add(&tar, 'g', "global", "12 path=all\n");
    add(&tar, 'L', "././@LongLink", "long");
    add(&tar, 'K', "././@LongLink", "target");
    add(&tar, '0', "cut", "1");
    add(&tar, 'x', "pax", "11 uid=100\n13 path=p=\nx\n");
    add(&tar, '0', "cut", "2");
    add(&tar, '\0', "folder/", "");
    add(&tar, '5', "folder", "");
    add(&tar, '0', "--own", "");
    tar_write_end(&tar);
    assert_archive(&tar, "long=1;p=\nx=2;--own=;ok");
}

TEST(sizes_may_be_base_256_or_pax) {
    struct buffer tar = {0};
    char *header = add_member(&tar, '0', "a", "123");
    memcpy(header + 124, (char[12]){(char)0x80, [11] = 3}, 12);
    reseal(header);
    add(&tar, 'x', "pax", "10 size=2\n");
    add(&tar, '0', "b", "45678");
    tar_write_end(&tar);
    assert_archive(&tar, "a=123;b=45;ok");
}

TEST(a_size_past_8_gib_is_written_in_base_256) {
    struct buffer tar = {0};
    tar_write_header(&tar, "a", UINT64_C(0x200000001), 0);
    ck_assert_mem_eq(tar.data + 124, "\x80\0\0\0\0\0\0\2\0\0\0\1", 12);
    buffer_free(&tar);
}

TEST(bad_sizes_and_pax_records_end_the_archive) {
    const char *records[] = {"9 path=a", "99 path=a\n",  "1 \n",
                             "x",        "11 size=-1\n", "29 size=99999999999999999999\n"};
    struct buffer tar = {0};
    for (int i = 0; i < LENGTH(records); i++) {
        add(&tar, 'x', "pax", records[i]);
        add(&tar, '0', "a", "1");
        tar_write_end(&tar);
        assert_archive(&tar, "bad_stream");
    }
    char *header = add_member(&tar, '0', "a", "");
    memset(header + 124, 0xFF, 12);
    reseal(header);
    tar_write_end(&tar);
    assert_archive(&tar, "bad_stream");
}

/* Frees `plain`. */
static void add_gzip(struct buffer *out, struct buffer *plain) {
    z_stream zlib = {.next_in = (const Bytef *)plain->data, .avail_in = (uInt)plain->size};
    ck_assert_int_eq(deflateInit2(&zlib, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY), Z_OK);
    zlib.avail_out = (uInt)deflateBound(&zlib, plain->size);
    zlib.next_out = (Bytef *)buffer_reserve(out, zlib.avail_out);
    ck_assert_int_eq(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    out->size += zlib.total_out;
    deflateEnd(&zlib);
    buffer_free(plain);
}

static void add_gzip_of(struct buffer *out, int width, const char *text) {
    struct buffer plain = {0};
    buffer_printf(&plain, "%*s", width, text);
    add_gzip(out, &plain);
}

TEST(a_gzipped_file_may_have_several_members_and_padding) {
    struct buffer body = {0};
    add_gzip_of(&body, 0, "one");
    add_gzip_of(&body, 0, "");
    add_gzip_of(&body, 0, "two");
    buffer_append(&body, "\0\0\0\0\0", 5);
    assert_archive(&body, "=onetwo;ok");
    add_gzip_of(&body, MAX_FILE_BYTES + 1, "");
    assert_archive(&body, "!body_too_large;ok");
}

static void make_nested(struct buffer *body) {
    struct buffer form = {0};
    buffer_append_text(&form, "--b\r\n" FILE_PART("a"));
    add_gzip_of(&form, 0, "inner");
    buffer_append_text(&form, "\r\n--b\r\n" FILE_PART("bomb"));
    add_gzip_of(&form, 35 * MAX_FILE_BYTES, "");
    buffer_printf(&form, "\r\n--b\r\n" FILE_PART("large") "%*s", 35 * MAX_FILE_BYTES, "");
    buffer_append_text(&form, "\r\n--b\r\n" FILE_PART("c") "last\r\n--b--");
    add_gzip(body, &form);
}

static const char nested_files[] = "a=inner;bomb!body_too_large;large!body_too_large;c=last;ok";

TEST(a_gzipped_stream_may_hold_gzipped_files) {
    struct buffer body = {0};
    make_nested(&body);
    assert_archive(&body, nested_files);
}

static void *allocate_every_other_time(struct allocator *allocator, size_t bytes) {
    static int calls;
    (void)allocator;
    return calls++ % 2 ? test_allocator->allocate(test_allocator, bytes) : NULL;
}

static void release(struct allocator *allocator, void *memory) {
    (void)allocator;
    test_allocator->release(test_allocator, memory);
}

TEST(nothing_is_lost_while_memory_is_refused) {
    struct allocator flaky = {allocate_every_other_time, release};
    struct buffer body = {0}, found = {0};
    struct error outcome;
    make_nested(&body);
    transcribe((struct slice){body.data, body.size},
               &(struct unpack_options){&flaky, MAX_FILE_BYTES}, 7, 7, &found, &outcome);
    ck_assert_str_eq(buffer_text(&found), nested_files);
    buffer_free(&body);
    buffer_free(&found);
}
