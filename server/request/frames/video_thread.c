#include "server/request/frames/video_thread.h"

#include "proto/core/text.h"
#include "runtime/os/module.h"
#include "runtime/os/thread.h"
#include "server/request/window.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_UNREAD_BYTES = 256 << 10,
    MAX_READY = 2,        /* frames with pixels, of a video that can wait */
    MAX_LIVE_READY = 64,  /* of which only the newest has pixels */
    BASE_BYTES = 2 << 20, /* that a demuxer and a decoder take for any size */
    RETRY_MS = 25,
};

struct video_thread {
    uv_async_t wake; /* first, so that it converts */
    struct video_plan plan;
    pthread_t id;
    int descriptor; /* the spill's */

    /* The thread's. */
    struct buffer input;
    struct slice unread;
    uint64_t frame_bytes;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct buffer arrived;
    bool has_all_input, is_destroyed, lacks_memory, has_ended;
    struct error input_outcome, outcome;
    size_t reserved_bytes;
    uint64_t frame_began_ns; /* by used_ns; 0 while there is no frame in hand */
    int first_ready, ready_count;
    struct ready_frame {
        int64_t index;
        struct unpacked_file file;
    } ready[MAX_LIVE_READY];
};

static struct ready_frame *ready_at(struct video_thread *thread, int place) {
    return &thread->ready[(thread->first_ready + place) % MAX_LIVE_READY];
}

static struct ready_frame pop_ready(struct video_thread *thread) {
    struct ready_frame first = *ready_at(thread, 0);
    thread->first_ready = (thread->first_ready + 1) % MAX_LIVE_READY;
    thread->ready_count--;
    return first;
}

static void drop_ready(struct video_thread *thread) {
    struct ready_frame first = pop_ready(thread);
    unpacked_file_free(&first.file);
}

/* The processor time that it has had. For while it runs. */
static uint64_t used_ns(pthread_t id) {
    clockid_t clock;
    struct timespec used = {0};
    if (pthread_getcpuclockid(id, &clock) == 0) clock_gettime(clock, &used);
    return (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
}

static void await_change(struct video_thread *thread) {
    pthread_cond_wait(&thread->changed, &thread->lock);
}

static enum status unlock_and_check(struct video_thread *thread, struct error *error) {
    bool is_destroyed = thread->is_destroyed;
    pthread_mutex_unlock(&thread->lock);
    return is_destroyed ? FAIL(error, ST_CANCELLED, "the request has ended") : ST_OK;
}

/* The two buffers swap, so that neither is allocated again. */
static enum status renew_input(struct video_thread *thread, struct error *error) {
    pthread_mutex_lock(&thread->lock);
    while (!thread->arrived.size && !thread->has_all_input && !thread->is_destroyed)
        await_change(thread);
    struct buffer spare = thread->input;
    thread->input = thread->arrived;
    thread->unread = (struct slice){thread->input.data, thread->input.size};
    thread->arrived = spare;
    thread->arrived.size = 0;
    if (!thread->unread.size) *error = thread->input_outcome;
    TRY(unlock_and_check(thread, error));
    if (thread->unread.size >= MAX_UNREAD_BYTES) uv_async_send(&thread->wake);
    return thread->unread.size ? ST_OK : error->status;
}

static enum status read_arrived(struct video_thread *thread, struct buffer *into,
                                struct error *error) {
    if (!thread->unread.size) TRY(renew_input(thread, error));
    struct slice piece = slice_take(&thread->unread, into->capacity);
    if (piece.size) memcpy(into->data, piece.data, piece.size);
    into->size = piece.size;
    return ST_OK;
}

static enum status read_spilled(struct video_thread *thread, uint64_t offset, struct buffer *into,
                                struct error *error) {
    char cause[128];
    pthread_mutex_lock(&thread->lock);
    TRY(unlock_and_check(thread, error));
    if (offset >= thread->plan.request.file_bytes) return ST_OK;
    ssize_t size = pread(thread->descriptor, into->data, into->capacity, (off_t)offset);
    if (size < 0)
        return FAIL(error, ST_INTERNAL, "cannot read the video back from --spill-folder: %s",
                    strerror_r(errno, cause, sizeof cause));
    into->size = (size_t)size;
    return ST_OK;
}

static enum status read_input(void *context, uint64_t offset, struct buffer *into,
                              struct error *error) {
    struct video_thread *thread = context;
    char limit[24];
    if (thread->frame_bytes > thread->plan.max_frame_bytes)
        return FAIL(error, ST_BODY_TOO_LARGE,
                    "the video goes on for over %s without a frame; check it, or raise --max-body",
                    text_from_bytes(thread->plan.max_frame_bytes, limit));
    if (into->capacity > thread->plan.max_frame_bytes)
        into->capacity = thread->plan.max_frame_bytes;
    TRY(thread->plan.spill ? read_spilled(thread, offset, into, error)
                           : read_arrived(thread, into, error));
    thread->frame_bytes += into->size;
    return ST_OK;
}

/* The loop decides when it has waited long enough, and then destroys it. */
static enum status await_memory(struct video_thread *thread, struct error *error) {
    uint64_t until_ns = clock_now_ns() + RETRY_MS * NS_PER_MS;
    pthread_mutex_lock(&thread->lock);
    thread->lacks_memory = true;
    uv_async_send(&thread->wake);
    while (!thread->is_destroyed && condition_wait_until(&thread->changed, &thread->lock, until_ns))
        continue;
    return unlock_and_check(thread, error);
}

static enum status note_memory(struct video_thread *thread, size_t reserved_bytes,
                               struct error *error) {
    pthread_mutex_lock(&thread->lock);
    thread->lacks_memory = false;
    thread->reserved_bytes += reserved_bytes;
    return unlock_and_check(thread, error);
}

static enum status reserve(void *context, size_t bytes, struct error *error) {
    struct video_thread *thread = context;
    struct allocator *allocator = thread->plan.allocator;
    while (!allocator->reserve(allocator, bytes)) TRY(await_memory(thread, error));
    return note_memory(thread, bytes, error);
}

static enum status allocate(void *context, struct buffer *buffer, size_t bytes,
                            struct error *error) {
    struct video_thread *thread = context;
    buffer->allocator = thread->plan.allocator;
    while (!buffer_enlarge(buffer, bytes)) TRY(await_memory(thread, error));
    return note_memory(thread, 0, error);
}

/* A live feed never waits, since its next frames would grow old in the socket. */
static void make_room(struct video_thread *thread, const struct unpacked_file *newer) {
    if (!thread->plan.request.is_live) {
        while (thread->ready_count >= MAX_READY && !thread->is_destroyed) await_change(thread);
        return;
    }
    if (thread->ready_count == MAX_LIVE_READY) drop_ready(thread);
    if (!thread->ready_count || !newer->bytes.size) return;
    struct unpacked_file *older = &ready_at(thread, thread->ready_count - 1)->file;
    buffer_free(&older->bytes);
    if (older->error.status == ST_OK) window_explain_superseded(&older->error);
}

static enum status take(void *context, int64_t index, struct unpacked_file *file,
                        struct error *error) {
    struct video_thread *thread = context;
    thread->frame_bytes = 0;
    pthread_mutex_lock(&thread->lock);
    if (file) make_room(thread, file);
    if (file && thread->is_destroyed) {
        unpacked_file_free(file);
    } else if (file) {
        *ready_at(thread, thread->ready_count++) = (struct ready_frame){index, *file};
        uv_async_send(&thread->wake);
    }
    thread->frame_began_ns = used_ns(pthread_self());
    return unlock_and_check(thread, error);
}

static enum status decode(struct video_thread *thread, struct error *error) {
    const void *module;
    struct error cause;
    if (module_open("libsaccade_video.so", "saccade_video", &module, &cause) != ST_OK)
        return cause.status == ST_TOO_MANY_CONNECTIONS
                   ? FAIL(error, ST_TOO_MANY_CONNECTIONS,
                          "the server has no file descriptor left to load its video decoder; retry "
                          "shortly")
                   : FAIL(error, ST_UNSUPPORTED_FORMAT,
                          "this server has no video decoder; " VIDEO_ADVICE
                          ". MJPEG, as ffmpeg -f mpjpeg writes it, needs none. The cause: %s",
                          cause.message);
    pthread_mutex_lock(&thread->lock);
    thread->frame_began_ns = used_ns(pthread_self());
    pthread_mutex_unlock(&thread->lock);
    TRY(reserve(thread, BASE_BYTES, error));
    return ((const struct video_module *)module)->decode(&thread->plan.request, error);
}

static void *run(void *context) {
    struct video_thread *thread = context;
    struct allocator *allocator = thread->plan.allocator;
    struct error outcome = {ST_OK};
    pthread_setname_np(pthread_self(), "video");
    decode(thread, &outcome);
    pthread_mutex_lock(&thread->lock);
    allocator->unreserve(allocator, thread->reserved_bytes);
    thread->reserved_bytes = thread->frame_began_ns = 0;
    thread->outcome = outcome;
    thread->has_ended = true;
    uv_async_send(&thread->wake);
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

static void on_closed(uv_handle_t *handle) {
    struct video_thread *thread = (struct video_thread *)handle;
    spill_destroy(thread->plan.spill);
    buffer_free(&thread->input);
    buffer_free(&thread->arrived);
    pthread_cond_destroy(&thread->changed);
    pthread_mutex_destroy(&thread->lock);
    free(thread);
}

static void close_if_ended(struct video_thread *thread) {
    pthread_mutex_lock(&thread->lock);
    bool has_ended = thread->has_ended;
    pthread_mutex_unlock(&thread->lock);
    if (!has_ended) return;
    pthread_join(thread->id, NULL);
    uv_close((uv_handle_t *)&thread->wake, on_closed);
}

static void on_wake(uv_async_t *wake) {
    struct video_thread *thread = (struct video_thread *)wake;
    if (thread->is_destroyed)
        close_if_ended(thread);
    else
        thread->plan.on_change(thread->plan.context);
}

enum status video_thread_start(const struct video_plan *plan, struct video_thread **started,
                               struct error *error) {
    struct video_thread *thread = calloc(1, sizeof *thread);
    if (!thread || uv_async_init(plan->loop, &thread->wake, on_wake) != 0) {
        free(thread);
        return FAIL_MEMORY(error);
    }
    thread->plan = *plan;
    thread->plan.request.host = (struct video_host){read_input, reserve, allocate, take, thread};
    if (plan->spill) thread->descriptor = spill_descriptor(plan->spill);
    pthread_mutex_init(&thread->lock, NULL);
    condition_init(&thread->changed);
    if (thread_start(&thread->id, run, thread, error) == ST_OK) {
        *started = thread;
        return ST_OK;
    }
    thread->plan.spill = NULL;
    uv_close((uv_handle_t *)&thread->wake, on_closed);
    return error->status;
}

static void unlock_and_signal(struct video_thread *thread) {
    pthread_mutex_unlock(&thread->lock);
    pthread_cond_signal(&thread->changed);
}

void video_thread_destroy(struct video_thread *thread) {
    if (!thread) return;
    pthread_mutex_lock(&thread->lock);
    thread->is_destroyed = true;
    while (thread->ready_count) drop_ready(thread);
    unlock_and_signal(thread);
    close_if_ended(thread);
}

void video_thread_add(struct video_thread *thread, struct slice data) {
    pthread_mutex_lock(&thread->lock);
    if (!thread->has_all_input) buffer_append(&thread->arrived, data.data, data.size);
    if (thread->arrived.failed) {
        (void)FAIL_MEMORY(&thread->input_outcome);
        thread->has_all_input = true;
    }
    unlock_and_signal(thread);
}

void video_thread_end_input(struct video_thread *thread, const struct error *outcome) {
    pthread_mutex_lock(&thread->lock);
    if (!thread->has_all_input) thread->input_outcome = *outcome;
    thread->has_all_input = true;
    unlock_and_signal(thread);
}

enum video_step video_thread_next(struct video_thread *thread, int64_t *index,
                                  struct unpacked_file *file, struct error *error) {
    pthread_mutex_lock(&thread->lock);
    if (thread->ready_count) {
        struct ready_frame first = pop_ready(thread);
        *index = first.index;
        *file = first.file;
        unlock_and_signal(thread);
        return VIDEO_FRAME;
    }
    bool has_ended = thread->has_ended;
    if (has_ended) *error = thread->outcome;
    pthread_mutex_unlock(&thread->lock);
    return has_ended ? VIDEO_ENDED : VIDEO_PENDING;
}

struct video_progress video_thread_progress(struct video_thread *thread) {
    pthread_mutex_lock(&thread->lock);
    struct video_progress progress = {thread->arrived.size < MAX_UNREAD_BYTES, thread->lacks_memory,
                                      thread->reserved_bytes};
    if (thread->frame_began_ns) progress.busy_ns = used_ns(thread->id) - thread->frame_began_ns;
    for (int i = 0; i < thread->ready_count; i++)
        progress.held_bytes += ready_at(thread, i)->file.bytes.capacity;
    pthread_mutex_unlock(&thread->lock);
    return progress;
}
