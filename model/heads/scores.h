/* From logits to scores, and from scores to the best few. Any thread. */
#ifndef SACCADE_MODEL_HEADS_SCORES_H
#define SACCADE_MODEL_HEADS_SCORES_H

#include "model/heads/outputs.h"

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

/* A sum or a mean of probabilities may pass 0 or 1 by its rounding. */
#define SCORE_ROUNDING 1e-3F

static inline bool score_is_valid(float score) {
    return score >= -SCORE_ROUNDING && score <= 1 + SCORE_ROUNDING;
}

/* ST_BAD_MODEL unless both are valid scores. */
enum status score_check_both(const struct head_source *source, float one, float other,
                             struct error *error);

/* The same for each value but NaN, with a margin of at least SCORE_ROUNDING. */
enum status score_check_all(const struct head_source *source, const struct tensor *floats,
                            float margin, struct error *error);

/* ST_BAD_MODEL, where an empty answer would pass for finding nothing. */
enum status score_refuse_nan(const struct head_source *source, struct error *error);

/* For a valid score. */
static inline float score_clamp(float score) {
    return score < 0 ? 0 : score > 1 ? 1 : score;
}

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
