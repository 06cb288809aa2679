#include "server/request/file_source.h"

#include "runtime/os/clock.h"
#include "server/request/frames/page_source.h"
#include "server/request/frames/video_source.h"
#include "server/request/upload.h"

#include <math.h>
#include <string.h>

static bool may_be_stream(const struct inference *inference) {
    const struct http_request *head = inference->request->head;
    const char *type = http_header(head, "Content-Type");
    return inference->protocol.stream_sink &&
           (head->chunked || (type && (strcasestr(type, "multipart/") || strcasestr(type, "tar"))));
}

/* Only the first bytes of a body show for certain whether it is a stream, which would wait for
 * room. A client that offers to keep them is judged by its headers. */
static bool offers_one_file(const struct inference *inference) {
    const struct http_request *head = inference->request->head;
    const struct scheduler_config *config = inference->window.dispatcher->config;
    return head->expects_continue && !may_be_stream(inference) && !head->chunked &&
           head->content_length <= config->limits.max_bytes &&
           head->content_length <= pool_usage(config->pool).limit_bytes;
}

enum status file_source_open(struct inference *inference, struct error *error) {
    struct upload *upload;
    if (offers_one_file(inference))
        TRY(inference_check_room(inference, inference->request->head->content_length, error));
    TRY(upload_create(&(struct upload_plan){inference->request, inference->window.dispatcher,
                                            inference->window.model->allocator,
                                            .is_opaque = !inference->protocol.stream_sink,
                                            inference_advance, inference,
                                            .takes_video = inference->frames.every > 0,
                                            .takes_gif = inference->frames.frames == FRAMES_ALL},
                      &upload, error));
    inference->source_state = upload;
    inference->is_untimed = may_be_stream(inference);
    return ST_OK;
}

void file_source_close(struct inference *inference) {
    upload_destroy(inference->source_state);
    inference->source_state = NULL;
}

/* MJPEG has no clock of its own. Without the camera's, a live feed goes by the daemon's, and a
 * recording has the rate that ffmpeg assumes. */
static void settle_time(struct inference *inference, struct frame *frame) {
    enum { ASSUMED_RATE = 25 };
    const struct window *window = &inference->window;
    double stamp_s = isfinite(frame->time_s)   ? frame->time_s
                     : *window->options.latest ? (double)clock_now_ns() / NS_PER_S
                                               : (double)window->added / ASSUMED_RATE;
    if (!window->added) inference->first_stamp_s = stamp_s;
    frame->time_s = stamp_s - inference->first_stamp_s;
}

static enum upload_state next_wanted(struct inference *inference, struct unpacked_file *file,
                                     struct error *error) {
    struct window *window = &inference->window;
    for (;; window_skip_to(window, window->added + 1)) {
        enum upload_state state =
            upload_next(inference->source_state, window->held_bytes, file, error);
        if (state != UPLOAD_FILE) return state;
        if (file->frame.has_time) settle_time(inference, &file->frame);
        if (inference->frames.every <= 1 || window->added % inference->frames.every == 0)
            return state;
        unpacked_file_free(file);
    }
}

static enum source_step next_of_stream(struct inference *inference, struct unpacked_file *file,
                                       struct error *error) {
    struct upload *upload = inference->source_state;
    struct window *window = &inference->window;
    if (inference->frames.frames == FRAMES_ALL) {
        error_set(error, ST_BAD_PARAMETER,
                  "frames=all is for one file; send it as the whole body, as in curl -T stack.tif");
        return SOURCE_ENDED;
    }
    if (!window->subscriber.is_stream && inference_become_stream(inference, error) != ST_OK)
        return SOURCE_ENDED;
    enum upload_state state = next_wanted(inference, file, error);
    window->source_bytes = upload_held_bytes(upload);
    inference->awaits_memory = upload_awaits_memory(upload);
    if (state != UPLOAD_ENDED) return state == UPLOAD_FILE ? SOURCE_ITEM : SOURCE_PENDING;
    inference->first_doubtful = upload_first_doubtful(upload);
    return SOURCE_ENDED;
}

/* A single file is admitted anew whenever it grows. */
static enum source_step await_lone_file(struct inference *inference, struct error *error) {
    struct upload *upload = inference->source_state;
    if (!upload_lone_bytes(upload)) return SOURCE_PENDING;
    if (inference_reserve(inference, upload_lone_bytes(upload), error) != ST_OK)
        return SOURCE_ENDED;
    inference->is_untimed = inference->request->head->chunked && upload_is_between_images(upload);
    return SOURCE_PENDING;
}

enum source_step file_source_next(struct inference *inference, struct unpacked_file *file,
                                  struct error *error) {
    struct upload *upload = inference->source_state;
    struct video_start video;
    if (!upload) return SOURCE_ENDED;
    if (upload_take_video(upload, &video)) {
        file_source_close(inference);
        return video_source_take_over(inference, &video, file, error);
    }
    if (upload_is_stream(upload)) return next_of_stream(inference, file, error);
    enum upload_state state = upload_next(upload, 0, file, error);
    if (state == UPLOAD_PENDING) return await_lone_file(inference, error);
    if (state == UPLOAD_ENDED) return SOURCE_ENDED;
    file_source_close(inference);
    inference->is_untimed = false;
    if (file->error.status != ST_OK)
        *error = file->error;
    else if (inference->frames.frames == FRAMES_ALL)
        return page_source_take_over(inference, file, error);
    else if (inference_reserve(inference, file->bytes.capacity, error) == ST_OK)
        return SOURCE_ITEM;
    unpacked_file_free(file);
    return SOURCE_ENDED;
}

const struct item_source file_source = {file_source_open, file_source_next,
                                        .close = file_source_close};
