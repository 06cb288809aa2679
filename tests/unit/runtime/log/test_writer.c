#include "runtime/log/writer.h"
#include "runtime/os/clock.h"
#include "runtime/os/file.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

static void describe_gap(uint64_t lines, struct buffer *line) {
    buffer_printf(line, "gap %" PRIu64 "\n", lines);
}

static void add(struct log_writer *writer, const char *text, enum log_urgency urgency) {
    log_writer_add(writer, (struct slice){text, strlen(text)}, urgency);
}

static void limit_files(rlim_t bytes) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_FSIZE, &limit);
}

TEST(a_full_disk_costs_lines_and_tears_no_later_one) {
    const char *path = write_test_file("log", "");
    int file = open(path, O_WRONLY | O_APPEND);
    struct log_writer *writer = log_writer_start(file, 64, describe_gap);
    limit_files(6);
    add(writer, "one\n", LOG_URGENT);
    add(writer, "two\n", LOG_URGENT);
    add(writer, "three\n", LOG_URGENT);
    log_writer_flush(writer, 60 * NS_PER_S);
    limit_files(0);
    ck_assert_uint_eq(log_writer_dropped_lines(writer), 2);
    add(writer, "four\n", LOG_ROUTINE);
    log_writer_flush(writer, 60 * NS_PER_S);
    struct buffer contents = {0};
    ck_assert_int_eq(file_read(path, 100, &contents), 0);
    ck_assert_str_eq(contents.data, "one\ntw\ngap 2\nfour\n");
    buffer_free(&contents);
    close(file);
}

/* Not blocking, as when another process has set that on a pipe that it shares. */
TEST(a_full_pipe_holds_nobody_up_and_urgent_lines_keep_some_room) {
    int ends[2];
    char text[256] = "";
    ck_assert_int_eq(pipe2(ends, O_NONBLOCK), 0);
    size_t filling = 0;
    while (write(ends[1], text, sizeof text) > 0) filling += sizeof text;
    struct log_writer *writer = log_writer_start(ends[1], 16, describe_gap);
    add(writer, "first\n", LOG_URGENT);
    for (int i = 0; i < 10; i++) add(writer, "abc\n", LOG_ROUTINE);
    add(writer, "end\n", LOG_URGENT);
    uint64_t dropped = log_writer_dropped_lines(writer);
    ck_assert_uint_ge(dropped, 7);
    while (filling) filling -= read(ends[0], text, sizeof text);
    log_writer_flush(writer, 60 * NS_PER_S);
    ck_assert_int_gt(read(ends[0], text, sizeof text - 1), 0);
    ASSERT_HAS(text, "first\nabc\n");
    ASSERT_HAS(text, "abc\nend\ngap ");
    close(ends[0]);
    close(ends[1]);
}
