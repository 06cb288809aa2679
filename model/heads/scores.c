#include "model/heads/scores.h"

#include <math.h>
#include <stdio.h>

const char *const activation_names[] = {[ACTIVATION_AUTO] = "auto",
                                        [ACTIVATION_SOFTMAX] = "softmax",
                                        [ACTIVATION_SIGMOID] = "sigmoid",
                                        [ACTIVATION_NONE] = "none",
                                        NULL};

struct scorer scorer_make(enum activation activation, const float *logits, size_t count) {
    struct scorer scorer = {activation, -INFINITY, 0};
    if (activation != ACTIVATION_SOFTMAX) return scorer;
    for (size_t i = 0; i < count; i++)
        if (logits[i] > scorer.largest) scorer.largest = logits[i];
    for (size_t i = 0; i < count; i++) scorer.sum += exp(logits[i] - scorer.largest);
    return scorer;
}

float scorer_score(const struct scorer *scorer, float logit) {
    if (scorer->activation == ACTIVATION_SOFTMAX)
        return (float)(exp(logit - scorer->largest) / scorer->sum);
    return scorer->activation == ACTIVATION_SIGMOID ? 1 / (1 + expf(-logit)) : logit;
}

enum status score_check_both(const struct head_source *source, float one, float other,
                             struct error *error) {
    if (score_is_valid(one) && score_is_valid(other)) return ST_OK;
    char text[128];
    snprintf(text, sizeof text,
             "it holds %g where a score from 0 to 1 belongs, and logits need softmax or sigmoid",
             score_is_valid(one) ? other : one);
    return FAIL_KEY(error, source, "activation", text);
}

enum status score_check_all(const struct head_source *source, const struct tensor *floats,
                            float margin, struct error *error) {
    const float *values = floats->data;
    size_t count = tensor_count(floats);
    for (size_t i = 0; i < count; i++)
        if (values[i] < -margin || values[i] > 1 + margin)
            return score_check_both(source, values[i], values[i], error);
    return ST_OK;
}

enum status score_refuse_nan(const struct head_source *source, struct error *error) {
    return FAIL(error, ST_BAD_MODEL,
                "the output %s makes a score NaN, though the input is finite; check the model's "
                "weights, and whether it overflows in half precision",
                source->name);
}

static bool is_worse(const struct ranked *a, const struct ranked *b) {
    if (a->score != b->score) return a->score < b->score;
    if (a->logit != b->logit) return a->logit < b->logit;
    return a->row != b->row ? a->row > b->row : a->class_index > b->class_index;
}

/* Until they are sorted, the entries are a heap with the worst on top. */
static void replace_worst(struct ranked *heap, size_t count, struct ranked entry) {
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && is_worse(&heap[child + 1], &heap[child])) child++;
        if (!is_worse(&heap[child], &entry)) break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

enum status ranking_init(struct ranking *ranking, size_t capacity, struct allocator *allocator,
                         struct error *error) {
    *ranking = (struct ranking){allocator->allocate(allocator, capacity * sizeof(struct ranked)), 0,
                                capacity, allocator};
    return ranking->entries ? ST_OK : FAIL_MEMORY(error);
}

void ranking_offer(struct ranking *ranking, struct ranked entry) {
    struct ranked *heap = ranking->entries;
    if (ranking->count == ranking->capacity) {
        if (ranking->count && is_worse(heap, &entry)) replace_worst(heap, ranking->count, entry);
        return;
    }
    size_t at = ranking->count++;
    for (; at && is_worse(&entry, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
}

void ranking_sort(struct ranking *ranking) {
    struct ranked *heap = ranking->entries;
    for (size_t left = ranking->count; left > 1; left--) {
        struct ranked worst = heap[0];
        replace_worst(heap, left - 1, heap[left - 1]);
        heap[left - 1] = worst;
    }
}

void ranking_free(struct ranking *ranking) {
    if (ranking->entries) ranking->allocator->release(ranking->allocator, ranking->entries);
    *ranking = (struct ranking){0};
}
