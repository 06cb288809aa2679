#include "server/cli/settings.h"

#include "model/schedule/batcher.h"
#include "proto/core/suggest.h"
#include "proto/json/read.h"
#include "runtime/os/file.h"

#include <ctype.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define SETTING(member, kind) #member, kind, offsetof(struct settings, member)
#define TEBIBYTE 0x1p40

static const char *const devices[] = {"auto", "cpu", "cuda", NULL}; /* only for completion */
static const char *const precisions[] = {PRECISION_NAMES, NULL};
static const char *const kernel_choices[] = {"auto", "off", TIER_NAMES, NULL};
static const char *const log_formats[] = {"text", "json", NULL};
static const char *const logged_requests[] = {"none", "failed", "all", NULL};

/* A row's name is its key in the file. Its flag has dashes, and its variable has capitals. */
static const struct field table[] = {
    {SETTING(config, FIELD_TEXT), .high = PATH_MAX, .placeholder = "FILE",
     .help = "JSON file of settings, with keys such as \"max_batch\""},
    {SETTING(listen, FIELD_LIST), .initial = "127.0.0.1:8000", .placeholder = "ADDRESS",
     .help = "HOST:PORT or unix:PATH; repeatable; port 0 picks one"},
    {SETTING(tls_cert, FIELD_TEXT), .high = PATH_MAX, .placeholder = "FILE",
     .help =
         "a PEM certificate and its chain, for TLS on every TCP listener; read again on SIGHUP"},
    {SETTING(tls_key, FIELD_TEXT), .high = PATH_MAX, .placeholder = "FILE",
     .help = "its private key, as PEM with no passphrase"},
    {SETTING(public, FIELD_BOOL), .initial = "false",
     .help = "allow addresses other than loopback with no --token-file"},
    {SETTING(token_file, FIELD_TEXT), .high = PATH_MAX, .placeholder = "FILE",
     .help = "bearer tokens, one on each line; read again on SIGHUP"},
    {SETTING(optional_token_file, FIELD_TEXT), .high = PATH_MAX, .placeholder = "FILE",
     .help = "with no --token-file, becomes it at the first start or reload that finds it"},
    {SETTING(auto_token, FIELD_BOOL), .initial = "false",
     .help =
         "with no token file, ask for $SACCADE_TOKEN, or unless --public make one and print it"},
    {SETTING(public_metrics, FIELD_BOOL), .initial = "false",
     .help = "serve /metrics with no token, except through a proxy"},
    {SETTING(allow_origin, FIELD_LIST), .placeholder = "ORIGIN",
     .help = "a web page that may call the daemon, as https://app.example; repeatable"},
    {SETTING(allow_host, FIELD_LIST), .placeholder = "HOST",
     .help = "a Host header to accept on loopback, as a proxy sends it; repeatable"},
    {SETTING(allow_control, FIELD_BOOL), .initial = "false",
     .help = "let requests load and unload the models in the given paths"},
    {SETTING(ready_file, FIELD_TEXT), .high = PATH_MAX, .placeholder = "PATH",
     .help = "gets the base URL once every model is warm"},
    {SETTING(model_name, FIELD_TEXT), .high = MEMBER_SIZE(struct settings, model_name),
     .placeholder = "NAME", .help = "serve the only model under this name, in place of its own"},
    {SETTING(strict, FIELD_BOOL), .initial = "false",
     .help = "exit if any model cannot be loaded, and not only if none can"},
    {SETTING(builtin_if_empty, FIELD_BOOL), .initial = "false",
     .help = "serve the built-in model until the given folders hold a model"},
    {SETTING(watch, FIELD_BOOL), .initial = "false",
     .help = "reload models, tokens and the certificate when their files change, as SIGHUP does"},
    {SETTING(lazy, FIELD_BOOL), .initial = "false", .help = "load each model at its first use"},
    {SETTING(idle_unload_s, FIELD_REAL), .low = 0.1, .high = 31536000, .word = "never",
     .initial = "never", .placeholder = "S",
     .help = "unload a model that is unused for this long; its next use loads it"},
    {SETTING(op_library, FIELD_LIST), .placeholder = "FILE",
     .help = "a shared library of operators, such as torchvision's; repeatable"},
    {SETTING(device, FIELD_TEXT), .high = MEMBER_SIZE(struct settings, device), .initial = "auto",
     .choices = devices, .placeholder = "NAME",
     .help = "auto, cpu, cuda or cuda:N; auto times each model on both"},
    {SETTING(precision, FIELD_CHOICE), .choices = precisions, .initial = "float32",
     .placeholder = "NAME", .help = "float32 or bfloat16; on a GPU, also tf32 or float16"},
    {SETTING(hardware_jpeg, FIELD_BOOL), .initial = "true",
     .help = "decode JPEGs on a GPU's own decoder, where it has one"},
    {SETTING(allow_device_asserts, FIELD_BOOL), .initial = "false",
     .help = "serve a .pt2 package whose kernels stop the GPU at an index out of range"},
    {SETTING(emulate_bfloat16, FIELD_BOOL), .initial = "false",
     .help = "allow bfloat16, slowly, on a processor that lacks it"},
    {SETTING(threads, FIELD_INTEGER), .low = 1, .high = 1024, .word = "auto", .initial = "auto",
     .placeholder = "N",
     .help = "threads that all models share; auto obeys affinity, cgroups and Slurm"},
    {SETTING(workers, FIELD_INTEGER), .low = 1, .high = 1024, .word = "auto", .initial = "auto",
     .placeholder = "N", .help = "equal teams that those threads form; auto times each model"},
    {SETTING(kernels, FIELD_CHOICE), .choices = kernel_choices, .initial = "auto",
     .placeholder = "TIER", .help = "auto, off, portable, neon, avx2 or avx512"},
    {SETTING(max_batch, FIELD_INTEGER), .low = 1, .high = BATCH_MAX_ITEMS, .word = "auto",
     .initial = "auto", .placeholder = "N",
     .help = "items in a batch; auto is 8, and on a GPU up to 64, by timing"},
    {SETTING(max_batch_pixels, FIELD_INTEGER), .low = 1, .high = TEBIBYTE, .word = "auto",
     .initial = "auto", .placeholder = "N",
     .help =
         "pixels in a batch of more than one item; auto is 1300000, and on a GPU more, by timing"},
    {SETTING(max_wait_ms, FIELD_REAL), .low = 0, .high = 10000, .initial = "0", .placeholder = "MS",
     .help = "how long an idle device waits for a batch to fill"},
    {SETTING(max_body, FIELD_BYTES), .low = 1, .high = TEBIBYTE, .initial = "512M",
     .placeholder = "SIZE", .help = "largest body, or file in a stream, once decompressed"},
    {SETTING(max_pixels, FIELD_INTEGER), .low = 1, .high = INT32_MAX, .initial = "250000000",
     .placeholder = "N", .help = "largest image, as sent"},
    {SETTING(max_memory, FIELD_BYTES), .low = 1 << 20, .high = 64 * TEBIBYTE, .word = "auto",
     .initial = "auto", .placeholder = "SIZE",
     .help =
         "for weights, bodies, pixels, activations and replies; auto is 3/4 of what is allowed"},
    {SETTING(cache_memory, FIELD_BYTES), .low = 0, .high = 64 * TEBIBYTE, .initial = "1G",
     .placeholder = "SIZE", .help = "freed memory kept for the next request, within --max-memory"},
    {SETTING(pinned_memory, FIELD_BYTES), .low = 1 << 20, .high = 16.0 * (1 << 30),
     .initial = "256M", .placeholder = "SIZE",
     .help = "for each GPU: the memory that it copies requests from and results to"},
    {SETTING(max_spill, FIELD_BYTES), .low = 0, .high = 64 * TEBIBYTE, .initial = "16G",
     .placeholder = "SIZE",
     .help = "disk for results that streaming clients have not read yet, all together"},
    {SETTING(spill_folder, FIELD_TEXT), .high = PATH_MAX, .placeholder = "PATH",
     .help = "where those results wait; by default $TMPDIR, or else /var/tmp"},
    {SETTING(max_queue, FIELD_INTEGER), .low = 1, .high = 65536, .initial = "1024",
     .placeholder = "N", .help = "items accepted and not yet answered"},
    {SETTING(max_connections, FIELD_INTEGER), .low = 1, .high = 1 << 20, .initial = "4096",
     .placeholder = "N", .help = "open connections"},
    {SETTING(client_timeout_s, FIELD_REAL), .low = 0.1, .high = 86400, .initial = "120",
     .placeholder = "S", .help = "for a client to send its headers, or to make any progress after"},
    {SETTING(min_client_rate, FIELD_BYTES), .low = 0, .high = TEBIBYTE, .initial = "512",
     .placeholder = "SIZE",
     .help = "least that a client must send or read each second, over --client-timeout-s"},
    {SETTING(drain_timeout_s, FIELD_REAL), .low = 0.1, .high = 86400, .initial = "30",
     .placeholder = "S", .help = "for accepted requests to finish after SIGTERM"},
    {SETTING(hang_timeout_s, FIELD_REAL), .low = 0.1, .high = 86400, .initial = "300",
     .placeholder = "S",
     .help = "for one run of a model, or one decode; after it the daemon is unhealthy"},
    {SETTING(log_format, FIELD_CHOICE), .choices = log_formats, .initial = "text",
     .placeholder = "NAME", .help = "text or json"},
    {SETTING(log_requests, FIELD_CHOICE), .choices = logged_requests, .initial = "failed",
     .placeholder = "WHICH", .help = "none, failed or all"},
    {0},
};

enum { ROWS = LENGTH(table) - 1 };

/* Each setting comes whole from its highest source, so those are read first. */
enum source { FROM_NOWHERE, FROM_FLAG, FROM_ELSEWHERE };

struct reader {
    struct settings *settings;
    enum source sources[ROWS];
    struct error *error;
};

const struct field *settings_table(void) {
    return table;
}

const char *setting_spell_flag(const struct field *row, char text[SETTING_SPELLING_BYTES]) {
    snprintf(text, SETTING_SPELLING_BYTES, "--%s", row->name);
    for (char *at = text; (at = strchr(at, '_'));) *at = '-';
    return text;
}

const char *setting_spell_variable(const struct field *row, char text[SETTING_SPELLING_BYTES]) {
    snprintf(text, SETTING_SPELLING_BYTES, "SACCADE_%s", row->name);
    for (char *at = text; *at; at++) *at = (char)toupper(*at);
    return text;
}

static enum status set(struct reader *reader, const struct field *row, enum source source,
                       const char *spelling, const char *text) {
    reader->sources[row - table] = source;
    if (field_set_text(row, reader->settings, text, reader->error) == ST_OK) return ST_OK;
    error_prefix(reader->error, "%s", spelling);
    return ST_BAD_SETTING;
}

static enum status refuse_flag(const char *argument, int length, struct error *error) {
    char given[65];
    char flag[SETTING_SPELLING_BYTES];
    char hint[SUGGESTION_BYTES];
    struct buffer known = {0};
    snprintf(given, sizeof given, "%.*s", length, argument);
    for (const struct field *row = table; row->name; row++)
        buffer_printf(&known, "%s%s", known.size ? ", " : "", setting_spell_flag(row, flag));
    error_set(error, ST_BAD_SETTING, "there is no flag %s%s; see saccade --help", given,
              suggest_name(given, buffer_text(&known), hint));
    buffer_free(&known);
    return ST_BAD_SETTING;
}

/* Takes --name VALUE, --name=VALUE or, for a switch, --name. Advances *index past a value. */
static enum status read_flag(struct reader *reader, int count, char *const *arguments, int *index) {
    const char *argument = arguments[*index];
    size_t length = strcspn(argument, "=");
    for (const struct field *row = table; row->name; row++) {
        char flag[SETTING_SPELLING_BYTES];
        if (strlen(setting_spell_flag(row, flag)) != length || strncmp(flag, argument, length) != 0)
            continue;
        if (argument[length]) return set(reader, row, FROM_FLAG, flag, argument + length + 1);
        if (row->kind == FIELD_BOOL) return set(reader, row, FROM_FLAG, flag, "true");
        if (++*index == count || strncmp(arguments[*index], "--", 2) == 0)
            return FAIL(reader->error, ST_BAD_SETTING, "%s needs a value: %s %s", flag, flag,
                        row->placeholder);
        return set(reader, row, FROM_FLAG, flag, arguments[*index]);
    }
    return refuse_flag(argument, (int)length, reader->error);
}

static enum status read_arguments(struct reader *reader, int count, char *const *arguments) {
    struct settings *settings = reader->settings;
    bool flags_ended = false;
    for (int i = 0; i < count; i++) {
        if (!flags_ended && strcmp(arguments[i], "--") == 0)
            flags_ended = true;
        else if (!flags_ended && arguments[i][0] == '-')
            TRY(read_flag(reader, count, arguments, &i));
        else if (settings->path_count < MAX_MODELS)
            settings->paths[settings->path_count++] = arguments[i];
        else
            return FAIL(reader->error, ST_BAD_SETTING, "give at most %d models", MAX_MODELS);
    }
    return ST_OK;
}

/* Unknown SACCADE_* variables are left alone: Kubernetes sets some for a service of that name. */
static enum status read_environment(struct reader *reader) {
    for (const struct field *row = table; row->name; row++) {
        char variable[SETTING_SPELLING_BYTES];
        const char *text = getenv(setting_spell_variable(row, variable));
        if (text && *text && !reader->sources[row - table])
            TRY(set(reader, row, FROM_ELSEWHERE, variable, text));
    }
    return ST_OK;
}

static enum status read_object(struct reader *reader, const cJSON *root) {
    /* Even the keys that are overridden are checked. The file cannot name another file. */
    struct settings checked = {0};
    TRY(fields_set_object(table + 1, &checked, root, NULL, reader->error));
    for (const cJSON *member = root->child; member; member = member->next) {
        const struct field *row = field_find(table, member->string);
        if (reader->sources[row - table]) continue;
        reader->sources[row - table] = FROM_ELSEWHERE;
        TRY(field_set_json(row, reader->settings, member, reader->error));
    }
    return ST_OK;
}

static enum status read_file(struct reader *reader, const char *path) {
    struct buffer text = {0};
    char cause[FILE_FAILURE_BYTES];
    int failure = file_read(path, JSON_MAX_BYTES, &text);
    if (failure)
        return FAIL(reader->error, ST_BAD_SETTING, "cannot read the settings in %s: %s", path,
                    file_explain(failure, JSON_MAX_BYTES, cause));
    cJSON *root = json_read_object(text.data, text.size, ST_BAD_SETTING, reader->error);
    bool read = root && read_object(reader, root) == ST_OK;
    cJSON_Delete(root);
    buffer_free(&text);
    if (read) return ST_OK;
    error_prefix(reader->error, "%s is wrong: ", path);
    return ST_BAD_SETTING;
}

enum status settings_read(int count, char *const *arguments, struct settings *settings,
                          struct error *error) {
    *settings = (struct settings){0};
    struct reader reader = {.settings = settings, .error = error};
    TRY(read_arguments(&reader, count, arguments));
    TRY(read_environment(&reader));
    if (*settings->config) TRY(read_file(&reader, settings->config));
    settings->listen_chosen = settings->listen.count > 0;
    for (const struct field *row = table; row->name; row++)
        if (row->initial && !reader.sources[row - table])
            TRY(set(&reader, row, FROM_ELSEWHERE, row->name, row->initial));
    return ST_OK;
}

void settings_print_help(FILE *out) {
    for (const struct field *row = table; row->name; row++) {
        char flag[SETTING_SPELLING_BYTES];
        fprintf(out, "  %s", setting_spell_flag(row, flag));
        if (row->placeholder) fprintf(out, " %s", row->placeholder);
        if (row->initial) fprintf(out, "  (default %s)", row->initial);
        fprintf(out, "\n      %s\n", row->help);
    }
}
