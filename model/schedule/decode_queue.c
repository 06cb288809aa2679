#include "model/schedule/decode_queue.h"

#include "model/schedule/overtaking.h"

#include <string.h>

enum { BATCHES_AHEAD = 4, MIN_ITEMS_AHEAD = 16 };

static bool has_undecoded(const struct model *model) {
    return model->schedule.undecoded.count || model->schedule.replacing.count;
}

static struct model **link_to(struct decode_queue *decode_queue, const struct model *model) {
    struct model **link = &decode_queue->models;
    while (*link && *link != model) link = &(*link)->schedule.next_to_decode;
    return link;
}

static void leave(struct decode_queue *decode_queue, struct model *model) {
    *link_to(decode_queue, model) = model->schedule.next_to_decode;
    model->schedule.next_to_decode = NULL;
}

static struct job *find_undecoded(const struct model *model, const char *latest) {
    struct job *job = job_list_find(&model->schedule.replacing, latest);
    return job ? job : job_list_find(&model->schedule.undecoded, latest);
}

bool decode_queue_would_replace(const struct model *model, const char *latest) {
    return find_undecoded(model, latest) || job_list_find(&model->schedule.ready, latest);
}

/* A ready job stays until its successor is ready too. Otherwise frames that came faster than they
 * decode would never run, and a damaged one would cost a good one. */
struct job *decode_queue_add(struct decode_queue *decode_queue, struct job *job) {
    struct schedule *schedule = &job->model->schedule;
    const char *latest = job->options.latest;
    struct job *old = find_undecoded(job->model, latest);
    job->serial = job->ticket = ++decode_queue->serials;
    if (old) {
        job_list_replace(old, job);
        return old;
    }
    if (!has_undecoded(job->model)) *link_to(decode_queue, NULL) = job->model;
    job_list_add(
        job_list_find(&schedule->ready, latest) ? &schedule->replacing : &schedule->undecoded, job);
    return NULL;
}

/* It stands for the size of the next to be decoded. NULL if none is ready. */
static const struct job *larger_end(const struct job_list *ready) {
    return ready->count && input_pixels(&ready->first->input) > input_pixels(&ready->last->input)
               ? ready->first
               : ready->last;
}

static int items_ahead(const struct decode_queue *decode_queue, struct model *model) {
    int consumers = model_is_on_gpu(model) ? __builtin_popcountll(model->placed.devices)
                                           : schedule_workers(&model->schedule);
    int batches = BATCHES_AHEAD * consumers;
    int items = batches * atomic_load(&model->verified.max_batch);
    if (items < MIN_ITEMS_AHEAD) items = MIN_ITEMS_AHEAD;
    const struct job *typical = larger_end(&model->schedule.ready);
    if (!typical) return items;
    uint64_t batch_pixels =
        model->placed.batch_pixels ? model->placed.batch_pixels : decode_queue->batch_pixels;
    uint64_t in_batch = batch_pixels / input_pixels(&typical->input);
    uint64_t by_pixels = batches * (in_batch ? in_batch : 1);
    return by_pixels < (uint64_t)items ? (int)by_pixels : items;
}

static int count_from(const struct job_list *list, int64_t priority) {
    if (!list->last || list->last->options.priority >= priority) return list->count;
    int count = 0;
    for (const struct job *job = list->first; job->options.priority >= priority; job = job->next)
        count++;
    return count;
}

/* Only jobs that would run before the next one count as ahead of it. */
static bool may_decode(const struct decode_queue *decode_queue, struct model *model) {
    const struct schedule *schedule = &model->schedule;
    if (schedule->replacing.count || schedule->is_filling) return true;
    int64_t priority = schedule->undecoded.first->options.priority;
    return count_from(&schedule->decoding, priority) + count_from(&schedule->ready, priority) <
           items_ahead(decode_queue, model);
}

static int count_small(const struct job_list *list, size_t most_bytes) {
    int count = 0;
    for (const struct job *job = list->first; job; job = job->next)
        count += job->sent_bytes <= most_bytes;
    return count;
}

/* While large items use up all that may be decoded ahead, a file of up to this size is decoded out
 * of turn, to overtake them. Only a few are at a time, which leaves turns for the large ones. */
static size_t out_of_turn_bytes(const struct decode_queue *decode_queue,
                                const struct schedule *schedule) {
    const struct job *large = larger_end(&schedule->ready);
    if (!schedule->is_reentrant || !large ||
        input_pixels(&large->input) * BATCHES_AHEAD < decode_queue->batch_pixels)
        return 0;
    size_t bytes = large->sent_bytes / OVERTAKING_RATIO;
    int early = count_small(&schedule->decoding, bytes) + count_small(&schedule->ready, bytes);
    return early < MAX_OVERTAKING ? bytes : 0;
}

static struct model *next_model(const struct decode_queue *decode_queue, bool gpu_only) {
    struct model *model = decode_queue->models;
    while (model && (!may_decode(decode_queue, model) || (gpu_only && !model_is_on_gpu(model))))
        model = model->schedule.next_to_decode;
    return model;
}

bool decode_queue_has_work(const struct decode_queue *decode_queue) {
    return next_model(decode_queue, false) || decode_queue_find_small(decode_queue, SIZE_MAX);
}

/* A camera that always has a newer frame must leave turns for other jobs. */
static struct job_list *next_list(struct schedule *schedule) {
    bool others_wait = schedule->undecoded.count && schedule->ready.count < MIN_ITEMS_AHEAD;
    bool replaces = schedule->replacing.count && !(others_wait && schedule->replaced_last);
    schedule->replaced_last = replaces;
    return replaces ? &schedule->replacing : &schedule->undecoded;
}

void decode_queue_take_job(struct decode_queue *decode_queue, struct job *job) {
    struct model *model = job->model;
    job_list_count_turn(job->list, job);
    job_list_remove(job);
    job_list_add(&model->schedule.decoding, job);
    leave(decode_queue, model);
    if (has_undecoded(model)) *link_to(decode_queue, NULL) = model;
}

static struct job *take_from(struct decode_queue *decode_queue, struct model *model) {
    struct job *job = job_list_next(next_list(&model->schedule));
    decode_queue_take_job(decode_queue, job);
    return job;
}

struct job *decode_queue_find_small(const struct decode_queue *decode_queue, size_t most_bytes) {
    for (struct model *model = decode_queue->models; model;
         model = model->schedule.next_to_decode) {
        size_t bytes = may_decode(decode_queue, model)
                           ? most_bytes
                           : out_of_turn_bytes(decode_queue, &model->schedule);
        if (bytes > most_bytes) bytes = most_bytes;
        if (!bytes || (decode_queue->holds_cpu_jobs && !model_is_on_gpu(model))) continue;
        struct job *first = model->schedule.undecoded.first;
        struct job *job = job_find_small(model->schedule.replacing.first, bytes);
        if (job) return job;
        job = job_find_small(first, bytes);
        if (job && job->options.priority == first->options.priority) return job;
    }
    return NULL;
}

struct job *decode_queue_take(struct decode_queue *decode_queue) {
    struct model *model = next_model(decode_queue, decode_queue->holds_cpu_jobs);
    if (model) return take_from(decode_queue, model);
    struct job *job = decode_queue_find_small(decode_queue, SIZE_MAX);
    if (job) decode_queue_take_job(decode_queue, job);
    return job;
}

bool decode_queue_take_new(struct decode_queue *decode_queue, struct job *job) {
    struct model *model = job->model;
    if (model->schedule.undecoded.count + model->schedule.replacing.count != 1 ||
        !may_decode(decode_queue, model) ||
        (decode_queue->holds_cpu_jobs && !model_is_on_gpu(model)))
        return false;
    take_from(decode_queue, model);
    return true;
}

struct job *decode_queue_pass_on(struct job *job, struct batcher *batcher, uint64_t now_ns) {
    struct schedule *schedule = &job->model->schedule;
    const char *latest = job->options.latest;
    job_list_remove(job);
    if (job->is_overtaken) return job;
    for (struct job *other = *latest ? schedule->decoding.first : NULL; other; other = other->next)
        if (other->serial < job->serial && strcmp(other->options.latest, latest) == 0)
            other->is_overtaken = true;
    struct job *old = job_list_find(&schedule->ready, latest);
    if (old)
        job_list_replace(old, job);
    else
        batcher_add(batcher, job, now_ns);
    return old;
}

void decode_queue_remove(struct decode_queue *decode_queue, struct job *job) {
    bool was_decoding = job->list == &job->model->schedule.decoding;
    job_list_remove(job);
    if (!was_decoding && !has_undecoded(job->model)) leave(decode_queue, job->model);
}
