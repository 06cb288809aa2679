#include "proto/http/prometheus.h"

#include "proto/core/printable.h"

#include <inttypes.h>

void histogram_observe(struct histogram *histogram, const struct buckets *buckets, double value) {
    int bucket = 0;
    while (bucket < buckets->count && value > buckets->bounds[bucket]) bucket++;
    histogram->counts[bucket]++;
    histogram->sum += value;
}

void prometheus_label(struct buffer *labels, const char *name, const char *value) {
    char shown[PRINTABLE_BYTES];
    buffer_printf(labels, "%s%s=\"", labels->size ? "," : "", name);
    while (*value) {
        if (*value == '\n') {
            buffer_append_text(labels, "\\n");
            value++;
            continue;
        }
        for (const char *byte = printable_next(&value, shown); *byte; byte++) {
            if (*byte == '"' || *byte == '\\') buffer_append_text(labels, "\\");
            buffer_append(labels, byte, 1);
        }
    }
    buffer_append_text(labels, "\"");
}

void prometheus_heading(struct buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* Fifteen digits hold any count that a year could reach, and hide a sum's rounding. */
static void write_sample(struct buffer *out, const char *name, const char *suffix,
                         const char *labels, double value) {
    if (*labels)
        buffer_printf(out, "%s%s{%s} %.15g\n", name, suffix, labels, value);
    else
        buffer_printf(out, "%s%s %.15g\n", name, suffix, value);
}

void prometheus_sample(struct buffer *out, const char *name, const char *labels, double value) {
    write_sample(out, name, "", labels, value);
}

void prometheus_histogram(struct buffer *out, const char *name, const char *labels,
                          const struct histogram *histogram, const struct buckets *buckets) {
    uint64_t total = 0;
    for (int i = 0; i <= buckets->count; i++) {
        total += histogram->counts[i];
        buffer_printf(out, "%s_bucket{%s%sle=\"", name, labels, *labels ? "," : "");
        if (i < buckets->count)
            buffer_printf(out, "%g\"} %" PRIu64 "\n", buckets->bounds[i], total);
        else
            buffer_printf(out, "+Inf\"} %" PRIu64 "\n", total);
    }
    write_sample(out, name, "_sum", labels, histogram->sum);
    write_sample(out, name, "_count", labels, (double)total);
}
