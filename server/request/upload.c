/* One plain file, the usual body, is gathered on the loop and never meets the unpacker, unless it
 * is so large that moving it as it grows would hold up other clients. If its length is known, the
 * socket is read straight into it. It is watched as it arrives, for a second image. */
#include "server/request/upload.h"

#include "proto/http/content_coding.h"
#include "runtime/os/clock.h"
#include "server/request/out_of_memory.h"

#include <stdlib.h>

enum {
    MAX_ARRIVED_BYTES = 256 << 10,
    MAX_LOOP_FILE_BYTES = 16 << 20,
    MAX_LOOP_KNOWN_BYTES = 64 << 20, /* Up to here, a file of known length moves only once. */
    RETRY_MS = 25,
    TURN_FILES = 16,
    TURN_STEPS = 128, /* each handles at most 64 KiB, so that uploads take turns on the pool */
};

struct upload {
    uv_work_t work; /* first, so that it converts to the upload */
    struct upload_plan plan;
    struct unpack_options options;
    size_t held_bytes;
    struct attempt attempt; /* the last turn */
    uint64_t refused_ns;    /* since when this file has waited for others' memory */
    uint64_t retry_ns;
    bool declares_gzip, is_stream, is_lone, is_video, busy, destroyed;

    enum body_kind kind;
    struct container container;
    struct buffer arrived, plain_file;
    struct image_sequence watch;
    bool ended;
    struct error outcome; /* a failure outside the unpacker */

    /* While it is busy, the pool thread's. */
    struct unpacker *unpacker;
    struct buffer input;
    struct slice unread;
    bool input_is_last;
    size_t window_bytes;
    size_t ahead_bytes; /* of the files before the one that is being gathered */
    enum unpack_step last_step;
    struct error unpack_outcome;
    int file_count, files_taken;
    struct unpacked_file files[]; /* TURN_FILES, which most uploads never touch */
};

static void release(struct upload *upload) {
    while (upload->files_taken < upload->file_count)
        unpacked_file_free(&upload->files[upload->files_taken++]);
    unpacker_destroy(upload->unpacker);
    buffer_free(&upload->input);
    buffer_free(&upload->arrived);
    buffer_free(&upload->plain_file);
    free(upload);
}

void upload_destroy(struct upload *upload) {
    if (!upload) return;
    request_read(upload->plan.request, (struct body_reader){0});
    request_pause(upload->plan.request, false);
    upload->destroyed = true;
    if (!upload->busy) release(upload);
}

static void begin_attempt(struct upload *upload) {
    size_t own_bytes = upload->is_stream ? upload->held_bytes : upload->plan.request->share.bytes;
    upload->attempt = attempt_begin(upload->plan.dispatcher, own_bytes);
}

static enum status lack_memory(struct upload *upload, struct error *error) {
    buffer_free(&upload->plain_file);
    error->status = ST_OUT_OF_MEMORY;
    attempt_explain(&upload->attempt, upload->plan.dispatcher, error);
    return error->status;
}

static enum status leave_to_unpacker(struct upload *upload, struct error *error) {
    upload->unpacker = unpacker_resume_file(&upload->options, &upload->plain_file, &upload->watch);
    if (!upload->unpacker) return lack_memory(upload, error);
    upload->is_stream = unpacker_is_stream(upload->unpacker);
    upload->is_lone = !upload->is_stream;
    upload->last_step = UNPACK_WORKED;
    return ST_OK;
}

static bool shows_several_images(struct upload *upload) {
    struct slice file = {upload->plain_file.data, upload->plain_file.size};
    return !upload->options.is_opaque && image_sequence_watch(&upload->watch, file, upload->ended);
}

static enum status gather(struct upload *upload, struct slice data, struct error *error) {
    struct unpack_options *options = &upload->options;
    struct pool *pool = upload->plan.dispatcher->config->pool;
    uint64_t limit_bytes = pool_usage(pool).limit_bytes;
    if (!upload->plain_file.size)
        options->body_bytes = unpack_claim_of_file(
            options, data,
            limit_bytes < options->max_file_bytes ? limit_bytes : options->max_file_bytes);
    TRY(unpack_check_size("body", options->body_bytes, options->max_file_bytes, error));
    begin_attempt(upload);
    if (options->body_bytes > limit_bytes || upload->plain_file.size + data.size > limit_bytes) {
        pool_explain_excess(pool, error);
        return error->status;
    }
    return unpack_gather(&upload->plain_file, data, options->body_bytes)
               ? ST_OK
               : lack_memory(upload, error);
}

static enum status add_to_plain_file(struct upload *upload, struct slice data,
                                     struct error *error) {
    const struct unpack_options *options = &upload->options;
    const struct buffer *file = &upload->plain_file;
    bool is_in_place = data.data == (file->data ? file->data + file->size : NULL);
    if (is_in_place)
        upload->plain_file.size += data.size;
    else
        TRY(gather(upload, data, error));
    if (shows_several_images(upload)) return leave_to_unpacker(upload, error);
    TRY(unpack_check_size("body", upload->plain_file.size, options->max_file_bytes, error));
    bool is_large = options->body_bytes ? options->body_bytes > MAX_LOOP_KNOWN_BYTES
                                        : upload->plain_file.size > MAX_LOOP_FILE_BYTES;
    return is_large && !is_in_place ? leave_to_unpacker(upload, error) : ST_OK;
}

static enum status recognise(struct upload *upload, struct slice start, struct error *error) {
    upload->kind = unpack_recognise(start, upload->ended, upload->options.boundary);
    if (upload->kind == BODY_UNKNOWN_YET) return ST_OK;
    if (upload->declares_gzip && upload->kind != BODY_GZIP && start.size)
        return FAIL(error, ST_BAD_STREAM,
                    "Content-Encoding says gzip, but the body is not gzip data; compress it, or "
                    "drop the header");
    enum recognition video =
        upload->kind == BODY_FILE && upload->plan.takes_video
            ? container_recognise(start, upload->ended, upload->plan.takes_gif, &upload->container)
            : RECOGNISED_NO;
    upload->is_video = video == RECOGNISED_YES;
    if (video != RECOGNISED_NO) {
        upload->kind = BODY_UNKNOWN_YET; /* so that its bytes stay in `arrived` */
        return ST_OK;
    }
    upload->is_lone = upload->kind == BODY_FILE;
    if (upload->is_lone) return ST_OK;
    upload->unpacker = unpacker_create(&upload->options, upload->kind);
    return upload->unpacker ? ST_OK : FAIL_MEMORY(error);
}

static enum status add(struct upload *upload, struct slice data, struct error *error) {
    struct buffer *arrived = &upload->arrived;
    /* Most first pieces settle it, and a plain file's is then copied only once. */
    if (upload->kind == BODY_UNKNOWN_YET && !arrived->size) TRY(recognise(upload, data, error));
    if (upload->kind == BODY_FILE && !upload->unpacker)
        return add_to_plain_file(upload, data, error);
    buffer_append(arrived, data.data, data.size);
    if (arrived->failed) return FAIL_MEMORY(error);
    if (arrived->size >= MAX_ARRIVED_BYTES) request_pause(upload->plan.request, true);
    if (upload->kind != BODY_UNKNOWN_YET) return ST_OK;
    struct slice start = {arrived->data, arrived->size};
    TRY(recognise(upload, start, error));
    if (upload->kind != BODY_FILE) return ST_OK;
    request_pause(upload->plan.request, false);
    arrived->size = 0;
    return add_to_plain_file(upload, start, error);
}

static void on_data(void *context, struct slice data) {
    struct upload *upload = context;
    if (upload->outcome.status == ST_OK) add(upload, data, &upload->outcome);
    upload->plan.on_change(upload->plan.context);
}

static void on_end(void *context, const struct error *outcome) {
    struct upload *upload = context;
    upload->ended = true;
    if (upload->outcome.status == ST_OK) upload->outcome = *outcome;
    if (upload->outcome.status == ST_OK && upload->kind == BODY_UNKNOWN_YET)
        add(upload, (struct slice){0}, &upload->outcome);
    if (upload->outcome.status == ST_OK && !upload->unpacker && shows_several_images(upload))
        leave_to_unpacker(upload, &upload->outcome);
    upload->plan.on_change(upload->plan.context);
}

static const struct buffer *lend_room(void *context) {
    return &((struct upload *)context)->plain_file;
}

enum status upload_create(const struct upload_plan *plan, struct upload **created,
                          struct error *error) {
    const struct http_request *head = plan->request->head;
    enum content_coding coding;
    TRY(content_coding_of_body(head, plan->is_opaque ? CODING_DEFLATE : CODING_GZIP, &coding,
                               error));
    struct upload *upload = malloc(sizeof *upload + TURN_FILES * sizeof *upload->files);
    if (!upload) return FAIL_MEMORY(error);
    *upload =
        (struct upload){.plan = *plan,
                        .options = {plan->allocator, plan->dispatcher->config->limits.max_bytes,
                                    head->content_length, .is_opaque = plan->is_opaque},
                        .declares_gzip = coding == CODING_GZIP,
                        .is_lone = plan->is_opaque,
                        .kind = plan->is_opaque ? BODY_FILE : BODY_UNKNOWN_YET,
                        .plain_file = {plan->allocator},
                        .last_step = UNPACK_NEEDS_INPUT};
    multipart_declared_boundary(http_header(head, "Content-Type"), upload->options.boundary);
    request_read(plan->request, (struct body_reader){on_data, on_end, upload, lend_room});
    *created = upload;
    return ST_OK;
}

/* A file with none ahead of it may be of any size. */
static size_t room_bytes(const struct upload *upload) {
    if (!upload->ahead_bytes) return SIZE_MAX;
    return upload->ahead_bytes < upload->window_bytes ? upload->window_bytes - upload->ahead_bytes
                                                      : 0;
}

static void take_turn(uv_work_t *work) {
    struct upload *upload = (struct upload *)work;
    for (int i = 0; i < TURN_STEPS && upload->file_count < TURN_FILES; i++) {
        unpacker_limit_file(upload->unpacker, room_bytes(upload));
        upload->last_step =
            unpacker_step(upload->unpacker, &upload->unread, upload->input_is_last,
                          &upload->files[upload->file_count], &upload->unpack_outcome);
        if (upload->last_step == UNPACK_FILE)
            upload->ahead_bytes += upload->files[upload->file_count++].bytes.capacity;
        else if (upload->last_step != UNPACK_WORKED)
            break;
    }
}

static void on_turn_taken(uv_work_t *work, int cancelled) {
    (void)cancelled;
    struct upload *upload = (struct upload *)work;
    upload->busy = false;
    upload->is_stream = unpacker_is_stream(upload->unpacker);
    upload->is_lone = unpacker_is_one_file(upload->unpacker);
    upload->held_bytes = unpacker_held_bytes(upload->unpacker);
    for (int i = 0; i < upload->file_count; i++)
        upload->held_bytes += upload->files[i].bytes.capacity;
    if (upload->destroyed)
        release(upload);
    else
        upload->plan.on_change(upload->plan.context);
}

/* False if nothing new has arrived. The two buffers swap, so that neither is allocated again. */
static bool renew_input(struct upload *upload) {
    upload->input_is_last = upload->ended && upload->outcome.status == ST_OK;
    if (!upload->arrived.size && !upload->input_is_last) return false;
    struct buffer spare = upload->input;
    upload->input = upload->arrived;
    upload->unread = (struct slice){upload->input.data, upload->input.size};
    upload->arrived = spare;
    upload->arrived.size = 0;
    request_pause(upload->plan.request, false);
    return true;
}

static enum upload_state wait_or_fail(const struct upload *upload, struct error *error) {
    if (upload->outcome.status == ST_OK) return UPLOAD_PENDING;
    *error = upload->outcome;
    return UPLOAD_ENDED;
}

/* A stream's own items will make room as they finish; after that only other clients can. */
static void meet_refusal(struct upload *upload, size_t callers_bytes) {
    struct error error = {ST_OUT_OF_MEMORY};
    bool is_first = callers_bytes || !upload->refused_ns;
    if (is_first) upload->refused_ns = callers_bytes ? 0 : clock_now_ns();
    upload->last_step = UNPACK_WORKED;
    if (upload->is_stream &&
        (is_first || memory_is_worth_waiting_for(upload->plan.dispatcher, upload->held_bytes,
                                                 upload->refused_ns))) {
        upload->retry_ns = clock_now_ns() + RETRY_MS * NS_PER_MS;
        return;
    }
    attempt_explain(&upload->attempt, upload->plan.dispatcher, &error);
    unpacker_fail_file(upload->unpacker, &error);
}

static enum upload_state next_unpacked(struct upload *upload, size_t callers_bytes,
                                       struct unpacked_file *file, struct error *error) {
    if (upload->busy) return UPLOAD_PENDING;
    if (upload->files_taken < upload->file_count) {
        *file = upload->files[upload->files_taken++];
        upload->held_bytes -= file->bytes.capacity;
        upload->refused_ns = 0;
        return UPLOAD_FILE;
    }
    if (upload->last_step == UNPACK_ENDED) {
        *error = upload->unpack_outcome;
        return UPLOAD_ENDED;
    }
    if (upload->last_step == UNPACK_NEEDS_MEMORY) meet_refusal(upload, callers_bytes);
    if (upload->retry_ns && clock_now_ns() < upload->retry_ns) return UPLOAD_PENDING;
    if (upload->last_step == UNPACK_NEEDS_INPUT && !renew_input(upload))
        return wait_or_fail(upload, error);
    if (upload->last_step == UNPACK_NEEDS_ROOM && callers_bytes >= upload->ahead_bytes)
        return UPLOAD_PENDING;
    upload->ahead_bytes = callers_bytes;
    upload->file_count = upload->files_taken = 0;
    upload->window_bytes = upload->plan.dispatcher->streams.window_bytes;
    begin_attempt(upload);
    upload->busy = true;
    uv_queue_work(upload->plan.dispatcher->loop, &upload->work, take_turn, on_turn_taken);
    return UPLOAD_PENDING;
}

enum upload_state upload_next(struct upload *upload, size_t callers_bytes,
                              struct unpacked_file *file, struct error *error) {
    if (upload->unpacker) return next_unpacked(upload, callers_bytes, file, error);
    if (!upload->ended || upload->outcome.status != ST_OK) return wait_or_fail(upload, error);
    *file = (struct unpacked_file){.bytes = buffer_take(&upload->plain_file)};
    return UPLOAD_FILE;
}

bool upload_take_video(struct upload *upload, struct video_start *start) {
    if (!upload->is_video || upload->arrived.failed) return false;
    *start =
        (struct video_start){upload->container, buffer_take(&upload->arrived), upload->outcome};
    return true;
}

bool upload_is_stream(const struct upload *upload) {
    return upload->is_stream;
}

size_t upload_lone_bytes(const struct upload *upload) {
    size_t held = upload->plain_file.capacity + upload->held_bytes;
    if (!upload->is_lone) return 0;
    return held > upload->options.body_bytes ? held : upload->options.body_bytes;
}

bool upload_is_between_images(const struct upload *upload) {
    return !upload->ended && upload->watch.count;
}

bool upload_awaits_memory(const struct upload *upload) {
    return upload->refused_ns;
}

size_t upload_held_bytes(const struct upload *upload) {
    return upload->held_bytes;
}

uint64_t upload_first_doubtful(const struct upload *upload) {
    return unpacker_first_doubtful(upload->unpacker);
}
