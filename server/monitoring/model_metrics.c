#include "server/monitoring/model_metrics.h"

#include "proto/http/prometheus.h"
#include "runtime/os/clock.h"
#include "server/monitoring/code_count.h"

#include <stdlib.h>
#include <string.h>

static const struct buckets stage_buckets = {16,
                                             {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01,
                                              0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}};
static const struct buckets batch_buckets = {9, {1, 2, 4, 8, 16, 32, 64, 128, 256}};

/* A series that appears with its first count hides that count from rate(). */
static const bool is_usual[CODE_COUNT] = {
    [ST_OK] = true,         [ST_BAD_IMAGE] = true,         [ST_MODEL_REJECTED_INPUT] = true,
    [ST_SUPERSEDED] = true, [ST_DEADLINE_EXCEEDED] = true, [ST_CANCELLED] = true,
    [ST_INTERNAL] = true,   [ST_OUT_OF_MEMORY] = true};

enum gauge { GAUGE_THREADS, GAUGE_WORKERS, GAUGE_WAITING, GAUGE_IN_FLIGHT, GAUGE_COUNT };

struct model_record {
    uint64_t seen_ns;
    uint64_t items[CODE_COUNT];
    struct histogram stages[STAGE_COUNT], batches;
    struct statistics statistics;

    struct model_survey {
        bool is_loaded, is_on_gpu;
        char digest[MEMBER_SIZE(struct model, digest)];
        int gauges[GAUGE_COUNT];
    } survey;
    char labels[];
};

/* The first record whose labels do not come before these. */
static int position_of(const struct model_metrics *all, const char *labels) {
    int low = 0, high = all->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (strcmp(all->records[middle]->labels, labels) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const struct model_metrics *all, int position, const char *labels) {
    return position < all->count && strcmp(all->records[position]->labels, labels) == 0;
}

static void remove_record(struct model_metrics *all, int position) {
    all->last.record = NULL;
    free(all->records[position]);
    all->count--;
    for (int i = position; i < all->count; i++) all->records[i] = all->records[i + 1];
}

static void remove_stalest(struct model_metrics *all) {
    int stalest = 0;
    for (int i = 1; i < all->count; i++)
        if (all->records[i]->seen_ns < all->records[stalest]->seen_ns) stalest = i;
    remove_record(all, stalest);
}

static struct model_record *find_or_add(struct model_metrics *all, const char *labels) {
    int position = position_of(all, labels);
    if (is_at(all, position, labels)) return all->records[position];
    size_t size = strlen(labels) + 1;
    struct model_record *record = calloc(1, sizeof *record + size);
    if (!record) return NULL;
    memcpy(record->labels, labels, size);
    if (all->count == MAX_MODEL_RECORDS) remove_stalest(all);
    position = position_of(all, labels);
    for (int i = all->count++; i > position; i--) all->records[i] = all->records[i - 1];
    return all->records[position] = record;
}

static const char *labels_of(struct buffer *labels, const char *name, const char *version) {
    prometheus_label(labels, "model", name);
    prometheus_label(labels, "version", version);
    return buffer_text(labels);
}

/* By labels, so that two names that are spelt alike cannot make one series twice. */
static struct model_record *record_of(struct model_metrics *all, const struct model *model,
                                      uint64_t now_ns) {
    struct last_record *last = &all->last;
    if (!last->record || strcmp(last->name, model->name) != 0 ||
        strcmp(last->version, model->version) != 0) {
        struct buffer labels = {0};
        const char *text = labels_of(&labels, model->name, model->version);
        last->record = *text ? find_or_add(all, text) : NULL;
        memcpy(last->name, model->name, sizeof last->name);
        memcpy(last->version, model->version, sizeof last->version);
        buffer_free(&labels);
    }
    if (last->record) last->record->seen_ns = now_ns;
    return last->record;
}

void model_metrics_dispose(struct model_metrics *all) {
    while (all->count) remove_record(all, all->count - 1);
}

void model_metrics_count(struct model_metrics *all, const struct job *job, uint64_t now_ns) {
    struct model_record *record = record_of(all, job->model, now_ns);
    if (!record) return;
    record->items[job->error.status]++;
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
        /* A job that has failed passes through the last stage, and nothing is encoded. */
        if (!job->stage_ns[stage] || (stage == STAGE_ENCODE && job->error.status != ST_OK))
            continue;
        histogram_observe(&record->stages[stage], &stage_buckets,
                          (double)job->stage_ns[stage] / NS_PER_S);
    }
    statistics_count_item(&record->statistics, job);
    int size = job->batch_size;
    if (size && record->statistics.batches[size].items % size == 0)
        histogram_observe(&record->batches, &batch_buckets, size);
}

void model_metrics_count_request(struct model_metrics *all, const struct model *model,
                                 const struct tally *tally, enum status outcome, uint64_t now_ns) {
    struct model_record *record = record_of(all, model, now_ns);
    if (record) statistics_count_request(&record->statistics, tally, outcome, now_ns);
}

const struct statistics *model_metrics_statistics(const struct model_metrics *all, const char *name,
                                                  const char *version) {
    static const struct statistics none;
    struct buffer labels = {0};
    const char *text = labels_of(&labels, name, version);
    int position = position_of(all, text);
    bool is_known = is_at(all, position, text);
    buffer_free(&labels);
    return is_known ? &all->records[position]->statistics : &none;
}

void model_metrics_begin_survey(struct model_metrics *all) {
    for (int i = 0; i < all->count; i++) all->records[i]->survey = (struct model_survey){0};
}

void model_metrics_note(struct model_metrics *all, struct model *model, bool is_current,
                        int thread_budget, uint64_t now_ns) {
    struct model_record *record = record_of(all, model, now_ns);
    if (!record) return;
    struct model_survey *survey = &record->survey;
    survey->gauges[GAUGE_WAITING] += atomic_load(&model->schedule.waiting);
    survey->gauges[GAUGE_IN_FLIGHT] += atomic_load(&model->schedule.accepted);
    if (!is_current) return;
    survey->is_loaded = true;
    survey->is_on_gpu = model_is_on_gpu(model);
    survey->gauges[GAUGE_THREADS] =
        survey->is_on_gpu ? 0 : schedule_latency_threads(&model->schedule, thread_budget);
    survey->gauges[GAUGE_WORKERS] = survey->is_on_gpu ? __builtin_popcountll(model->placed.devices)
                                                      : schedule_workers(&model->schedule);
    memcpy(survey->digest, model->digest, sizeof survey->digest);
}

int model_metrics_end_survey(struct model_metrics *all, uint64_t now_ns) {
    int loaded = 0;
    for (int i = all->count - 1; i >= 0; i--) {
        loaded += all->records[i]->survey.is_loaded;
        if (now_ns - all->records[i]->seen_ns > MODEL_RECORD_LIFE_S * NS_PER_S)
            remove_record(all, i);
    }
    return loaded;
}

/* Replaces `labels` with the record's and one more. */
static const char *labels_with(struct buffer *labels, const struct model_record *record,
                               const char *name, const char *value) {
    buffer_hold_text(labels, record->labels, strlen(record->labels));
    prometheus_label(labels, name, value);
    return buffer_text(labels);
}

/* What one family writes of one record. */
struct series {
    struct buffer *out, *labels; /* the second is for scratch */
    const char *name;
    const struct model_record *record;
    enum gauge gauge;
};

static void write_info(struct series series) {
    const struct model_survey *survey = &series.record->survey;
    if (!survey->is_loaded) return;
    labels_with(series.labels, series.record, "digest", survey->digest);
    prometheus_label(series.labels, "device", survey->is_on_gpu ? "cuda" : "cpu");
    prometheus_sample(series.out, series.name, buffer_text(series.labels), 1);
}

static void write_gauge(struct series series) {
    const struct model_record *record = series.record;
    prometheus_sample(series.out, series.name, record->labels, record->survey.gauges[series.gauge]);
}

static void write_items(struct series series) {
    for (int status = 0; status < CODE_COUNT; status++) {
        uint64_t count = series.record->items[status];
        if (!count && !is_usual[status]) continue;
        const char *labels = labels_with(series.labels, series.record, "code", status_code(status));
        prometheus_sample(series.out, series.name, labels, (double)count);
    }
}

static void write_stages(struct series series) {
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++)
        prometheus_histogram(series.out, series.name,
                             labels_with(series.labels, series.record, "stage", stage_name(stage)),
                             &series.record->stages[stage], &stage_buckets);
}

static void write_batches(struct series series) {
    const struct model_record *record = series.record;
    prometheus_histogram(series.out, series.name, record->labels, &record->batches, &batch_buckets);
}

static const struct family {
    const char *name, *type, *help;
    void (*write)(struct series series);
    enum gauge gauge; /* for write_gauge */
} families[] = {
    {"saccade_model_info", "gauge", "1 for each model that is loaded.", write_info},
    {"saccade_model_threads", "gauge", "CPU threads that a single request gets.", write_gauge,
     GAUGE_THREADS},
    {"saccade_model_workers", "gauge", "Workers that run batches side by side.", write_gauge,
     GAUGE_WORKERS},
    {"saccade_items_waiting", "gauge", "Items that have not begun to run.", write_gauge,
     GAUGE_WAITING},
    {"saccade_items_in_flight", "gauge", "Items at any stage.", write_gauge, GAUGE_IN_FLIGHT},
    {"saccade_items_total", "counter", "Items that have left the pipeline.", write_items},
    {"saccade_stage_duration_seconds", "histogram", "An item's time in each stage.", write_stages},
    {"saccade_batch_size", "histogram", "Items in each batch that ran.", write_batches},
};

/* True if it has reached the family's end. */
static bool write_family(const struct model_metrics *all, const struct family *family,
                         struct buffer *last, size_t enough_bytes, struct buffer *out) {
    struct buffer labels = {0};
    if (!last->size) prometheus_heading(out, family->name, family->type, family->help);
    int next = position_of(all, buffer_text(last));
    if (is_at(all, next, buffer_text(last))) next++;
    while (next < all->count) {
        const struct model_record *record = all->records[next++];
        family->write((struct series){out, &labels, family->name, record, family->gauge});
        if (out->size < enough_bytes) continue;
        buffer_hold_text(last, record->labels, strlen(record->labels));
        break;
    }
    if (labels.failed || last->failed) out->failed = true;
    buffer_free(&labels);
    return next == all->count;
}

void model_metrics_write(const struct model_metrics *all, struct model_cursor *cursor,
                         size_t enough_bytes, struct buffer *out) {
    while (cursor->family < LENGTH(families) && out->size < enough_bytes &&
           write_family(all, &families[cursor->family], &cursor->last, enough_bytes, out)) {
        cursor->family++;
        cursor->last.size = 0;
    }
}
