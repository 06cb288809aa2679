/* From logits to scores, and from scores to the best few. Any thread. */
#ifndef SACCADE_MODEL_HEADS_SCORES_H
#define SACCADE_MODEL_HEADS_SCORES_H

#include "model/heads/head.h"

/* For a field that holds an enum activation. */
extern const char *const activation_names[];

/* Turns each logit of one row into its score. */
struct scorer {
    enum activation activation;
    double largest, sum; /* for softmax */
};

/* Only softmax reads the row. ACTIVATION_AUTO is the caller's to resolve. */
struct scorer scorer_make(enum activation activation, const float *logits, size_t count);
float scorer_score(const struct scorer *scorer, float logit);

struct ranked {
    float score;
    float logit; /* orders scores that have rounded to the same value, as 0 and 1 do */
    int64_t row, class_index;
};

/* Keeps the best of what it is offered. Ties go to the lower row, then the lower class. */
struct ranking {
    struct ranked *entries;
    size_t count, capacity;
    struct allocator *allocator;
};

/* ranking_free is due whatever the outcome. */
enum status ranking_init(struct ranking *ranking, size_t capacity, struct allocator *allocator,
                         struct error *error);
/* The score must not be NaN. */
void ranking_offer(struct ranking *ranking, struct ranked entry);
/* Puts the entries best first. No offer may follow. */
void ranking_sort(struct ranking *ranking);
void ranking_free(struct ranking *ranking);

#endif
