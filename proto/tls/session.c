/* OpenSSL reads and writes through a BIO of ours, which spares the copy that a memory BIO makes. */
#include "proto/tls/session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>

/* Reading may be answered with alerts, which leave only with the next reply. */
enum { MAX_UNASKED_BYTES = 4096 };

struct tls_session {
    SSL *ssl;
    struct slice *input; /* during a call that reads */
    struct buffer output;
    size_t handshake_bytes, unasked_bytes;
};

static BIO_METHOD *bio_method;

static int bio_read(BIO *bio, char *out, size_t room, size_t *size) {
    struct tls_session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (!session->input || !session->input->size) {
        BIO_set_retry_read(bio);
        return 0;
    }
    struct slice taken = slice_take(session->input, room);
    memcpy(out, taken.data, taken.size);
    *size = taken.size;
    return 1;
}

static int bio_write(BIO *bio, const char *data, size_t size, size_t *written) {
    struct tls_session *session = BIO_get_data(bio);
    buffer_append(&session->output, data, size);
    *written = size;
    return !session->output.failed;
}

static long bio_control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void make_bio_method(void) {
    bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "saccade");
    if (!bio_method) return;
    BIO_meth_set_read_ex(bio_method, bio_read);
    BIO_meth_set_write_ex(bio_method, bio_write);
    BIO_meth_set_ctrl(bio_method, bio_control);
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned offered_bytes, void *context) {
    (void)ssl, (void)context;
    static const unsigned char ours[] = "\x02h2\x08http/1.1\x08http/1.0";
    return SSL_select_next_proto((unsigned char **)chosen, length, ours, sizeof ours - 1, offered,
                                 offered_bytes) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

SSL_CTX *tls_context_create(void) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context) return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20"); /* of TLS 1.2 */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    /* Clients resume with tickets, for which the daemon keeps nothing. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

struct tls_session *tls_session_create(SSL_CTX *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_bio_method);
    struct tls_session *session = bio_method ? calloc(1, sizeof *session) : NULL;
    BIO *bio = session && (session->ssl = SSL_new(context)) ? BIO_new(bio_method) : NULL;
    if (!bio) {
        tls_session_destroy(session);
        return NULL;
    }
    BIO_set_data(bio, session);
    BIO_set_init(bio, true);
    SSL_set_bio(session->ssl, bio, bio);
    SSL_set_accept_state(session->ssl);
    return session;
}

void tls_session_destroy(struct tls_session *session) {
    if (!session) return;
    SSL_free(session->ssl);
    buffer_free(&session->output);
    free(session);
}

/* An error that was left in the thread's queue would be blamed on its next connection. */
static enum tls_step step_of(const struct tls_session *session, int result) {
    int cause = SSL_get_error(session->ssl, result);
    if (cause == SSL_ERROR_NONE) return TLS_DONE;
    if (cause == SSL_ERROR_WANT_READ) return TLS_NEEDS_INPUT;
    ERR_clear_error();
    return cause == SSL_ERROR_ZERO_RETURN ? TLS_ENDED : TLS_FAILED;
}

enum tls_step tls_handshake(struct tls_session *session, struct slice *input) {
    size_t given_bytes = input->size;
    session->input = input;
    enum tls_step step = step_of(session, SSL_do_handshake(session->ssl));
    session->input = NULL;
    session->handshake_bytes += given_bytes - input->size;
    return step == TLS_ENDED || session->handshake_bytes > TLS_MAX_HANDSHAKE_BYTES ? TLS_FAILED
                                                                                   : step;
}

enum tls_step tls_read(struct tls_session *session, struct slice *input, char *out, size_t room,
                       size_t *size) {
    size_t output_bytes = session->output.size;
    enum tls_step step = TLS_DONE;
    session->input = input;
    for (*size = 0; step == TLS_DONE && *size < room;) {
        size_t got = 0;
        step = step_of(session, SSL_read_ex(session->ssl, out + *size, room - *size, &got));
        *size += got;
    }
    session->input = NULL;
    session->unasked_bytes += session->output.size - output_bytes;
    return session->unasked_bytes > MAX_UNASKED_BYTES ? TLS_FAILED : step;
}

void tls_write(struct tls_session *session, struct slice data) {
    size_t written;
    session->unasked_bytes = 0;
    if (data.size &&
        step_of(session, SSL_write_ex(session->ssl, data.data, data.size, &written)) != TLS_DONE)
        session->output.failed = true;
}

void tls_write_end(struct tls_session *session) {
    if (SSL_shutdown(session->ssl) < 0) ERR_clear_error();
}

struct buffer *tls_output(struct tls_session *session) {
    return &session->output;
}
