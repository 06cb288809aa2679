#include "server/cli/probe.h"

#include "proto/core/text.h"
#include "proto/http/authority.h"
#include "proto/json/read.h"
#include "runtime/log/log.h"
#include "runtime/os/file.h"
#include "server/cli/commands.h"
#include "server/cli/settings.h"

#include <errno.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum { ADDRESS_BYTES = 320, REPLY_BYTES = 8192, US_PER_S = 1000000 };

struct probe {
    const char *wanted; /* the end of the route, and the status in its reply */
    double timeout_s;
    const char *ca_file;
    char address[ADDRESS_BYTES];
    bool uses_tls;
};

static enum status take_flag(void *context, const char *spelling, const char *value,
                             struct error *error) {
    struct probe *probe = context;
    if (strcmp(spelling, "--live") == 0)
        probe->wanted = "live";
    else if (strcmp(spelling, "--ca-file") == 0)
        probe->ca_file = value;
    else if (!text_to_real(value, 0.1, 86400, &probe->timeout_s))
        return FAIL(error, ST_BAD_SETTING, "--timeout-s must be a number from 0.1 to 86400");
    return ST_OK;
}

static const char *after(const char *prefix, const char *text) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static enum status read_ready_file(const char *path, struct probe *probe, struct error *error) {
    struct buffer text = {0};
    char cause[FILE_FAILURE_BYTES];
    int failure = file_read(path, ADDRESS_BYTES, &text);
    if (failure)
        return FAIL(error, ST_NOT_READY, "cannot read %s, which a ready daemon writes: %s", path,
                    file_explain(failure, ADDRESS_BYTES, cause));
    probe->uses_tls |= after("https://", text.data) != NULL;
    const char *host = after(after("https", text.data) ? "https://" : "http://", text.data);
    const char *address = host ? host : text.data;
    snprintf(probe->address, sizeof probe->address, "%.*s", (int)strcspn(address, "\n"), address);
    buffer_free(&text);
    return ST_OK;
}

/* One listener speaks for all. Only the ready file tells which port 0 became. */
static enum status choose_address(const struct settings *settings, struct probe *probe,
                                  struct error *error) {
    for (int i = 0; i < settings->listen.count; i++) {
        const char *address = settings->listen.items[i];
        struct authority authority;
        if (!after("unix:", address) && authority_parse(address, &authority) && !authority.port)
            continue;
        snprintf(probe->address, sizeof probe->address, "%.*s", ADDRESS_BYTES - 1, address);
        return ST_OK;
    }
    if (*settings->ready_file) return read_ready_file(settings->ready_file, probe, error);
    return FAIL(error, ST_BAD_SETTING,
                "port 0 does not tell where the daemon is; give its --ready-file too");
}

static char overdue[ADDRESS_BYTES + 64];

static void on_overdue(int number) {
    (void)number;
    (void)!write(STDERR_FILENO, overdue, strlen(overdue));
    _exit(EXIT_FAILURE);
}

/* A signal, because looking up a name takes no time limit. */
static void limit_time(const struct probe *probe) {
    snprintf(overdue, sizeof overdue, "saccade: %s gave no answer within %g s\n", probe->address,
             probe->timeout_s);
    signal(SIGALRM, on_overdue);
    int64_t us = (int64_t)(probe->timeout_s * US_PER_S);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {us / US_PER_S, us % US_PER_S}}, NULL);
}

/* These return a socket, or -1 with the cause. */

static int connect_to(const struct sockaddr *address, socklen_t size, const char **cause) {
    int descriptor = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 && connect(descriptor, address, size) == 0) return descriptor;
    *cause = strerror(errno);
    if (descriptor >= 0) close(descriptor);
    return -1;
}

static int connect_to_path(const char *path, const char **cause) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    *cause = strerror(ENAMETOOLONG);
    if (strlen(path) >= sizeof address.sun_path) return -1;
    memcpy(address.sun_path, path, strlen(path));
    return connect_to((struct sockaddr *)&address, sizeof address, cause);
}

static int connect_to_host(const char *host, int port, const char **cause) {
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo *found;
    int failure =
        getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) {
        *cause = gai_strerror(failure);
        return -1;
    }
    int descriptor = -1;
    for (const struct addrinfo *each = found; each && descriptor < 0; each = each->ai_next)
        descriptor = connect_to(each->ai_addr, each->ai_addrlen, cause);
    freeaddrinfo(found);
    return descriptor;
}

static int connect_to_daemon(const char *address, const char **cause) {
    const char *path = after("unix:", address);
    if (path) return connect_to_path(path, cause);
    struct authority at;
    *cause = "it is neither HOST:PORT nor unix:PATH";
    if (!authority_parse(address, &at) || at.port == NO_PORT) return -1;
    if (strcmp(at.host, "0.0.0.0") == 0) return connect_to_host("127.0.0.1", at.port, cause);
    /* A container often has no ::1, though it can listen on [::]. */
    if (strcmp(at.host, "[::]") == 0) {
        int descriptor = connect_to_host("::1", at.port, cause);
        return descriptor >= 0 ? descriptor : connect_to_host("127.0.0.1", at.port, cause);
    }
    at.host[strcspn(at.host, "]")] = '\0';
    return connect_to_host(at.host + (*at.host == '['), at.port, cause);
}

/* Whatever goes wrong leaves a reply that is empty or cut short. */
static void send_probe(BIO *daemon, const char *wanted, char reply[REPLY_BYTES]) {
    BIO_printf(daemon, "GET /health/%s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n",
               wanted);
    int size = 0;
    for (int got; (got = BIO_read(daemon, reply + size, REPLY_BYTES - 1 - size)) > 0;)
        if ((size += got) == REPLY_BYTES - 1) break;
    reply[size] = '\0';
}

/* A probe sends no secret, and comes by an address that no certificate names. So it checks only the
 * signer, and only if asked to. */
static enum status begin_tls(const struct probe *probe, SSL_CTX *context, BIO **daemon,
                             struct error *error) {
    if (probe->ca_file &&
        (file_check(probe->ca_file) || SSL_CTX_load_verify_file(context, probe->ca_file) != 1))
        return FAIL(error, ST_BAD_SETTING, "--ca-file %s is no file of PEM certificates",
                    probe->ca_file);
    SSL_CTX_set_verify(context, probe->ca_file ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    BIO *tls = BIO_new_ssl(context, true);
    if (!tls) return FAIL_MEMORY(error);
    *daemon = BIO_push(tls, *daemon);
    if (BIO_do_handshake(tls) == 1) return ST_OK;
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return FAIL(error, ST_NOT_READY, "TLS with %s failed: %s; check --tls-cert and --ca-file",
                probe->address, reason ? reason : "the connection ended");
}

static enum status ask(const struct probe *probe, int descriptor, char reply[REPLY_BYTES],
                       struct error *error) {
    signal(SIGPIPE, SIG_IGN);
    BIO *daemon = BIO_new_socket(descriptor, BIO_NOCLOSE);
    SSL_CTX *context = probe->uses_tls ? SSL_CTX_new(TLS_client_method()) : NULL;
    enum status status = daemon && (context || !probe->uses_tls) ? ST_OK : FAIL_MEMORY(error);
    if (status == ST_OK && context) status = begin_tls(probe, context, &daemon, error);
    if (status == ST_OK) send_probe(daemon, probe->wanted, reply);
    BIO_free_all(daemon);
    SSL_CTX_free(context);
    return status;
}

/* The body counts too, since another program on that port may answer 200 to anything. */
static enum status check_reply(const struct probe *probe, const char *reply, struct error *error) {
    const char *body = strstr(reply, "\r\n\r\n");
    cJSON *root = body ? json_read_object(body, strlen(body), ST_NOT_READY, error) : NULL;
    const char *state = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(root, "status"));
    const char *reason = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(root, "error"));
    bool healthy = after("HTTP/1.1 200 ", reply) && state && strcmp(state, probe->wanted) == 0;
    if (healthy)
        print_line("the daemon at %s is %s", probe->address, probe->wanted);
    else if (reason)
        error_set(error, ST_NOT_READY, "the daemon at %s is not %s: %s", probe->address,
                  probe->wanted, reason);
    else if (!*reply)
        error_set(error, ST_NOT_READY, "%s closed the connection with no answer", probe->address);
    else
        error_set(error, ST_NOT_READY, "%s does not answer as saccade does; check --listen",
                  probe->address);
    cJSON_Delete(root);
    return healthy ? ST_OK : ST_NOT_READY;
}

enum status probe_run(int count, char **arguments, struct error *error) {
    struct probe probe = {.wanted = "ready", .timeout_s = 5};
    struct settings settings;
    TRY(command_take_flags("probe", &count, arguments, take_flag, &probe, error));
    TRY(settings_read(count, arguments, &settings, error));
    /* Otherwise an address given without its flag would have another daemon answer for it. */
    if (settings.path_count)
        return FAIL(error, ST_BAD_SETTING,
                    "probe takes only flags, not '%.64s'; give an address as --listen HOST:PORT",
                    settings.paths[0]);
    probe.uses_tls = *settings.tls_cert || probe.ca_file;
    TRY(choose_address(&settings, &probe, error));
    if (after("unix:", probe.address)) probe.uses_tls = false;

    limit_time(&probe);
    const char *cause = "";
    char reply[REPLY_BYTES] = "";
    int descriptor = connect_to_daemon(probe.address, &cause);
    enum status status = descriptor >= 0 ? ask(&probe, descriptor, reply, error) : ST_OK;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    if (descriptor < 0)
        return FAIL(error, ST_NOT_READY,
                    "cannot reach %s: %s; if the daemon listens elsewhere, give the probe the same "
                    "--listen, or give both SACCADE_LISTEN",
                    probe.address, cause);
    close(descriptor);
    return status == ST_OK ? check_reply(&probe, reply, error) : status;
}
