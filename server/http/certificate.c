#include "server/http/certificate.h"

#include "model/repository/paths.h"
#include "proto/tls/session.h"
#include "runtime/log/log.h"
#include "runtime/os/file.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

enum { POLL_MS = 1000 };

/* OpenSSL would otherwise ask on the terminal. */
static int give_no_password(char *password, int room, int is_writing, void *context) {
    (void)is_writing, (void)context;
    if (room) *password = '\0';
    return -1;
}

static enum status check_file(const char *flag, const char *path, struct error *error) {
    char cause[FILE_FAILURE_BYTES];
    int failure = file_check(path);
    if (!failure) return ST_OK;
    return FAIL(error, ST_BAD_SETTING, "cannot read %s %s: %s", flag, path,
                file_explain(failure, 0, cause));
}

static enum status refuse(const char *flag, const char *path, const char *wanted,
                          struct error *error) {
    unsigned long first = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(first) ? strerror(ERR_GET_REASON(first)) : ERR_reason_error_string(first);
    ERR_clear_error();
    return FAIL(error, ST_BAD_SETTING, "cannot use %s %s (%s); give %s", flag, path,
                reason ? reason : "it does not fit", wanted);
}

static enum status read_files(SSL_CTX *context, const struct settings *settings,
                              struct error *error) {
    const char *chain = settings->tls_cert, *key = settings->tls_key;
    TRY(check_file("--tls-cert", chain, error));
    TRY(check_file("--tls-key", key, error));
    SSL_CTX_set_default_passwd_cb(context, give_no_password);
    if (SSL_CTX_use_certificate_chain_file(context, chain) != 1)
        return refuse("--tls-cert", chain, "a certificate and then its chain, as PEM", error);
    if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) < 0)
        return FAIL(error, ST_BAD_SETTING, "--tls-cert %s has expired; renew it", chain);
    if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return refuse("--tls-key", key, "the key of --tls-cert, as PEM with no passphrase", error);
    return ST_OK;
}

static enum status load(const struct settings *settings, SSL_CTX **loaded, struct error *error) {
    SSL_CTX *context = tls_context_create();
    if (!context) return FAIL_MEMORY(error);
    enum status status = read_files(context, settings, error);
    if (status == ST_OK)
        *loaded = context;
    else
        SSL_CTX_free(context);
    return status;
}

static uint64_t stamp_of(const struct settings *settings) {
    return file_stamp(settings->tls_key, file_stamp(settings->tls_cert, 0));
}

/* On the pool's thread. A poll acts on a change that the last one saw too, and so waits until both
 * files are written. */
static void reread(uv_work_t *work) {
    struct certificate *certificate = work->data;
    uint64_t stamp = stamp_of(certificate->settings);
    certificate->has_read = !certificate->only_if_changed || (stamp == certificate->polled_stamp &&
                                                              stamp != certificate->read_stamp);
    certificate->polled_stamp = stamp;
    if (!certificate->has_read) return;
    certificate->read_stamp = stamp;
    load(certificate->settings, &certificate->fresh, &certificate->outcome);
}

/* Each connection holds a reference to the context that it began with. */
static void on_reread(uv_work_t *work, int cancelled) {
    (void)cancelled;
    struct certificate *certificate = work->data;
    if (certificate->fresh) {
        SSL_CTX_free(certificate->context);
        certificate->context = certificate->fresh;
        certificate->fresh = NULL;
        log_line("saccade: read the certificate from %s", certificate->settings->tls_cert);
    } else if (certificate->has_read) {
        log_error("saccade: the old certificate stays in use: %s", certificate->outcome.message);
    }
    certificate->is_busy = false;
    if (certificate->is_reload_pending) certificate_reload(certificate, work->loop);
}

static void begin_reread(struct certificate *certificate, uv_loop_t *loop, bool only_if_changed) {
    certificate->is_busy = true;
    certificate->only_if_changed = only_if_changed;
    certificate->work.data = certificate;
    uv_queue_work(loop, &certificate->work, reread, on_reread);
}

void certificate_reload(struct certificate *certificate, uv_loop_t *loop) {
    if (!certificate->context) return;
    certificate->is_reload_pending = certificate->is_busy;
    if (!certificate->is_busy) begin_reread(certificate, loop, false);
}

static void on_poll_due(uv_timer_t *timer) {
    struct certificate *certificate = timer->data;
    if (!certificate->is_busy) begin_reread(certificate, timer->loop, true);
}

enum status certificate_open(struct certificate *certificate, const struct settings *settings,
                             uv_loop_t *loop, struct error *error) {
    if (!*settings->tls_cert != !*settings->tls_key)
        return FAIL(error, ST_BAD_SETTING, "give both --tls-cert and --tls-key, or neither");
    if (!*settings->tls_cert) return ST_OK;
    certificate->settings = settings;
    certificate->read_stamp = stamp_of(settings);
    TRY(load(settings, &certificate->context, error));
    if (!settings->watch) return ST_OK;
    uv_timer_init(loop, &certificate->poll_timer);
    certificate->poll_timer.data = certificate;
    uv_timer_start(&certificate->poll_timer, on_poll_due, POLL_MS, POLL_MS);
    uv_unref((uv_handle_t *)&certificate->poll_timer);
    return ST_OK;
}

void certificate_dispose(struct certificate *certificate) {
    SSL_CTX_free(certificate->context);
}
