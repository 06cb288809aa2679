/* Input is copied or inflated into `window`, a reader finds the members there, and their bytes are
 * gathered in `file`. Each step does one of these, the latest that it can. */
#include "proto/archive/unpack.h"

#include "proto/archive/gzip.h"
#include "proto/archive/images.h"
#include "proto/archive/tar.h"
#include "proto/core/text.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    WINDOW_BYTES = GZIP_STEP_BYTES,
    MAX_GZIP_START_BYTES = 1 << 20, /* read before its contents can be recognised */
    FIELD_SAMPLE_BYTES = 256,
};

struct unpacker {
    struct unpack_options options;
    enum body_kind kind; /* of what is under the gzip, if there is any */
    struct gzip_reader *gzip;
    struct buffer gzip_start; /* kept until the kind is known, since one file is gathered as sent */
    struct tar_reader tar;
    struct multipart_reader multipart;
    struct images_reader images;
    struct image_sequence watch; /* of a lone file, for a second image */

    char window[WINDOW_BYTES];
    struct slice unread;     /* of the window */
    struct slice ungathered; /* of the member */
    bool input_ended;
    struct error input_error; /* reported once the window has been read */
    bool ended;
    struct error outcome;
    size_t room_bytes;
    uint64_t given_files, verified_files;

    struct {
        enum { FILE_NONE, FILE_ARRIVING, FILE_INFLATING, FILE_READY } state;
        char name[MEMBER_NAME_BYTES];
        bool is_field;
        struct frame frame;
        uint64_t claimed_bytes;
        struct buffer bytes;
        struct gzip_file gzip;
        struct error error;
    } file;
};

static enum body_kind recognise_container(struct slice start, bool is_all, const char *boundary,
                                          struct multipart_reader *reader) {
    enum recognition multipart = multipart_recognise(start, boundary, reader);
    if (multipart == RECOGNISED_YES) return BODY_MULTIPART;
    enum recognition tar = tar_recognise(start);
    if (!is_all && (multipart == RECOGNISED_NOT_YET || tar == RECOGNISED_NOT_YET))
        return BODY_UNKNOWN_YET;
    return tar == RECOGNISED_YES ? BODY_TAR : BODY_FILE;
}

enum body_kind unpack_recognise(struct slice start, bool is_all, const char *boundary) {
    if (gzip_recognise(start) == RECOGNISED_YES) return BODY_GZIP;
    return recognise_container(start, is_all, boundary, NULL);
}

enum status unpack_check_size(const char *what, uint64_t bytes, uint64_t max_bytes,
                              struct error *error) {
    char limit[24];
    if (bytes <= max_bytes) return ST_OK;
    return FAIL(error, ST_BODY_TOO_LARGE,
                "the %s is over the limit of %s; send a smaller one or raise --max-body", what,
                text_from_bytes(max_bytes, limit));
}

uint64_t unpack_claim_of_file(const struct unpack_options *options, struct slice start,
                              uint64_t max_bytes) {
    bool may_be_many = !options->is_opaque && image_sequence_recognise(start);
    return may_be_many && options->body_bytes > max_bytes ? 0 : options->body_bytes;
}

/* A stated size is only a claim, believed in step with the bytes that have arrived. */
static size_t capacity_for(const struct buffer *file, size_t piece_bytes, uint64_t claimed_bytes) {
    enum { TRUSTED_BYTES = 4 << 20, TRUSTED_RATIO = 16, DOUBLED_BYTES = 16 << 20 };
    size_t now = file->capacity, needed = file->size + piece_bytes;
    if (needed <= now) return now;
    size_t capacity = now + (now < DOUBLED_BYTES ? now : now / 4);
    if (claimed_bytes >= needed) {
        size_t trusted = now ? now * TRUSTED_RATIO : TRUSTED_BYTES;
        capacity = claimed_bytes < trusted ? claimed_bytes : trusted;
    }
    return capacity > needed ? capacity : needed;
}

bool unpack_gather(struct buffer *file, struct slice piece, uint64_t claimed_bytes) {
    size_t capacity = capacity_for(file, piece.size, claimed_bytes);
    if (capacity > file->capacity && !buffer_enlarge(file, capacity)) return false;
    buffer_append(file, piece.data, piece.size);
    return true;
}

void unpacker_limit_file(struct unpacker *unpacker, size_t room_bytes) {
    unpacker->room_bytes = room_bytes;
}

uint64_t unpacker_first_doubtful(const struct unpacker *unpacker) {
    bool in_doubt = unpacker->gzip && unpacker->outcome.status == ST_BAD_STREAM &&
                    unpacker->verified_files < unpacker->given_files;
    return in_doubt ? unpacker->verified_files : UINT64_MAX;
}

static void note_verified_files(struct unpacker *unpacker) {
    if (unpacker->gzip && gzip_is_verified(unpacker->gzip))
        unpacker->verified_files = unpacker->given_files;
}

bool unpacker_is_stream(const struct unpacker *unpacker) {
    return unpacker->kind == BODY_TAR || unpacker->kind == BODY_MULTIPART ||
           unpacker->kind == BODY_IMAGES;
}

bool unpacker_is_one_file(const struct unpacker *unpacker) {
    return unpacker->kind == BODY_FILE;
}

size_t unpacker_held_bytes(const struct unpacker *unpacker) {
    return unpacker->file.bytes.capacity + unpacker->file.gzip.inflated.capacity +
           unpacker->images.held.capacity;
}

static struct slice file_bytes(const struct unpacker *unpacker) {
    return (struct slice){unpacker->file.bytes.data, unpacker->file.bytes.size};
}

/* In a stream the rest of the member is read and dropped; a lone file's need not be waited for. */
void unpacker_fail_file(struct unpacker *unpacker, const struct error *error) {
    if (unpacker->kind == BODY_IMAGES && unpacker->file.state == FILE_NONE) {
        unpacker->outcome = *error; /* There is no room even to find where the image ends. */
        unpacker->ended = true;
        return;
    }
    unpacker->file.error = *error;
    buffer_free(&unpacker->file.bytes);
    gzip_file_free(&unpacker->file.gzip);
    unpacker->ungathered.size = 0;
    if (unpacker->file.state == FILE_INFLATING || !unpacker_is_stream(unpacker))
        unpacker->file.state = FILE_READY;
}

static bool check_file_size(struct unpacker *unpacker, uint64_t bytes) {
    struct error error;
    if (unpack_check_size(unpacker_is_stream(unpacker) ? "file" : "body", bytes,
                          unpacker->options.max_file_bytes, &error) == ST_OK)
        return true;
    unpacker_fail_file(unpacker, &error);
    return false;
}

static void begin_file(struct unpacker *unpacker, const struct member_event *member) {
    unpacker->file.state = FILE_ARRIVING;
    snprintf(unpacker->file.name, sizeof unpacker->file.name, "%s", member->name);
    unpacker->file.is_field = member->is_field;
    unpacker->file.frame = (struct frame){member->is_frame, member->stamp_s};
    unpacker->file.claimed_bytes = member->claimed_bytes;
    unpacker->file.error.status = ST_OK;
    if (member->refusal)
        error_set(&unpacker->file.error, ST_UNSUPPORTED_FORMAT, "%s", member->refusal);
    else
        check_file_size(unpacker, member->claimed_bytes);
}

/* What has been gathered is then read again, an image at a time. */
static bool turns_out_several(struct unpacker *unpacker, bool is_all) {
    if (unpacker->kind != BODY_FILE || unpacker->options.is_opaque ||
        !image_sequence_watch(&unpacker->watch, file_bytes(unpacker), is_all))
        return false;
    unpacker->kind = BODY_IMAGES;
    unpacker->images.held = buffer_take(&unpacker->file.bytes);
    unpacker->file.state = FILE_NONE;
    return true;
}

static enum unpack_step gather(struct unpacker *unpacker) {
    struct buffer *bytes = &unpacker->file.bytes;
    struct slice piece = unpacker->ungathered;
    bool is_lone = unpacker->kind == BODY_FILE; /* Its last piece may show that it is not. */
    bool wanted = unpacker->file.error.status == ST_OK &&
                  (is_lone || check_file_size(unpacker, bytes->size + piece.size));
    uint64_t claimed_bytes = unpacker->file.claimed_bytes;
    if (wanted && capacity_for(bytes, piece.size, claimed_bytes) > unpacker->room_bytes)
        return UNPACK_NEEDS_ROOM;
    if (wanted && !unpack_gather(bytes, piece, claimed_bytes)) return UNPACK_NEEDS_MEMORY;
    unpacker->ungathered.size = 0;
    if (wanted && is_lone && !turns_out_several(unpacker, false))
        check_file_size(unpacker, bytes->size);
    return UNPACK_WORKED;
}

/* A browser sends a nameless empty part for a file input that was left empty, and macOS's tar puts
 * each file's attributes in an AppleDouble member beside it. */
static bool is_no_users_file(const struct unpacker *unpacker) {
    const char *name = unpacker->file.name, *slash = strrchr(name, '/');
    if (unpacker->kind == BODY_MULTIPART && !*name) return !unpacker->file.bytes.size;
    return strncmp(slash ? slash + 1 : name, "._", 2) == 0 &&
           slice_starts_with(file_bytes(unpacker), "\0\5\x16\7", 4);
}

static void end_file(struct unpacker *unpacker) {
    struct slice bytes = file_bytes(unpacker);
    unpacker->file.state = FILE_READY;
    if (unpacker->file.error.status != ST_OK || unpacker->options.is_opaque ||
        turns_out_several(unpacker, true))
        return;
    if (gzip_recognise(bytes) == RECOGNISED_YES) {
        unpacker->file.state = FILE_INFLATING;
    } else if (is_no_users_file(unpacker)) {
        buffer_free(&unpacker->file.bytes);
        unpacker->file.state = FILE_NONE;
    } else if (unpacker->file.is_field && slice_is_text(slice_take(&bytes, FIELD_SAMPLE_BYTES))) {
        /* It may be meant as a parameter, and results that ignored it would be wrong. */
        error_set(&unpacker->outcome, ST_BAD_PARAMETER,
                  "the form field '%.64s' is text, not a file; put parameters in the URL, as in "
                  "/infer?max_side=800, and send files as in curl -F file=@photo.jpg",
                  unpacker->file.name);
        unpacker->ended = true;
    }
}

static enum unpack_step inflate_file(struct unpacker *unpacker) {
    struct gzip_file *gzip = &unpacker->file.gzip;
    struct error error;
    uint64_t max_bytes = unpacker->options.max_file_bytes;
    size_t wanted = gzip_file_wanted_bytes(gzip, file_bytes(unpacker), max_bytes);
    if (wanted && unpacker->file.bytes.capacity + wanted > unpacker->room_bytes)
        return UNPACK_NEEDS_ROOM;
    enum status status = gzip_file_step(gzip, file_bytes(unpacker), max_bytes, &error);
    if (status == ST_OUT_OF_MEMORY) return UNPACK_NEEDS_MEMORY;
    if (status != ST_OK) {
        unpacker_fail_file(unpacker, &error);
    } else if (gzip->done) {
        buffer_free(&unpacker->file.bytes);
        unpacker->file.bytes = buffer_take(&gzip->inflated);
        gzip_file_free(gzip);
        unpacker->file.state = FILE_READY;
        unpacker->watch = (struct image_sequence){0};
        turns_out_several(unpacker, true);
    }
    return UNPACK_WORKED;
}

static enum unpack_step hand_over(struct unpacker *unpacker, struct unpacked_file *file) {
    file->name = strdup(unpacker->file.name);
    if (!file->name) return UNPACK_NEEDS_MEMORY;
    file->bytes = buffer_take(&unpacker->file.bytes);
    file->error = unpacker->file.error;
    file->frame = unpacker->file.frame;
    unpacker->file.state = FILE_NONE;
    unpacker->ended = !unpacker_is_stream(unpacker);
    unpacker->given_files++;
    note_verified_files(unpacker);
    return UNPACK_FILE;
}

/* UNPACK_NEEDS_INPUT if it needs more in the window. */
static enum unpack_step read_member(struct unpacker *unpacker) {
    struct member_event event = {MEMBER_NEEDS_INPUT};
    struct error *outcome = &unpacker->outcome;
    if (unpacker->kind == BODY_IMAGES &&
        !images_read(&unpacker->images, &unpacker->unread, unpacker->input_ended,
                     unpacker->options.max_file_bytes, &event))
        return UNPACK_NEEDS_MEMORY;
    if (unpacker->kind == BODY_TAR)
        tar_read(&unpacker->tar, &unpacker->unread, &event, outcome);
    else if (unpacker->kind == BODY_MULTIPART)
        multipart_read(&unpacker->multipart, &unpacker->unread, &event, outcome);
    else if (unpacker->kind == BODY_FILE && unpacker->unread.size)
        event = (struct member_event){MEMBER_DATA, slice_take(&unpacker->unread, WINDOW_BYTES)};
    unpacker->ended = outcome->status != ST_OK;
    if (event.step == MEMBER_BEGINS) begin_file(unpacker, &event);
    if (event.step == MEMBER_DATA) unpacker->ungathered = event.data;
    if (event.step == MEMBER_ENDS) end_file(unpacker);
    return unpacker->ended || event.step != MEMBER_NEEDS_INPUT ? UNPACK_WORKED : UNPACK_NEEDS_INPUT;
}

static void end_body(struct unpacker *unpacker) {
    bool ends_frame =
        unpacker->file.state == FILE_ARRIVING && multipart_end_frame(&unpacker->multipart);
    if (unpacker->kind == BODY_FILE || ends_frame) {
        end_file(unpacker);
        return;
    }
    bool is_tar = unpacker->kind == BODY_TAR;
    const char *what = is_tar ? "tar" : "multipart body";
    unpacker->ended = true;
    if (unpacker->kind == BODY_IMAGES) return; /* One that is cut short has its own line. */
    if (unpacker->input_error.status != ST_OK)
        unpacker->outcome = unpacker->input_error;
    else if (unpacker->file.state == FILE_ARRIVING && unpacker->file.frame.has_time)
        error_set(&unpacker->outcome, ST_BAD_STREAM, "the video is cut short; send all of it");
    else if (unpacker->file.state == FILE_ARRIVING)
        error_set(&unpacker->outcome, ST_BAD_STREAM,
                  "the %s is cut short inside '%.256s'; send all of it", what, unpacker->file.name);
    else if (is_tar ? !tar_is_complete(&unpacker->tar)
                    : !multipart_is_complete(&unpacker->multipart))
        error_set(&unpacker->outcome, ST_BAD_STREAM,
                  "the %s is cut short before its %s; send all of it", what,
                  is_tar ? "closing block of zeros" : "closing boundary");
}

/* One gzipped file starts over, to be gathered as it was sent and measured before it is inflated.
 */
static void begin_lone_file(struct unpacker *unpacker) {
    gzip_reader_destroy(unpacker->gzip);
    unpacker->gzip = NULL;
    unpacker->input_ended = false;
    unpacker->unread = (struct slice){unpacker->gzip_start.data, unpacker->gzip_start.size};
    begin_file(unpacker,
               &(struct member_event){.name = "", .claimed_bytes = unpacker->options.body_bytes});
}

static void recognise_window(struct unpacker *unpacker) {
    bool is_all = unpacker->input_ended || unpacker->gzip_start.size > MAX_GZIP_START_BYTES;
    unpacker->kind = recognise_container(unpacker->unread, is_all, unpacker->options.boundary,
                                         &unpacker->multipart);
    if (unpacker->gzip_start.failed) {
        (void)FAIL_MEMORY(&unpacker->outcome);
        unpacker->ended = true;
    } else if (unpacker->kind == BODY_FILE) {
        begin_lone_file(unpacker);
    }
}

static enum unpack_step fill_window(struct unpacker *unpacker, struct slice *input, bool is_last) {
    size_t kept = unpacker->unread.size; /* more than 0 only until the kind is known */
    char *to = unpacker->window + kept;
    struct slice offered = {input->data, input->size};
    offered = slice_take(&offered, WINDOW_BYTES - kept);
    size_t written = offered.size, used = offered.size;
    if (unpacker->gzip) {
        unpacker->input_ended = gzip_read(unpacker->gzip, &offered, to, WINDOW_BYTES - kept,
                                          &written, &unpacker->input_error) != ST_OK;
        used -= offered.size;
        note_verified_files(unpacker);
        if (unpacker->kind == BODY_UNKNOWN_YET)
            buffer_append(&unpacker->gzip_start, input->data, used);
    } else if (written) {
        memcpy(to, offered.data, written);
    }
    slice_take(input, used);
    unpacker->unread = (struct slice){unpacker->window, kept + written};
    if (!used && !written && !unpacker->input_ended) {
        if (!is_last) return UNPACK_NEEDS_INPUT;
        unpacker->input_ended = true;
        if (unpacker->gzip) gzip_check_complete(unpacker->gzip, &unpacker->input_error);
    }
    if (unpacker->kind == BODY_UNKNOWN_YET) recognise_window(unpacker);
    return UNPACK_WORKED;
}

enum unpack_step unpacker_step(struct unpacker *unpacker, struct slice *input, bool is_last,
                               struct unpacked_file *file, struct error *error) {
    if (unpacker->ended) {
        *error = unpacker->outcome;
        return UNPACK_ENDED;
    }
    if (unpacker->file.state == FILE_READY) return hand_over(unpacker, file);
    if (unpacker->file.state == FILE_INFLATING) return inflate_file(unpacker);
    if (unpacker->ungathered.size) return gather(unpacker);
    enum unpack_step step = read_member(unpacker);
    if (step != UNPACK_NEEDS_INPUT) return step;
    if (!unpacker->input_ended) return fill_window(unpacker, input, is_last);
    end_body(unpacker);
    return UNPACK_WORKED;
}

struct unpacker *unpacker_create(const struct unpack_options *options, enum body_kind kind) {
    struct unpacker *unpacker = calloc(1, sizeof *unpacker);
    if (!unpacker) return NULL;
    unpacker->options = *options;
    unpacker->room_bytes = SIZE_MAX;
    unpacker->file.bytes.allocator = unpacker->file.gzip.inflated.allocator = options->allocator;
    if (kind != BODY_GZIP || (unpacker->gzip = gzip_reader_create(WRAPPER_GZIP))) return unpacker;
    free(unpacker);
    return NULL;
}

struct unpacker *unpacker_resume_file(const struct unpack_options *options, struct buffer *start,
                                      const struct image_sequence *watch) {
    struct unpacker *unpacker = unpacker_create(options, BODY_FILE);
    if (!unpacker) return NULL;
    unpacker->kind = BODY_FILE;
    unpacker->file.bytes = buffer_take(start);
    unpacker->file.state = FILE_ARRIVING;
    unpacker->file.claimed_bytes = options->body_bytes;
    unpacker->watch = *watch;
    turns_out_several(unpacker, false);
    return unpacker;
}

void unpacker_destroy(struct unpacker *unpacker) {
    if (!unpacker) return;
    gzip_reader_destroy(unpacker->gzip);
    buffer_free(&unpacker->gzip_start);
    tar_reader_free(&unpacker->tar);
    buffer_free(&unpacker->images.held);
    buffer_free(&unpacker->file.bytes);
    gzip_file_free(&unpacker->file.gzip);
    free(unpacker);
}

void unpacked_file_free(struct unpacked_file *file) {
    free(file->name);
    file->name = NULL;
    buffer_free(&file->bytes);
}
