/* The order of the checks. hosts.c, origins.c and tokens.c have the rules. */
#include "server/access/access.h"

#include "runtime/log/log.h"
#include "server/access/hosts.h"
#include "server/access/origins.h"
#include "server/access/sole_header.h"
#include "server/access/valid_tokens.h"
#include "server/http/listener.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct access {
    struct hosts hosts;
    struct origins origins;
    struct valid_tokens valid;
    bool has_public_metrics;
};

enum status access_create(const struct settings *settings, uv_loop_t *loop, struct access **created,
                          struct error *error) {
    struct access *access = *created = calloc(1, sizeof *access);
    if (!access) return FAIL_MEMORY(error);
    access->has_public_metrics = settings->public_metrics;
    TRY(hosts_configure(&access->hosts, settings, error));
    TRY(origins_configure(&access->origins, &settings->allow_origin, error));
    TRY(valid_tokens_open(&access->valid, settings, loop, error));
    if (access->origins.allow_any && !access->valid.is_required)
        log_warning("saccade: with --allow-origin * and no --token-file, any web page may use this "
                    "server");
    return ST_OK;
}

void access_destroy(struct access *access) {
    if (access) valid_tokens_dispose(&access->valid);
    free(access);
}

void access_reload(struct access *access, uv_loop_t *loop) {
    valid_tokens_reload(&access->valid, loop);
}

bool access_is_reloading(const struct access *access) {
    return access->valid.is_busy;
}

bool access_needs_token(const struct access *access) {
    return access->valid.is_required;
}

const char *access_made_token(const struct access *access) {
    return *access->valid.made ? access->valid.made : NULL;
}

/* NULL if the credentials are of another scheme. */
static const char *bearer_token(const char *credentials) {
    static const char scheme[] = "Bearer ";
    if (strncasecmp(credentials, scheme, strlen(scheme)) != 0) return NULL;
    const char *rest = credentials + strlen(scheme);
    return rest + strspn(rest, " ");
}

static enum status check_token(const struct tokens *tokens, const struct http_request *request,
                               struct buffer *headers, struct error *error) {
    const char *credentials = sole_header(request, "Authorization");
    const char *token = credentials ? bearer_token(credentials) : NULL;
    if (token && tokens_include(tokens, token)) return ST_OK;
    buffer_printf(headers, "WWW-Authenticate: Bearer realm=\"saccade\"%s\r\n",
                  token ? ", error=\"invalid_token\"" : "");
    if (token)
        return FAIL(error, ST_UNAUTHORIZED,
                    "the token is wrong or was revoked; send one that is in the server's "
                    "--token-file, or the one that it printed at its start");
    return FAIL(error, ST_UNAUTHORIZED,
                "this server needs a token; send one header \"Authorization: Bearer TOKEN\"");
}

/* For a Host that is not known. A browser never leaves it out, and cannot reach a Unix socket. */
static enum status check_unknown_host(const struct hosts *hosts, const char *host, int socket,
                                      struct error *error) {
    if (!host || !*host || hosts->accept_any || !listener_accepted_on_loopback(socket))
        return ST_OK;
    return FAIL(error, ST_HOST_NOT_ALLOWED,
                "the Host '%.128s' is not known to be this server's; use localhost or an IP "
                "address, or give that name to --allow-host",
                host);
}

/* A browser fetches modules with an Origin. Under an unknown name ours must still load, so that the
 * page can show why its requests are refused. */
static bool is_for_page_file(const struct http_request *request, enum access_level level) {
    static const char folder[] = "/page/";
    return level == ACCESS_OPEN && strncmp(request->path, folder, strlen(folder)) == 0;
}

static enum status check_site(const struct access *access, const struct http_request *request,
                              int socket, enum access_level level, struct error *error) {
    const char *text = http_header(request, "Host");
    struct authority host;
    bool known = text && authority_parse(text, &host) &&
                 (hosts_include(&access->hosts, &host) || is_for_page_file(request, level));
    if (!known && level != ACCESS_OPEN)
        TRY(check_unknown_host(&access->hosts, text, socket, error));
    return origins_check(&access->origins, request, known ? &host : NULL, error);
}

/* A scraper comes directly. What an Ingress passes on may come from anywhere. */
static bool is_public_scrape(const struct access *access, const struct http_request *request,
                             enum access_level level) {
    return level == ACCESS_METRICS && access->has_public_metrics &&
           !http_header(request, "X-Forwarded-For") && !http_header(request, "Forwarded");
}

enum access_verdict access_judge(const struct access *access, const struct http_request *request,
                                 int socket, enum access_level level, struct buffer *headers,
                                 struct error *error) {
    origins_write_headers(&access->origins, request, headers);
    /* Before the token, so that a foreign page cannot test guesses. */
    if (check_site(access, request, socket, level, error) != ST_OK) return ACCESS_REFUSED;
    /* A browser sends no token with a preflight. */
    if (origins_answer_preflight(&access->origins, request, headers)) return ACCESS_PREFLIGHT;
    if (level == ACCESS_OPEN || !access->valid.is_required ||
        is_public_scrape(access, request, level))
        return ACCESS_GRANTED;
    return check_token(&access->valid.tokens, request, headers, error) == ST_OK ? ACCESS_GRANTED
                                                                                : ACCESS_REFUSED;
}
