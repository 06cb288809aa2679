#include "runtime/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 4096 };

static int read_all(int descriptor, size_t max_bytes, struct buffer *contents) {
    /* The size is only a hint: files in /proc, and pipes, report none. */
    struct stat about;
    if (fstat(descriptor, &about) != 0) return errno;
    if ((size_t)about.st_size > max_bytes) return EFBIG;
    buffer_reserve(contents, (size_t)about.st_size + READ_BYTES);
    for (;;) {
        char *to = buffer_reserve(contents, READ_BYTES);
        if (!to) return ENOMEM;
        ssize_t count = read(descriptor, to, contents->capacity - contents->size);
        if (count < 0 && errno != EINTR) return errno;
        if (count == 0) {
            *to = '\0';
            return 0;
        }
        if (count > 0) contents->size += count;
        if (contents->size > max_bytes) return EFBIG;
    }
}

int file_read(const char *path, size_t max_bytes, struct buffer *contents) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return errno;
    int failure = read_all(descriptor, max_bytes, contents);
    close(descriptor);
    if (failure) buffer_free(contents);
    return failure;
}

int file_replace(const char *path, const char *text) {
    char temporary[PATH_MAX];
    if (snprintf(temporary, sizeof temporary, "%s.%d.tmp", path, (int)getpid()) >= PATH_MAX)
        return ENAMETOOLONG;
    unlink(temporary); /* In a container, an earlier run had the same process id. */
    FILE *file = fopen(temporary, "wxe");
    if (!file) return errno;
    bool written = fputs(text, file) >= 0;
    if (fclose(file) == 0 && written && rename(temporary, path) == 0) return 0;
    int failure = errno;
    unlink(temporary);
    return failure;
}

bool file_tail_has(const char *path, const char *text) {
    char tail[64 << 10];
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return false;
    off_t start = lseek(file, 0, SEEK_END) - (off_t)sizeof tail;
    ssize_t size = pread(file, tail, sizeof tail, start > 0 ? start : 0);
    close(file);
    return size > 0 && memmem(tail, size, text, strlen(text));
}
