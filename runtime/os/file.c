#include "runtime/os/file.h"

#include "proto/core/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 4096 };

const char *file_explain(int failure, size_t max_bytes, char text[FILE_FAILURE_BYTES]) {
    char limit[24];
    if (failure == FILE_IS_PIPE) return "it is a named pipe, not a regular file";
    if (failure == FILE_IS_SOCKET) return "it is a socket, not a regular file";
    if (failure == FILE_IS_DEVICE) return "it is a device, not a regular file";
    if (failure != EFBIG) return strerror(failure);
    snprintf(text, FILE_FAILURE_BYTES, "it is larger than the limit of %s",
             text_from_bytes(max_bytes, limit));
    return text;
}

bool file_is_inherited(const char *path) {
    int end = 0;
    sscanf(path, "/dev/fd/%*[0-9]%n", &end);
    sscanf(path, "/proc/self/fd/%*[0-9]%n", &end);
    return (end && !path[end]) || strcmp(path, "/dev/stdin") == 0;
}

bool file_is_absent(const char *path) {
    struct stat about;
    return lstat(path, &about) != 0 && errno == ENOENT;
}

static int check_kind(mode_t mode) {
    if (S_ISREG(mode)) return 0;
    if (S_ISDIR(mode)) return EISDIR;
    return S_ISFIFO(mode) ? FILE_IS_PIPE : S_ISSOCK(mode) ? FILE_IS_SOCKET : FILE_IS_DEVICE;
}

int file_check(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 ? check_kind(about.st_mode) : errno;
}

int file_open(const char *path, struct file *file) {
    enum { FLAGS = O_RDONLY | O_CLOEXEC | O_NOCTTY };
    *file = (struct file){.descriptor = -1};
    bool is_inherited = file_is_inherited(path);
    /* Before it is opened too, since that alone can act on a device or wake a pipe's writer. */
    int failure = is_inherited ? 0 : file_check(path);
    if (failure) return failure;
    int descriptor = open(path, FLAGS | O_NONBLOCK);
    /* A lease, as Samba takes, on what is thus a regular file. The kernel limits this wait. */
    if (descriptor < 0 && errno == EWOULDBLOCK) descriptor = open(path, FLAGS);
    if (descriptor < 0) return errno;
    struct stat about;
    if (fstat(descriptor, &about) != 0 || (is_inherited && fcntl(descriptor, F_SETFL, 0) != 0))
        failure = errno;
    else if (!is_inherited)
        failure = check_kind(about.st_mode);
    if (failure)
        close(descriptor);
    else
        *file = (struct file){descriptor, (size_t)about.st_size};
    return failure;
}

void file_close(struct file *file) {
    close(file->descriptor);
    file->descriptor = -1;
}

int file_read_up_to(const struct file *file, size_t bytes, struct buffer *contents) {
    while (contents->size < bytes) {
        char *to = buffer_reserve(contents, bytes - contents->size);
        if (!to) return ENOMEM;
        ssize_t count = read(file->descriptor, to, bytes - contents->size);
        if (count < 0 && errno != EINTR) return errno;
        if (count == 0) break;
        if (count > 0) contents->size += count;
    }
    return 0;
}

int file_read_rest(const struct file *file, size_t max_bytes, struct buffer *contents) {
    if (file->size > max_bytes) return EFBIG;
    size_t known = file->size > contents->size ? file->size : contents->size;
    /* A read that stops short has met the end, and has left room for the NUL. */
    for (size_t wanted = known + READ_BYTES;; wanted *= 2) {
        if (wanted > max_bytes) wanted = max_bytes + 1;
        int failure = file_read_up_to(file, wanted, contents);
        if (failure) return failure;
        if (contents->size > max_bytes) return EFBIG;
        if (contents->size < wanted) break;
    }
    contents->data[contents->size] = '\0';
    return 0;
}

int file_read(const char *path, size_t max_bytes, struct buffer *contents) {
    struct file file;
    int failure = file_open(path, &file);
    if (failure) return failure;
    failure = file_read_rest(&file, max_bytes, contents);
    file_close(&file);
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
    struct file file;
    if (file_open(path, &file) != 0) return false;
    size_t start = file.size > sizeof tail ? file.size - sizeof tail : 0;
    ssize_t size = pread(file.descriptor, tail, sizeof tail, (off_t)start);
    file_close(&file);
    return size > 0 && memmem(tail, size, text, strlen(text));
}
