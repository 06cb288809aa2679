#include "server/access/valid_tokens.h"

#include "model/repository/paths.h"
#include "runtime/log/log.h"
#include "runtime/os/file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { POLL_MS = 1000 };

/* A mount of one file, as of a Compose secret, goes on showing the old one after a rename. */
static bool has_name(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && about.st_nlink;
}

/* As with models, a poll acts on a change that the last one saw too, and so waits for a writer. */
static bool should_read(struct valid_tokens *valid, uint64_t stamp) {
    bool has_settled = stamp == valid->polled_stamp;
    valid->polled_stamp = stamp;
    if (valid->only_if_changed && (!has_settled || stamp == valid->read_stamp)) return false;
    return valid->is_required || !file_is_absent(valid->path);
}

/* On the pool's thread. */
static void reread(uv_work_t *work) {
    struct valid_tokens *valid = work->data;
    struct error *outcome = &valid->outcome;
    uint64_t stamp = file_stamp(valid->path, 0);
    valid->has_read = should_read(valid, stamp);
    if (!valid->has_read) return;
    valid->read_stamp = stamp;
    if (valid->had_name && file_check(valid->path) == 0 && !has_name(valid->path))
        error_set(outcome, ST_BAD_SETTING,
                  "it was replaced or removed, which a mount of one file does not follow; restart, "
                  "and mount its folder");
    else
        outcome->status = tokens_read(valid->path, BAD_LINES_ARE_SKIPPED, &valid->fresh, outcome);
}

static void replace_tokens(struct valid_tokens *valid) {
    tokens_free(&valid->tokens);
    valid->tokens = valid->fresh;
    valid->fresh = (struct tokens){0};
    valid->is_required = true;
    if (valid->outcome.status != ST_OK)
        log_error("saccade: every token is revoked, since %s cannot be used: %s", valid->path,
                  valid->outcome.message);
    else
        log_line("saccade: read %d token(s) from %s%s", valid->tokens.count, valid->path,
                 valid->tokens.count ? "" : "; every request that needs one is refused");
}

static void on_reread(uv_work_t *work, int cancelled) {
    (void)cancelled;
    struct valid_tokens *valid = work->data;
    if (valid->has_read) replace_tokens(valid);
    valid->is_busy = false;
    if (valid->is_reload_pending) valid_tokens_reload(valid, work->loop);
}

static void begin_reread(struct valid_tokens *valid, uv_loop_t *loop, bool only_if_changed) {
    valid->is_busy = true;
    valid->only_if_changed = only_if_changed;
    valid->work.data = valid;
    uv_queue_work(loop, &valid->work, reread, on_reread);
}

void valid_tokens_reload(struct valid_tokens *valid, uv_loop_t *loop) {
    if (!valid->path) return;
    /* The read that is under way may have come before the change that this call is about. */
    valid->is_reload_pending = valid->is_busy;
    if (!valid->is_busy) begin_reread(valid, loop, false);
}

static void on_poll_due(uv_timer_t *timer) {
    struct valid_tokens *valid = timer->data;
    if (!valid->is_busy) begin_reread(valid, timer->loop, true);
}

static enum status require_some(struct valid_tokens *valid, struct error *error) {
    valid->is_required = true;
    if (valid->tokens.count) return ST_OK;
    return FAIL(error, ST_BAD_SETTING, "it has no token; make one with: openssl rand -hex 32");
}

static enum status take_file(struct valid_tokens *valid, const char *path, struct error *error) {
    valid->had_name = has_name(path);
    /* A pipe or a here-document, as from <(...), is read once and cannot change. */
    valid->path = file_is_inherited(path) && !valid->had_name ? NULL : path;
    valid->read_stamp = file_stamp(path, 0);
    if (tokens_read(path, BAD_LINES_FAIL, &valid->tokens, error) == ST_OK &&
        require_some(valid, error) == ST_OK)
        return ST_OK;
    error_prefix(error, "cannot use --token-file %s: ", path);
    return error->status;
}

static enum status take_auto_token(struct valid_tokens *valid, bool is_public,
                                   struct error *error) {
    static const char variable[] = "SACCADE_TOKEN";
    const char *text = getenv(variable);
    if (!text || !*text) {
        if (is_public) return ST_OK;
        TRY(token_make(valid->made, error));
        text = valid->made;
    }
    if (tokens_parse(variable, text, strlen(text), BAD_LINES_FAIL, &valid->tokens, error) ==
            ST_OK &&
        require_some(valid, error) == ST_OK)
        return ST_OK;
    error_prefix(error, "cannot use %s: ", variable);
    return error->status;
}

enum status valid_tokens_open(struct valid_tokens *valid, const struct settings *settings,
                              uv_loop_t *loop, struct error *error) {
    if (*settings->token_file)
        TRY(take_file(valid, settings->token_file, error));
    else if (settings->auto_token)
        TRY(take_auto_token(valid, settings->public, error));
    if (!valid->is_required && *settings->optional_token_file)
        valid->path = settings->optional_token_file;
    if (!valid->path || !settings->watch) return ST_OK;
    uv_timer_init(loop, &valid->poll_timer);
    valid->poll_timer.data = valid;
    uv_timer_start(&valid->poll_timer, on_poll_due, POLL_MS, POLL_MS);
    uv_unref((uv_handle_t *)&valid->poll_timer);
    return ST_OK;
}

void valid_tokens_dispose(struct valid_tokens *valid) {
    tokens_free(&valid->tokens);
    explicit_bzero(valid->made, sizeof valid->made);
}
