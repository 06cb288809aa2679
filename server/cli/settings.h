/* Everything that an operator can set. Each setting is one row of the table in settings.c, and is a
 * flag, a SACCADE_* variable and a key of the --config file, in that order of precedence. */
#ifndef SACCADE_SERVER_CLI_SETTINGS_H
#define SACCADE_SERVER_CLI_SETTINGS_H

#include "proto/core/field.h"

#include <limits.h>
#include <stdio.h>

enum { MAX_MODELS = 256 };

/* From KERNELS_FIRST_TIER on, the choices are those of enum tier. */
enum { KERNELS_AUTO, KERNELS_OFF, KERNELS_FIRST_TIER };

enum { LOG_AS_TEXT, LOG_AS_JSON };
enum { LOG_NO_REQUESTS, LOG_FAILED_REQUESTS, LOG_ALL_REQUESTS };

/* In the fields that allow it, 0 is "auto". */
struct settings {
    char config[PATH_MAX];
    struct text_list listen;
    char tls_cert[PATH_MAX], tls_key[PATH_MAX];
    bool public;
    char token_file[PATH_MAX], optional_token_file[PATH_MAX];
    bool auto_token, public_metrics;
    struct text_list allow_origin, allow_host;
    bool allow_control;
    char ready_file[PATH_MAX];
    char model_name[256];
    bool strict, builtin_if_empty, watch, lazy;
    double idle_unload_s; /* NaN for never */
    struct text_list op_library;
    char device[32];
    int64_t precision;
    bool emulate_bfloat16;
    int64_t threads, workers, kernels;
    bool hardware_jpeg, allow_device_asserts;
    int64_t max_batch, max_batch_pixels;
    double max_wait_ms;
    int64_t max_body, max_pixels, max_memory, cache_memory, pinned_memory;
    int64_t max_spill;
    char spill_folder[PATH_MAX];
    int64_t max_queue, max_connections;
    double client_timeout_s;
    int64_t min_client_rate;
    double drain_timeout_s, hang_timeout_s;
    int64_t log_format, log_requests;

    const char *paths[MAX_MODELS]; /* borrowed from the arguments */
    int path_count;
    bool listen_chosen; /* and not the default */
};

/* Reads the arguments that follow the command, the environment and the file. Fails with
 * ST_BAD_SETTING. Call it before starting threads. */
enum status settings_read(int count, char *const *arguments, struct settings *settings,
                          struct error *error);

enum { SETTING_SPELLING_BYTES = 48 };

const struct field *settings_table(void);
const char *setting_spell_flag(const struct field *row, char text[SETTING_SPELLING_BYTES]);
const char *setting_spell_variable(const struct field *row, char text[SETTING_SPELLING_BYTES]);

void settings_print_help(FILE *out);

#endif
