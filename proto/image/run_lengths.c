/* A length is a signed number in groups of five bits, the lowest first. From the fourth on, it is
 * the difference from the last run of its kind. */
#include "proto/image/run_lengths.h"

enum { BITS = 5, DIGIT = 0x1F, SIGN = 0x10, MORE = 0x20, PLAIN_RUNS = 3 };

static void write_until(struct run_writer *writer, int64_t end) {
    int64_t length = end - writer->written_pixels;
    int64_t *last = &writer->lengths[writer->written_runs % 2];
    int64_t value = writer->written_runs++ < PLAIN_RUNS ? length : length - *last;
    *last = length;
    writer->written_pixels = end;
    for (bool more = true; more;) {
        int digit = (int)(value & DIGIT);
        value = (value - digit) / (1 << BITS);
        more = value != (digit & SIGN ? -1 : 0);
        buffer_append(writer->text, &(char){(char)('0' + digit + (more ? MORE : 0))}, 1);
    }
}

static void close_run(struct run_writer *writer) {
    if (writer->open.start == writer->open.end) return;
    write_until(writer, writer->open.start);
    write_until(writer, writer->open.end);
}

void run_writer_add(struct run_writer *writer, struct pixel_run run) {
    if (run.end <= run.start) return;
    if (run.start != writer->open.end) {
        close_run(writer);
        writer->open.start = run.start;
    }
    writer->open.end = run.end;
}

void run_writer_finish(struct run_writer *writer, int64_t pixels) {
    close_run(writer);
    if (writer->written_pixels < pixels) write_until(writer, pixels);
}

static int64_t read_end(struct run_reader *reader) {
    int64_t value = 0;
    int digit = MORE;
    int64_t weight = 1;
    for (; digit & MORE && reader->text.size; weight <<= BITS) {
        digit = *slice_take(&reader->text, 1).data - '0';
        value += (digit & DIGIT) * weight;
    }
    if (digit & SIGN) value -= weight;
    int64_t *last = &reader->lengths[reader->read_runs % 2];
    *last = reader->read_runs++ < PLAIN_RUNS ? value : value + *last;
    return reader->read_pixels += *last;
}

bool run_reader_next(struct run_reader *reader, struct pixel_run *run) {
    run->start = read_end(reader);
    if (!reader->text.size) return false;
    run->end = read_end(reader);
    return true;
}
