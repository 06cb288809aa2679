/* The body goes to the video's thread as it arrives, or first to a spill file if it needs seeking.
 */
#include "server/request/frames/video_source.h"

#include "runtime/os/clock.h"
#include "server/request/frames/video_thread.h"

#include <stdlib.h>

enum {
    MAX_UNSPILLED_BYTES = 1 << 20,
    MAX_UNSUBMITTED = 3, /* Frames are far larger than files, and the thread has more ready. */
};

struct video {
    struct inference *inference;
    struct container container;
    struct video_thread *thread;
    struct error failure; /* outside the thread */

    /* Until the thread starts. */
    struct spill *spill;
    struct buffer unspilled;

    struct attempt attempt;
    uint64_t refused_ns; /* since when it has waited for others' memory */
};

static void pace_client(const struct video *video) {
    request_pause(video->inference->request, video->thread
                                                 ? !video_thread_progress(video->thread).wants_input
                                                 : video->unspilled.size >= MAX_UNSPILLED_BYTES);
}

static void on_change(void *context) {
    const struct video *video = context;
    pace_client(video);
    inference_advance(video->inference);
}

static void add(struct video *video, struct slice data) {
    if (video->thread)
        video_thread_add(video->thread, data);
    else
        buffer_append(&video->unspilled, data.data, data.size);
}

static void on_data(void *context, struct slice data) {
    add(context, data);
    on_change(context);
}

static void end_input(struct video *video, const struct error *outcome) {
    if (video->thread)
        video_thread_end_input(video->thread, outcome);
    else if (video->failure.status == ST_OK)
        video->failure = *outcome;
}

static void on_end(void *context, const struct error *outcome) {
    end_input(context, outcome);
    on_change(context);
}

static enum status start_thread(struct video *video, struct error *error) {
    const struct window *window = &video->inference->window;
    const struct scheduler_config *config = window->dispatcher->config;
    struct video_plan plan = {{video->container,
                               video->spill ? spill_unread_bytes(video->spill) : 0,
                               video->inference->frames.every, config->limits.max_pixels,
                               .is_live = *window->options.latest},
                              window->dispatcher->loop,
                              pool_allocator(config->pool),
                              config->limits.max_bytes,
                              video->spill,
                              on_change,
                              video};
    TRY(video_thread_start(&plan, &video->thread, error));
    video->spill = NULL;
    return ST_OK;
}

static enum status explain_full_spill(struct error *error) {
    error_set(error, error->status,
              "this video cannot be read until all of it has arrived, and %s; move an MP4's index "
              "first, with ffmpeg -movflags faststart",
              error->message);
    return error->status;
}

static void on_spilled(void *context, struct buffer bytes, const struct error *outcome) {
    struct video *video = context;
    buffer_free(&bytes);
    if (outcome->status != ST_OK) {
        video->failure = *outcome;
        explain_full_spill(&video->failure);
    }
    on_change(video);
}

static enum status advance_spill(struct video *video, struct error *error) {
    if (video->unspilled.failed) return FAIL_MEMORY(error);
    if (spill_is_busy(video->spill)) return ST_OK;
    if (!video->unspilled.size)
        return video->inference->request->has_body_ended ? start_thread(video, error) : ST_OK;
    if (spill_write(video->spill, &video->unspilled, 0, on_spilled, error) != ST_OK)
        return explain_full_spill(error);
    pace_client(video);
    return ST_OK;
}

/* Its own items will make room as they finish; after that only other clients can. The thread tries
 * again by itself, and is given time for that. */
static enum status review_memory(struct video *video, bool lacks_memory, struct error *error) {
    enum { LEAST_WAIT_MS = 200 };
    struct window *window = &video->inference->window;
    video->inference->awaits_memory = lacks_memory;
    if (!lacks_memory || window->count) video->refused_ns = 0;
    if (!video->refused_ns) {
        video->attempt = attempt_begin(window->dispatcher, video->inference->stream_bytes);
        /* What the backlog has yet to count of its own would pass for another client's. */
        bool is_counted = video->inference->stream_bytes >= window->source_bytes;
        if (lacks_memory && !window->count && is_counted) video->refused_ns = clock_now_ns();
        return ST_OK;
    }
    if (clock_now_ns() - video->refused_ns < LEAST_WAIT_MS * NS_PER_MS ||
        memory_is_worth_waiting_for(window->dispatcher, window->source_bytes, video->refused_ns))
        return ST_OK;
    (void)FAIL_MEMORY(error);
    attempt_explain(&video->attempt, window->dispatcher, error);
    return error->status;
}

static enum status review_thread(struct video *video, struct error *error) {
    struct window *window = &video->inference->window;
    struct video_progress progress = video_thread_progress(video->thread);
    double limit_s = window->dispatcher->watchdog->limit_s;
    /* It has had what it waited for, so any refusal now is a new one. */
    if (progress.held_bytes != window->source_bytes) video->refused_ns = 0;
    window->source_bytes = progress.held_bytes;
    if ((double)progress.busy_ns > limit_s * NS_PER_S)
        return FAIL(error, ST_MODEL_HUNG,
                    "a frame of the video has taken over %g s to decode; check the video, or raise "
                    "--hang-timeout-s",
                    limit_s);
    return review_memory(video, progress.lacks_memory, error);
}

static enum source_step next_frame(struct inference *inference, struct unpacked_file *file,
                                   struct error *error) {
    struct video *video = inference->source_state;
    if (video->failure.status != ST_OK) {
        *error = video->failure;
        return SOURCE_ENDED;
    }
    if (!video->thread) return advance_spill(video, error) == ST_OK ? SOURCE_PENDING : SOURCE_ENDED;
    const struct window *window = &inference->window;
    if (!*window->options.latest && window->count - window->submitted >= MAX_UNSUBMITTED)
        return SOURCE_PENDING;
    int64_t index;
    enum video_step step = video_thread_next(video->thread, &index, file, error);
    if (step == VIDEO_ENDED) return SOURCE_ENDED;
    if (step == VIDEO_PENDING)
        return review_thread(video, error) == ST_OK ? SOURCE_PENDING : SOURCE_ENDED;
    video->refused_ns = 0;
    window_skip_to(&inference->window, index);
    return SOURCE_ITEM;
}

static void close_video(struct inference *inference) {
    struct video *video = inference->source_state;
    request_read(inference->request, (struct body_reader){0});
    request_pause(inference->request, false);
    video_thread_destroy(video->thread);
    spill_destroy(video->spill);
    buffer_free(&video->unspilled);
    free(video);
    inference->source_state = NULL;
}

static enum status begin(struct inference *inference, const struct video_start *start,
                         struct error *error) {
    static const struct item_source video_source = {.next = next_frame, .close = close_video};
    TRY(inference_become_stream(inference, error));
    struct video *video = malloc(sizeof *video);
    if (!video) return FAIL_MEMORY(error);
    *video = (struct video){inference, start->container};
    inference->source_state = video;
    inference->protocol.source = &video_source;
    if (!start->container.needs_seeking)
        TRY(start_thread(video, error));
    else if (!(video->spill = spill_create(&inference->window.dispatcher->spill, video)))
        return FAIL_MEMORY(error);
    add(video, (struct slice){start->bytes.data, start->bytes.size});
    if (inference->request->has_body_ended) end_input(video, &start->outcome);
    request_read(inference->request, (struct body_reader){on_data, on_end, video});
    pace_client(video);
    return ST_OK;
}

enum source_step video_source_take_over(struct inference *inference, struct video_start *start,
                                        struct unpacked_file *file, struct error *error) {
    enum status status = begin(inference, start, error);
    buffer_free(&start->bytes);
    return status == ST_OK ? next_frame(inference, file, error) : SOURCE_ENDED;
}
