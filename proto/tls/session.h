/* The server's side of one TLS connection, from bytes to bytes. One thread at a time; no I/O. */
#ifndef SACCADE_PROTO_TLS_SESSION_H
#define SACCADE_PROTO_TLS_SESSION_H

#include "proto/core/buffer.h"
#include "proto/core/slice.h"

#include <openssl/types.h>

enum {
    TLS_RECORD_BYTES = 16 << 10,
    TLS_MAX_HANDSHAKE_BYTES = 64 << 10, /* from the client */
};

enum tls_step {
    TLS_DONE,
    TLS_NEEDS_INPUT, /* all of the input has been taken */
    TLS_ENDED,       /* the client will send no more */
    TLS_FAILED,      /* the output may have an alert */
};

struct tls_session;

/* TLS 1.2 and 1.3 with ALPN, still without a certificate. NULL if there is no memory. */
SSL_CTX *tls_context_create(void);

/* Whether a connection that begins with this byte is TLS. */
static inline bool tls_recognise(char first) {
    return first == 0x16;
}

/* It keeps a reference to the context. NULL if there is no memory. */
struct tls_session *tls_session_create(SSL_CTX *context);
/* session may be NULL. */
void tls_session_destroy(struct tls_session *session);

/* It signs, which takes milliseconds. What is left of the input is for tls_read. */
enum tls_step tls_handshake(struct tls_session *session, struct slice *input);

/* Decrypts until `room` is full, which is TLS_DONE. *size counts whatever the step. */
enum tls_step tls_read(struct tls_session *session, struct slice *input, char *out, size_t room,
                       size_t *size);

/* Both add to the output, and mark it as failed if they cannot. */
void tls_write(struct tls_session *session, struct slice data);
void tls_write_end(struct tls_session *session);

/* What is to be sent. The caller takes it from there. */
struct buffer *tls_output(struct tls_session *session);

#endif
