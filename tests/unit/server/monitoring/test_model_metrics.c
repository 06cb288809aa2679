#include "runtime/os/clock.h"
#include "server/monitoring/log_quota.h"
#include "server/monitoring/model_metrics.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static struct model_metrics all;
static struct model model = {.name = "m", .version = "1", .digest = "new", .placed.devices = 1};
static struct job job = {.model = &model};

static struct buffer scrape(size_t part_bytes) {
    struct model_cursor cursor = {0};
    struct buffer whole = {0}, part = {0};
    do {
        part.size = 0;
        model_metrics_write(&all, &cursor, part_bytes, &part);
        ck_assert_uint_lt(part.size, part_bytes + 10000);
        buffer_append(&whole, part.data, part.size);
    } while (part.size);
    buffer_free(&part);
    buffer_free(&cursor.last);
    buffer_text(&whole);
    return whole;
}

TEST(a_batch_counts_once_however_its_items_return) {
    static const int sizes[] = {3, 2, 3, 1, 2, 3, 3};
    for (int i = 0; i < LENGTH(sizes); i++) {
        job.batch_size = sizes[i];
        model_metrics_count(&all, &job, 0);
    }
    struct buffer text = scrape(1 << 20);
    ASSERT_HAS(text.data, "saccade_batch_size_bucket{model=\"m\",version=\"1\",le=\"2\"} 2\n");
    ASSERT_HAS(text.data, "saccade_batch_size_sum{model=\"m\",version=\"1\"} 6\n");
    ASSERT_HAS(text.data, "saccade_batch_size_count{model=\"m\",version=\"1\"} 3\n");
    buffer_free(&text);
    model_metrics_dispose(&all);
}

TEST(a_retiring_copy_adds_its_items_but_not_its_digest) {
    static struct model old = {.name = "m", .version = "1", .digest = "old"};
    model.schedule.waiting = 2;
    old.schedule.waiting = 3;
    model_metrics_begin_survey(&all);
    model_metrics_note(&all, &model, true, 4, 0);
    model_metrics_note(&all, &old, false, 4, 0);
    ck_assert_int_eq(model_metrics_end_survey(&all, 0), 1);
    struct buffer text = scrape(1 << 20);
    ASSERT_HAS(text.data, "saccade_items_waiting{model=\"m\",version=\"1\"} 5\n");
    ASSERT_HAS(text.data, "saccade_model_threads{model=\"m\",version=\"1\"} 4\n");
    ASSERT_HAS(text.data, "digest=\"new\",device=\"cpu\"} 1\n");
    buffer_free(&text);
    model_metrics_dispose(&all);
}

static void count_versions(int count) {
    for (int i = 0; i < count; i++) {
        snprintf(model.version, sizeof model.version, "%d", i);
        model_metrics_count(&all, &job, i);
    }
}

TEST(models_that_are_gone_are_bounded_in_number_and_in_time) {
    count_versions(MAX_MODEL_RECORDS + 10);
    ck_assert_int_eq(all.count, MAX_MODEL_RECORDS);
    model_metrics_end_survey(&all, MODEL_RECORD_LIFE_S * NS_PER_S + 10);
    ck_assert_int_eq(all.count, MAX_MODEL_RECORDS); /* so the stalest ten are those that went */
    model_metrics_end_survey(&all, (MODEL_RECORD_LIFE_S + 1) * NS_PER_S);
    ck_assert_int_eq(all.count, 0);
}

TEST(a_scrape_is_the_same_in_parts_of_any_size) {
    count_versions(12);
    struct buffer whole = scrape(1 << 30);
    for (size_t part_bytes = 1; part_bytes < 100000; part_bytes *= 7) {
        struct buffer joined = scrape(part_bytes);
        ck_assert(strcmp(joined.data, whole.data) == 0);
        buffer_free(&joined);
    }
    buffer_free(&whole);
    model_metrics_dispose(&all);
}

TEST(the_quota_of_the_log_is_new_each_minute) {
    struct log_quota quota = {0};
    for (int i = 0; i < LOG_QUOTA_LINES; i++) ck_assert(log_quota_admit(&quota, ST_NOT_FOUND, 1));
    log_quota_roll_over(&quota, LOG_QUOTA_PERIOD_S * NS_PER_S);
    ck_assert_uint_eq(quota.failures[ST_NOT_FOUND], LOG_QUOTA_LINES);
    log_quota_roll_over(&quota, LOG_QUOTA_PERIOD_S * NS_PER_S + 1);
    ck_assert(log_quota_admit(&quota, ST_NOT_FOUND, LOG_QUOTA_PERIOD_S * NS_PER_S + 1));
}
