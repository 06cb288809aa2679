/* Writes Prometheus's text format. Any thread; no I/O. */
#ifndef SACCADE_PROTO_HTTP_PROMETHEUS_H
#define SACCADE_PROTO_HTTP_PROMETHEUS_H

#include "proto/core/buffer.h"

#include <stdint.h>

#define PROMETHEUS_MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum { MAX_BUCKETS = 16 };

/* Rising upper bounds. A last bucket, for all that is larger, is implied. */
struct buckets {
    int count;
    double bounds[MAX_BUCKETS];
};

/* Zeroed is empty. */
struct histogram {
    uint64_t counts[MAX_BUCKETS + 1]; /* not cumulative */
    double sum;
};

void histogram_observe(struct histogram *histogram, const struct buckets *buckets, double value);

/* Appends name="value" to a list of labels. What is not printable, a newline apart, is spelt \xNN.
 */
void prometheus_label(struct buffer *labels, const char *name, const char *value);

/* All samples of a name must follow its one heading. */
void prometheus_heading(struct buffer *out, const char *name, const char *type, const char *help);

/* labels may be "". */
void prometheus_sample(struct buffer *out, const char *name, const char *labels, double value);
void prometheus_histogram(struct buffer *out, const char *name, const char *labels,
                          const struct histogram *histogram, const struct buckets *buckets);

#endif
