#include "server/request/pair_source.h"

#include "model/match/pair.h"
#include "proto/archive/pair_list.h"
#include "proto/core/text.h"
#include "server/request/file_source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HELD_PART = 4 }; /* of --max-memory, for one request's features */

/* A file has no second, and a pair that has failed has neither. */
struct step {
    int64_t index;
    struct held_file *files[2];
    STAILQ_ENTRY(step) link;
};

static enum status add_step(struct inference *inference, struct held_file *first,
                            struct held_file *second, struct error *error) {
    struct pair_source *source = inference->state;
    struct step *step = malloc(sizeof *step);
    if (!step) return FAIL_MEMORY(error);
    *step = (struct step){inference->window.added, {held_file_hold(first), held_file_hold(second)}};
    STAILQ_INSERT_TAIL(&source->steps, step, link);
    return ST_OK;
}

static void remove_step(struct pair_source *source) {
    struct step *step = STAILQ_FIRST(&source->steps);
    STAILQ_REMOVE_HEAD(&source->steps, link);
    held_file_release(&source->files, step->files[0]);
    held_file_release(&source->files, step->files[1]);
    free(step);
}

static enum status add_file(struct inference *inference, const char *name, struct error *error) {
    struct pair_source *source = inference->state;
    struct held_file *file = held_files_add(&source->files, pair_list_plain_name(name));
    if (!file) return FAIL_MEMORY(error);
    if (source->file_count < 2 && !source->has_list)
        source->first_two[source->file_count] = held_file_hold(file);
    source->file_count++;
    return add_step(inference, file, NULL, error);
}

static void forget_first_two(struct pair_source *source) {
    for (int i = 0; i < 2; i++) {
        held_file_release(&source->files, source->first_two[i]);
        source->first_two[i] = NULL;
    }
}

static enum status check_pair(const struct inference *inference, const char *const names[2],
                              struct held_file *const files[2], struct error *error) {
    const struct pair_source *source = inference->state;
    for (int i = 0; i < 2; i++) {
        if (!files[i])
            return FAIL(error, ST_BAD_STREAM,
                        "no file named '%.256s' came before this pair; send each file before the "
                        "list that names it",
                        names[i]);
        if (files[i]->features) continue;
        return FAIL(error, files[i]->error.status, "in the %s file, %s", i ? "second" : "first",
                    files[i]->error.message);
    }
    return pair_check((struct features *[]){files[0]->features, files[1]->features},
                      inference->window.model, source->matcher.model, error);
}

static enum source_step add_pair(struct inference *inference, const char *const names[2],
                                 struct held_file *const files[2], struct unpacked_file *item,
                                 struct error *error) {
    if ((files[0] && !files[0]->is_done) || (files[1] && !files[1]->is_done)) return SOURCE_PENDING;
    bool is_sound = check_pair(inference, names, files, &item->error) == ST_OK;
    if (asprintf(&item->name, "%s %s", names[0], names[1]) < 0) {
        item->name = NULL;
        (void)FAIL_MEMORY(error);
    } else if (add_step(inference, is_sound ? files[0] : NULL, is_sound ? files[1] : NULL, error) ==
               ST_OK) {
        return SOURCE_ITEM;
    }
    unpacked_file_free(item);
    return SOURCE_ENDED;
}

/* SOURCE_ENDED with ST_OK is the end of the list alone. */
static enum source_step next_of_list(struct inference *inference, struct unpacked_file *item,
                                     struct error *error) {
    struct pair_source *source = inference->state;
    struct pair_line line;
    for (; source->list_offset < source->list.size; source->list_offset += line.bytes) {
        if (pair_list_read((struct slice){source->list.data, source->list.size},
                           source->list_offset, &line, error) != ST_OK)
            return SOURCE_ENDED;
        if (line.count == 1) held_files_forget(&source->files, line.names[0]);
        if (line.count < 2) continue;
        enum source_step step =
            add_pair(inference, (const char *[]){line.names[0], line.names[1]},
                     (struct held_file *[]){held_files_find(&source->files, line.names[0]),
                                            held_files_find(&source->files, line.names[1])},
                     item, error);
        if (step == SOURCE_ITEM) source->list_offset += line.bytes;
        return step;
    }
    buffer_free(&source->list);
    source->list_offset = 0;
    return SOURCE_ENDED;
}

static enum status refuse_count(int64_t files, struct error *error) {
    return FAIL(
        error, ST_BAD_STREAM,
        "/match takes a form or a tar of two files, and this has %s; send them as in curl -F "
        "a=@a.jpg -F b=@b.jpg, or for many pairs add a pairs.txt after the files",
        files > 2 ? "more"
        : files   ? "one"
                  : "none");
}

static enum source_step next_at_end(struct inference *inference, struct unpacked_file *item,
                                    struct error *error) {
    struct pair_source *source = inference->state;
    if (source->has_list || source->has_lone_pair) return SOURCE_ENDED;
    if (source->file_count != 2) {
        refuse_count(source->file_count, error);
        return SOURCE_ENDED;
    }
    struct held_file **files = source->first_two;
    enum source_step step =
        add_pair(inference, (const char *[]){files[0]->name, files[1]->name}, files, item, error);
    source->has_lone_pair = step == SOURCE_ITEM;
    return step;
}

/* Sets *is_item unless the file is a list. */
static enum status receive(struct inference *inference, struct unpacked_file *file, bool *is_item,
                           struct error *error) {
    struct pair_source *source = inference->state;
    if (!inference->window.subscriber.is_stream) return refuse_count(file->bytes.size > 0, error);
    *is_item = !pair_list_recognise(file->name);
    if (*is_item) return add_file(inference, file->name, error);
    if (file->error.status != ST_OK) *error = file->error;
    source->has_list = true;
    forget_first_two(source);
    source->list = buffer_take(&file->bytes);
    return error->status;
}

static enum source_step next(struct inference *inference, struct unpacked_file *file,
                             struct error *error) {
    struct pair_source *source = inference->state;
    if (source->awaits_matcher) return SOURCE_PENDING;
    for (;;) {
        enum source_step step = next_of_list(inference, file, error);
        if (step != SOURCE_ENDED || error->status != ST_OK) return step;
        if (source->has_body_ended) return next_at_end(inference, file, error);
        step = file_source_next(inference, file, error);
        if (inference->window.subscriber.is_stream)
            inference->window.source_bytes += source->files.bytes;
        if (step == SOURCE_PENDING || error->status != ST_OK) return step;
        source->has_body_ended = step == SOURCE_ENDED;
        bool is_item = false;
        if (step == SOURCE_ITEM && receive(inference, file, &is_item, error) == ST_OK && is_item)
            return SOURCE_ITEM;
        unpacked_file_free(file);
        *file = (struct unpacked_file){0};
        if (error->status != ST_OK) return SOURCE_ENDED;
    }
}

static void fill(struct inference *inference, int64_t index, struct job *job) {
    struct pair_source *source = inference->state;
    struct step *step = STAILQ_FIRST(&source->steps);
    while (step->index != index) step = STAILQ_NEXT(step, link);
    if (!step->files[1]) {
        job->gives_features = job->keeps_outputs = true;
        job->options.dtype = REPLY_FLOAT32;
        *job->options.outputs = '\0';
        return;
    }
    if (source->matcher.model) job_change_model(job, source->matcher.model);
    job->pair = (struct pair){
        {features_hold(step->files[0]->features), features_hold(step->files[1]->features)},
        source->options,
        source->matcher.model != NULL};
}

static enum status open_source(struct inference *inference, struct error *error) {
    struct pair_source *source = inference->state;
    STAILQ_INIT(&source->steps);
    return file_source_open(inference, error);
}

const struct item_source pair_source = {open_source, next, fill, file_source_close};

static enum status keep_features(struct inference *inference, struct held_file *file,
                                 struct item *item, struct error *error) {
    struct pair_source *source = inference->state;
    struct job *job = &item->task.job;
    struct features *features = NULL;
    file->error = item->file.error;
    if (file->error.status == ST_OK && job->features)
        features = features_hold(job->features);
    else if (file->error.status == ST_OK)
        features_take(&job->result, &job->picture, &features, &file->error);
    held_file_finish(&source->files, file, features);
    size_t most_bytes =
        pool_usage(inference->window.dispatcher->config->pool).limit_bytes / HELD_PART;
    if (source->files.bytes <= most_bytes) return ST_OK;
    char limit[24];
    return FAIL(
        error, ST_ITEM_TOO_LARGE,
        "the features that this request holds are over %s, a quarter of --max-memory; let go of "
        "a file with a line that has only its name, or send fewer in each request",
        text_from_bytes(most_bytes, limit));
}

enum status pair_source_take(struct inference *inference, struct item *item, bool *is_pair,
                             struct error *error) {
    struct pair_source *source = inference->state;
    struct held_file **files = STAILQ_FIRST(&source->steps)->files;
    *is_pair = !files[0] || files[1];
    enum status status = *is_pair ? ST_OK : keep_features(inference, files[0], item, error);
    remove_step(source);
    return status;
}

void pair_source_dispose(struct inference *inference) {
    struct pair_source *source = inference->state;
    while (!STAILQ_EMPTY(&source->steps)) remove_step(source);
    forget_first_two(source);
    held_files_forget_all(&source->files);
    buffer_free(&source->list);
    model_ref_release(inference->window.dispatcher->registry, &source->matcher);
}
