#include "server/request/stream/spill.h"

#include "proto/core/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 256 << 10, HOLE_BYTES = 64 << 10 };

struct spill {
    uv_work_t work; /* first, so that it converts to the spill */
    struct spill_space *space;
    void *context;
    bool busy, destroyed;
    uint64_t charged_bytes; /* its part of space->used_bytes */
    uint64_t unread_bytes;
    spill_done_fn *done;

    /* While it is busy, the pool thread's. The file holds disk from `freed_at` to `write_at`. */
    int descriptor;
    off_t freed_at, read_at, write_at;
    struct buffer bytes;
    size_t offset;
    struct error outcome;
};

enum status spill_space_init(struct spill_space *space, uv_loop_t *loop, const char *folder,
                             uint64_t max_bytes, struct error *error) {
    /* Not /tmp, which is often memory. */
    const char *usual = getenv("TMPDIR");
    if (!usual || !*usual) usual = "/var/tmp";
    *space = (struct spill_space){loop, *folder ? folder : usual, max_bytes};
    signal(SIGXFSZ, SIG_IGN); /* so that ulimit -f fails a write, and not the process */
    struct stat status;
    if (!*folder ||
        (stat(folder, &status) == 0 && S_ISDIR(status.st_mode) && access(folder, W_OK | X_OK) == 0))
        return ST_OK;
    return FAIL(error, ST_BAD_SETTING,
                "%s is not a folder that can be written to; choose another --spill-folder", folder);
}

/* NFS, among others, has no O_TMPFILE. */
static int open_unlinked(const char *folder) {
    char path[PATH_MAX + 32];
    int descriptor = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor >= 0) return descriptor;
    snprintf(path, sizeof path, "%s/saccade-spill-XXXXXX", folder);
    descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0) unlink(path);
    return descriptor;
}

static void write_file(uv_work_t *work) {
    struct spill *spill = (struct spill *)work;
    struct slice rest = {spill->bytes.data + spill->offset, spill->bytes.size - spill->offset};
    off_t at = spill->write_at;
    if (spill->descriptor < 0) spill->descriptor = open_unlinked(spill->space->folder);
    while (spill->descriptor >= 0 && rest.size) {
        ssize_t written = pwrite(spill->descriptor, rest.data, rest.size, at);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) break;
        at += (off_t)slice_take(&rest, written).size;
    }
    if (!rest.size) {
        spill->write_at = at;
        return;
    }
    char cause[128];
    error_set(&spill->outcome, ST_SPILL_FULL, "--spill-folder can take no more (%s)",
              strerror_r(errno, cause, sizeof cause));
}

/* Where holes cannot be punched, the disk comes back only when all has been read. */
static void free_what_is_read(struct spill *spill) {
    off_t end = spill->read_at / HOLE_BYTES * HOLE_BYTES;
    if (spill->read_at == spill->write_at && ftruncate(spill->descriptor, 0) == 0)
        spill->freed_at = spill->read_at = spill->write_at = 0;
    else if (fallocate(spill->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                       spill->freed_at, end - spill->freed_at) == 0)
        spill->freed_at = end;
}

static void read_file(uv_work_t *work) {
    struct spill *spill = (struct spill *)work;
    off_t unread = spill->write_at - spill->read_at;
    size_t wanted = unread < READ_BYTES ? (size_t)unread : READ_BYTES;
    char *to = buffer_reserve(&spill->bytes, wanted), cause[128];
    ssize_t size = -1;
    while (to && (size = pread(spill->descriptor, to, wanted, spill->read_at)) < 0 &&
           errno == EINTR)
        continue;
    if (size <= 0) {
        error_set(&spill->outcome, ST_INTERNAL, "cannot read results back from %s: %s",
                  spill->space->folder, strerror_r(size ? errno : EIO, cause, sizeof cause));
        return;
    }
    spill->bytes.size = (size_t)size;
    spill->read_at += size;
    free_what_is_read(spill);
}

static void close_file(uv_work_t *work) {
    close(((struct spill *)work)->descriptor);
}

static void charge(struct spill *spill, uint64_t bytes) {
    spill->space->used_bytes += bytes - spill->charged_bytes;
    spill->charged_bytes = bytes;
}

static void on_closed(uv_work_t *work, int cancelled) {
    (void)cancelled;
    struct spill *spill = (struct spill *)work;
    charge(spill, 0);
    buffer_free(&spill->bytes);
    free(spill);
}

void spill_destroy(struct spill *spill) {
    if (!spill) return;
    spill->destroyed = true;
    if (spill->busy) return;
    if (spill->descriptor < 0)
        on_closed(&spill->work, 0);
    else
        uv_queue_work(spill->space->loop, &spill->work, close_file, on_closed);
}

static void on_worked(uv_work_t *work, int cancelled) {
    (void)cancelled;
    struct spill *spill = (struct spill *)work;
    struct error outcome = spill->outcome;
    spill->busy = false;
    spill->unread_bytes = (uint64_t)(spill->write_at - spill->read_at);
    charge(spill, (uint64_t)(spill->write_at - spill->freed_at));
    if (spill->destroyed)
        spill_destroy(spill);
    else
        spill->done(spill->context, buffer_take(&spill->bytes), &outcome);
}

static void start(struct spill *spill, struct buffer bytes, uv_work_cb work, spill_done_fn *done) {
    spill->busy = true;
    spill->bytes = bytes;
    spill->done = done;
    spill->outcome.status = ST_OK;
    uv_queue_work(spill->space->loop, &spill->work, work, on_worked);
}

enum status spill_write(struct spill *spill, struct buffer *bytes, size_t offset,
                        spill_done_fn *done, struct error *error) {
    const struct spill_space *space = spill->space;
    char limit[24];
    if (space->used_bytes + bytes->size - offset > space->max_bytes)
        return FAIL(error, ST_SPILL_FULL, "--max-spill (%s) is full",
                    text_from_bytes(space->max_bytes, limit));
    charge(spill, spill->charged_bytes + bytes->size - offset);
    spill->offset = offset;
    start(spill, buffer_take(bytes), write_file, done);
    return ST_OK;
}

void spill_read(struct spill *spill, spill_done_fn *done) {
    start(spill, (struct buffer){0}, read_file, done);
}

struct spill *spill_create(struct spill_space *space, void *context) {
    struct spill *spill = malloc(sizeof *spill);
    if (spill) *spill = (struct spill){.space = space, .context = context, .descriptor = -1};
    return spill;
}

bool spill_is_busy(const struct spill *spill) {
    return spill->busy;
}

uint64_t spill_unread_bytes(const struct spill *spill) {
    return spill->unread_bytes;
}

int spill_descriptor(const struct spill *spill) {
    return spill->descriptor;
}
