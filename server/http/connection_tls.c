/* TLS between a socket and its handler. The handshake runs on libuv's pool, since a signature takes
 * longer than a small model does. A long reply is encrypted a piece at a time, as it leaves. */
#include "server/http/connection_private.h"

#include "proto/tls/session.h"

#include <stdlib.h>

enum {
    PIECE_BYTES = 256 << 10,
    PIECE_OVERHEAD_BYTES = 2048, /* about, for its records' headers and tags */
};

struct connection_tls {
    struct tls_session *session;
    bool is_established, is_working;

    /* While it is working, the pool thread's, and so is the session. */
    struct offload offload;
    struct buffer input;
    struct slice unread;
    enum tls_step step;

    uv_buf_t *parts; /* of the send that is under way, or NULL */
    int next_part;
    size_t unsent_bytes;
    struct buffer sending; /* has data while libuv borrows it */
};

/* Small parts share a record, and large ones are encrypted where they lie. */
static void encrypt_piece(struct connection_tls *tls) {
    char record[TLS_RECORD_BYTES];
    size_t gathered = 0, left = tls->unsent_bytes < PIECE_BYTES ? tls->unsent_bytes : PIECE_BYTES;
    tls->unsent_bytes -= left;
    buffer_reserve(tls_output(tls->session), left + PIECE_OVERHEAD_BYTES);
    while (left) {
        uv_buf_t *part = &tls->parts[tls->next_part];
        size_t size = part->len < left ? part->len : left;
        if (!gathered && size >= sizeof record) {
            size -= size % sizeof record;
            tls_write(tls->session, (struct slice){part->base, size});
        } else if (size) {
            if (size > sizeof record - gathered) size = sizeof record - gathered;
            memcpy(record + gathered, part->base, size);
            gathered += size;
        }
        left -= size;
        if (size == part->len)
            tls->next_part++;
        else
            *part = (uv_buf_t){part->base + size, part->len - size};
        if (gathered < sizeof record && left) continue;
        tls_write(tls->session, (struct slice){record, gathered});
        gathered = 0;
    }
}

static void on_written(uv_write_t *write, int failure);

/* True once nothing is left to send. Other clients get a turn between any two pieces. */
static bool flush(struct connection *connection) {
    struct connection_tls *tls = connection->tls;
    if (tls->sending.data || tls->is_working || connection->is_closed) return false;
    if (tls->parts) encrypt_piece(tls);
    struct buffer output = buffer_take(tls_output(tls->session));
    uv_buf_t part = {output.data, output.size};
    bool is_sent = !output.failed && !tls->unsent_bytes &&
                   (!output.size || !connection_try_write(connection, &part, 1));
    if (!is_sent && !output.failed &&
        uv_write(&connection->write, &connection->socket.stream, &part, 1, on_written) == 0) {
        tls->sending = output;
        return false;
    }
    buffer_free(&output);
    if (is_sent) return true;
    tls->is_established = false;
    connection_close(connection);
    return false;
}

static void end_send(struct connection_tls *tls) {
    free(tls->parts);
    tls->parts = NULL;
}

static void on_written(uv_write_t *write, int failure) {
    struct connection *connection = write->handle->data;
    struct connection_tls *tls = connection->tls;
    buffer_free(&tls->sending);
    if (failure) connection_close(connection);
    if (!flush(connection) || !tls->parts) return;
    end_send(tls);
    connection->handler->on_sent(connection->context);
}

bool connection_tls_send(struct connection *connection, const uv_buf_t *parts, int count) {
    struct connection_tls *tls = connection->tls;
    tls->parts = malloc(count * sizeof *parts);
    if (!tls->parts) {
        connection_close(connection);
        return false;
    }
    memcpy(tls->parts, parts, count * sizeof *parts);
    tls->next_part = 0;
    for (int i = 0; i < count; i++) tls->unsent_bytes += parts[i].len;
    if (!flush(connection)) return false;
    end_send(tls);
    return true;
}

void connection_tls_send_constant(struct connection *connection, const char *text) {
    tls_write(connection->tls->session, (struct slice){text, strlen(text)});
    flush(connection);
}

size_t connection_tls_unsent_bytes(const struct connection *connection) {
    return connection->tls->unsent_bytes;
}

void connection_tls_shut_down(struct connection *connection) {
    tls_write_end(connection->tls->session);
    flush(connection);
}

/* The alert tells the client why. */
static void fail(struct connection *connection) {
    connection->tls->is_established = false;
    if (!connection->tls->parts) flush(connection);
    connection_close(connection);
}

static void decrypt(struct connection *connection, struct slice input) {
    enum tls_step step = TLS_DONE;
    while (step == TLS_DONE && !connection->is_closed) {
        uv_buf_t room = connection->handler->lend_buffer(connection->context);
        size_t size;
        step = tls_read(connection->tls->session, &input, room.base, room.len, &size);
        if (size && step != TLS_FAILED)
            connection->handler->on_data(connection->context, (struct slice){room.base, size});
    }
    if (connection->is_closed) return;
    if (step == TLS_ENDED) connection_end_input(connection);
    if (step == TLS_FAILED) fail(connection);
}

static void shake_hands(void *context) {
    struct connection_tls *tls = ((struct connection *)context)->tls;
    tls->step = tls_handshake(tls->session, &tls->unread);
}

static void on_hands_shaken(void *context) {
    struct connection *connection = context;
    struct connection_tls *tls = connection->tls;
    tls->is_working = false;
    tls->is_established = tls->step == TLS_DONE;
    flush(connection);
    if (tls->step == TLS_FAILED) connection_close(connection);
    if (tls->is_established) decrypt(connection, tls->unread);
    buffer_free(&tls->input);
    connection_update_reading(connection);
    connection_release(connection);
}

void connection_tls_receive(struct connection *connection, struct slice input) {
    struct connection_tls *tls = connection->tls;
    if (tls->is_established) {
        decrypt(connection, input);
        return;
    }
    buffer_append(&tls->input, input.data, input.size);
    if (tls->input.failed) {
        connection_close(connection);
        return;
    }
    tls->unread = (struct slice){tls->input.data, tls->input.size};
    tls->offload = (struct offload){shake_hands, on_hands_shaken, connection};
    tls->is_working = true;
    connection_hold(connection);
    offload_submit(&connection->all->handshakes, &tls->offload);
    connection_update_reading(connection);
}

bool connection_tls_is_working(const struct connection *connection) {
    return connection->tls->is_working;
}

bool connection_tls_open(struct connection *connection) {
    struct connection_tls *tls = connection->tls = calloc(1, sizeof *tls);
    return tls && (tls->session = tls_session_create(connection->all->certificate.context));
}

/* A client takes an end that TLS has not announced for a failure. */
void connection_tls_close(struct connection *connection) {
    struct connection_tls *tls = connection->tls;
    if (offload_withdraw(&tls->offload)) connection_release(connection);
    if (!tls->is_established || tls->parts || tls->sending.data || connection->is_shut_down) return;
    struct buffer *output = tls_output(tls->session);
    tls_write_end(tls->session);
    if (output->size && !output->failed)
        connection_try_write(connection, &(uv_buf_t){output->data, output->size}, 1);
}

void connection_tls_destroy(struct connection *connection) {
    struct connection_tls *tls = connection->tls;
    tls_session_destroy(tls->session);
    buffer_free(&tls->input);
    end_send(tls);
    free(tls);
}
