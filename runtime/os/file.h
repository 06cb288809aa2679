/* Whole files. Any thread; these wait for the disk, but never for a named pipe or a device. */
#ifndef SACCADE_RUNTIME_OS_FILE_H
#define SACCADE_RUNTIME_OS_FILE_H

#include "proto/core/buffer.h"

/* Unless it says otherwise, each returns 0, an errno value, or one of these. */
enum { FILE_IS_PIPE = -1, FILE_IS_SOCKET = -2, FILE_IS_DEVICE = -3 };

enum { FILE_FAILURE_BYTES = 64 };

/* Words for a failure, to follow a colon. max_bytes is the limit that EFBIG refers to. */
const char *file_explain(int failure, size_t max_bytes, char text[FILE_FAILURE_BYTES]);

/* Whether the path names a descriptor that the process was given, as /dev/stdin and a shell's
 * <(...) do. Only these may be pipes, and reading one waits for the user's own program. */
bool file_is_inherited(const char *path);

/* Whether nothing has that name, not even a link that leads nowhere. */
bool file_is_absent(const char *path);

/* Fails unless it is a regular file, or a link to one. */
int file_check(const char *path);

struct file {
    int descriptor;
    size_t size; /* only a hint: pipes, and files in /proc, report none */
};

/* After a success, file_close is due. */
int file_open(const char *path, struct file *file);
void file_close(struct file *file);

/* Appends until the buffer holds that many bytes or the file ends. */
int file_read_up_to(const struct file *file, size_t bytes, struct buffer *contents);

/* Appends all that is left, and puts a NUL after it. EFBIG past max_bytes in all. The memory is
 * taken first, so a file that cannot fit is not read. */
int file_read_rest(const struct file *file, size_t max_bytes, struct buffer *contents);

/* The same for a whole file and an empty buffer, which a failure leaves empty. */
int file_read(const char *path, size_t max_bytes, struct buffer *contents);

/* Whether the last 64 KiB, where a zip archive lists its members, hold the text. */
bool file_tail_has(const char *path, const char *text);

/* A reader sees the old file or the new one, never a part. */
int file_replace(const char *path, const char *text);

#endif
