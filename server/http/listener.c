/* The sockets are made here, not by libuv, which cuts long Unix paths short without a word. */
#include "server/http/listener.h"

#include "proto/core/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static enum status bind_and_listen(const union socket_address *address, socklen_t size,
                                   struct listener *listener, struct error *error) {
    int descriptor = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int on = 1;
    if (descriptor >= 0 && setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(descriptor, &address->any, size) == 0 && listen(descriptor, LISTEN_BACKLOG) == 0) {
        listener->descriptor = descriptor;
        return ST_OK;
    }
    int failure = errno;
    if (descriptor >= 0) close(descriptor);
    return FAIL(error, ST_BAD_SETTING, "%s; %schoose another address with --listen",
                failure == EADDRINUSE ? "it is already in use" : strerror(failure),
                failure == EADDRINUSE ? "stop the program that has it, or " : "");
}

/* A daemon that was killed leaves its socket behind. Any other file is not ours to remove. */
static void remove_if_stale(const union socket_address *address) {
    struct stat about;
    if (lstat(address->local.sun_path, &about) != 0 || !S_ISSOCK(about.st_mode)) return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0) return;
    if (connect(probe, &address->any, sizeof address->local) != 0 && errno == ECONNREFUSED)
        unlink(address->local.sun_path);
    close(probe);
}

/* The address was zeroed first. An abstract name is shown with an @, as systemd writes it. */
static void describe_unix(const struct sockaddr_un *address, struct listener *listener) {
    int is_abstract = !*address->sun_path;
    char path[sizeof address->sun_path + 1];
    snprintf(path, sizeof path, "%s%.*s", is_abstract ? "@" : "",
             (int)sizeof address->sun_path - is_abstract, address->sun_path + is_abstract);
    listener->is_abstract = is_abstract;
    snprintf(listener->path, sizeof listener->path, "%s", path);
    snprintf(listener->address, sizeof listener->address, "unix:%s", path);
    memcpy(listener->base_url, listener->address, sizeof listener->base_url);
}

static enum status open_unix(const char *path, struct listener *listener, struct error *error) {
    union socket_address address = {.local = {.sun_family = AF_UNIX}};
    if (!*path || strlen(path) >= sizeof address.local.sun_path)
        return FAIL(error, ST_BAD_SETTING, "a socket's path must have 1 to %zu bytes",
                    sizeof address.local.sun_path - 1);
    memcpy(address.local.sun_path, path, strlen(path));
    remove_if_stale(&address);
    TRY(bind_and_listen(&address, sizeof address.local, listener, error));
    describe_unix(&address.local, listener);
    return ST_OK;
}

static enum status resolve(const char *text, union socket_address *address, socklen_t *size,
                           struct error *error) {
    const char *colon = strrchr(text, ':');
    int64_t port;
    if (!colon || colon == text || !text_to_integer(colon + 1, 0, 65535, &port))
        return FAIL(error, ST_BAD_SETTING, "write HOST:PORT, as in 127.0.0.1:8000, or unix:PATH");
    int bracketed = text[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * bracketed, text + bracketed);

    struct addrinfo *found;
    int failure =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return FAIL(error, ST_BAD_SETTING, "%s; check the host in --listen", gai_strerror(failure));
    /* For a name with both kinds of address, IPv4 is the one that every client tries. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found->ai_next; other; other = other->ai_next)
        if (chosen->ai_family != AF_INET && other->ai_family == AF_INET) chosen = other;
    *size = chosen->ai_addrlen;
    memcpy(address, chosen->ai_addr, *size);
    freeaddrinfo(found);
    return ST_OK;
}

static bool is_loopback(const union socket_address *address) {
    if (address->any.sa_family == AF_INET) return ntohl(address->v4.sin_addr.s_addr) >> 24 == 127;
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == 127);
}

static void describe(const union socket_address *address, struct listener *listener) {
    char host[INET6_ADDRSTRLEN];
    bool v4 = address->any.sa_family == AF_INET;
    inet_ntop(address->any.sa_family,
              v4 ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr, host, sizeof host);
    int port = ntohs(v4 ? address->v4.sin_port : address->v6.sin6_port);
    snprintf(listener->address, sizeof listener->address, v4 ? "%s:%d" : "[%s]:%d", host, port);
    const char *reachable = strcmp(host, "0.0.0.0") == 0 ? "127.0.0.1"
                            : strcmp(host, "::") == 0    ? "::1"
                                                         : host;
    snprintf(listener->base_url, sizeof listener->base_url, v4 ? "http://%s:%d" : "http://[%s]:%d",
             reachable, port);
}

static enum status check_reach(const union socket_address *address, bool allow_public,
                               struct error *error) {
    if (allow_public || is_loopback(address)) return ST_OK;
    return FAIL(error, ST_BAD_SETTING,
                "other machines could reach it; add --token-file to ask them for a token, or "
                "--public to let anyone in");
}

static enum status open_tcp(const char *text, bool allow_public, struct listener *listener,
                            struct error *error) {
    union socket_address address;
    socklen_t size;
    TRY(resolve(text, &address, &size, error));
    TRY(check_reach(&address, allow_public, error));
    TRY(bind_and_listen(&address, size, listener, error));
    getsockname(listener->descriptor, &address.any, &size); /* for the port that 0 picked */
    describe(&address, listener);
    return ST_OK;
}

enum status listener_open(const char *address, bool allow_public, struct listener *listener,
                          struct error *error) {
    *listener = (struct listener){.descriptor = -1};
    enum status status = strncmp(address, "unix:", 5) == 0
                             ? open_unix(address + 5, listener, error)
                             : open_tcp(address, allow_public, listener, error);
    if (status != ST_OK) error_prefix(error, "cannot listen on %s: ", address);
    return status;
}

static int socket_option(int descriptor, int name) {
    int value = 0;
    getsockopt(descriptor, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* NULL if it can be served. */
static const char *find_fault(int descriptor, union socket_address *address) {
    if (getsockname(descriptor, &address->any, &(socklen_t){sizeof *address}) != 0)
        return "is not a socket; give the socket unit only ListenStream= lines";
    int family = address->any.sa_family;
    if (socket_option(descriptor, SO_TYPE) != SOCK_STREAM ||
        (family != AF_INET && family != AF_INET6 && family != AF_UNIX))
        return "is not a TCP or Unix stream socket; give the socket unit only ListenStream= lines";
    if (!socket_option(descriptor, SO_ACCEPTCONN))
        return "is not listening; give the socket unit Accept=no";
    return NULL;
}

enum status listener_inherit(int descriptor, bool allow_public, struct listener *listener,
                             struct error *error) {
    *listener = (struct listener){.descriptor = descriptor};
    union socket_address address = {.local = {0}};
    const char *fault = find_fault(descriptor, &address);
    if (fault)
        return FAIL(error, ST_BAD_SETTING, "the inherited descriptor %d %s", descriptor, fault);
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    if (address.any.sa_family == AF_UNIX) {
        describe_unix(&address.local, listener);
        return ST_OK;
    }
    describe(&address, listener);
    if (check_reach(&address, allow_public, error) == ST_OK) return ST_OK;
    error_prefix(error, "cannot listen on the inherited socket %s: ", listener->address);
    return error->status;
}

void listener_use_tls(struct listener *listener) {
    if (*listener->path) return;
    char *end = listener->base_url + strlen("http");
    memmove(end + 1, end, strlen(end) + 1);
    *end = 's';
}

bool listener_accepted_on_loopback(int socket) {
    union socket_address address = {0};
    socklen_t size = sizeof address;
    if (getsockname(socket, &address.any, &size) != 0) return true;
    return address.any.sa_family != AF_UNIX && is_loopback(&address);
}

void listener_unlink(const struct listener *listener) {
    if (*listener->path) unlink(listener->path);
}
