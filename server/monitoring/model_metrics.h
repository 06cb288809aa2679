/* The series of each model and version. They are kept by name, so they outlast a reload.
 * Loop thread only. */
#ifndef SACCADE_SERVER_MONITORING_MODEL_METRICS_H
#define SACCADE_SERVER_MONITORING_MODEL_METRICS_H

#include "model/repository/catalog.h"
#include "server/monitoring/statistics.h"

enum {
    MAX_MODEL_RECORDS = 2 * CATALOG_MAX_MODELS,
    MODEL_RECORD_LIFE_S = 3600, /* once its model is not loaded */
};

/* Zeroed is empty. */
struct model_metrics {
    struct model_record *records[MAX_MODEL_RECORDS]; /* in the order of their labels */
    int count;
    struct last_record {             /* which spares most requests the spelling of their labels */
        struct model_record *record; /* may be NULL */
        char name[MEMBER_SIZE(struct model, name)], version[MEMBER_SIZE(struct model, version)];
    } last;
};

/* How far a scrape has come. Zeroed is the start. The records may change between its steps. */
struct model_cursor {
    int family;
    struct buffer last; /* the labels that were written last; the owner frees them */
};

void model_metrics_dispose(struct model_metrics *all);

/* A job that the scheduler has given back, with whatever outcome. */
void model_metrics_count(struct model_metrics *all, const struct job *job, uint64_t now_ns);
void model_metrics_count_request(struct model_metrics *all, const struct model *model,
                                 const struct tally *tally, enum status outcome, uint64_t now_ns);

/* All zero for a model that has no record. Valid until the next call that is not const. */
const struct statistics *model_metrics_statistics(const struct model_metrics *all, const char *name,
                                                  const char *version);

/* Before a scrape: begin, note each copy of a model that is in memory, and end. */
void model_metrics_begin_survey(struct model_metrics *all);
void model_metrics_note(struct model_metrics *all, struct model *model, bool is_current,
                        int thread_budget, uint64_t now_ns);
/* Returns how many models are loaded. */
int model_metrics_end_survey(struct model_metrics *all, uint64_t now_ns);

/* Writes until `out` holds enough_bytes, or nothing is left. */
void model_metrics_write(const struct model_metrics *all, struct model_cursor *cursor,
                         size_t enough_bytes, struct buffer *out);

#endif
