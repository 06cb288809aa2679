/* The order of the checks, and the life of the tokens. hosts.c, origins.c and tokens.c have the
 * rules. */
#include "server/access/access.h"

#include "runtime/log/log.h"
#include "server/access/hosts.h"
#include "server/access/origins.h"
#include "server/access/sole_header.h"
#include "server/access/tokens.h"
#include "server/http/listener.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

struct access {
    struct hosts hosts;
    struct origins origins;
    const char *token_file; /* NULL if no token is needed */
    struct tokens tokens;

    bool rereading, reread_again;
    /* The pool's thread has these while rereading. */
    uv_work_t work;
    struct tokens reread_tokens;
    struct error reread_outcome;
};

static enum status read_first_tokens(struct access *access, struct error *error) {
    if (tokens_read(access->token_file, &access->tokens, error) == ST_OK) {
        if (access->tokens.count) return ST_OK;
        error_set(error, ST_BAD_SETTING, "it has no token; make one with: openssl rand -hex 32");
    }
    error_prefix(error, "cannot use --token-file %s: ", access->token_file);
    return error->status;
}

enum status access_create(const struct settings *settings, struct access **created,
                          struct error *error) {
    struct access *access = *created = calloc(1, sizeof *access);
    if (!access) return FAIL_MEMORY(error);
    TRY(hosts_configure(&access->hosts, settings, error));
    TRY(origins_configure(&access->origins, &settings->allow_origin, error));
    if (*settings->token_file) {
        access->token_file = settings->token_file;
        return read_first_tokens(access, error);
    }
    if (access->origins.allow_any)
        log_warning("saccade: with --allow-origin * and no --token-file, any web page may use this "
                    "server");
    return ST_OK;
}

void access_destroy(struct access *access) {
    if (access) tokens_free(&access->tokens);
    free(access);
}

static void reread(uv_work_t *work) {
    struct access *access = work->data;
    struct error *outcome = &access->reread_outcome;
    struct stat about;
    /* A pipe, as from <(...), would now block for ever or seem to revoke every token. */
    if (stat(access->token_file, &about) == 0 && !S_ISREG(about.st_mode))
        error_set(outcome, ST_BAD_SETTING, "only a regular file can be read again");
    else
        outcome->status = tokens_read(access->token_file, &access->reread_tokens, outcome);
}

static void adopt_reread_tokens(struct access *access) {
    tokens_free(&access->tokens);
    access->tokens = access->reread_tokens;
    access->reread_tokens = (struct tokens){0};
    log_line("saccade: read %d token(s) from %s%s", access->tokens.count, access->token_file,
             access->tokens.count ? "" : "; every request that needs one is refused");
}

static void on_reread(uv_work_t *work, int cancelled) {
    (void)cancelled;
    struct access *access = work->data;
    if (access->reread_outcome.status == ST_OK)
        adopt_reread_tokens(access);
    else
        log_warning("saccade: the %d old token(s) stay valid, since %s cannot be used: %s",
                    access->tokens.count, access->token_file, access->reread_outcome.message);
    access->rereading = false;
    if (access->reread_again) access_reload(access, work->loop);
}

void access_reload(struct access *access, uv_loop_t *loop) {
    if (!access || !access->token_file) return;
    /* The read that is under way may have come before the change that this call is about. */
    access->reread_again = access->rereading;
    if (access->rereading) return;
    access->rereading = true;
    access->work.data = access;
    uv_queue_work(loop, &access->work, reread, on_reread);
}

bool access_is_reloading(const struct access *access) {
    return access && access->rereading;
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
                    "--token-file");
    return FAIL(error, ST_UNAUTHORIZED,
                "this server needs a token; send one header \"Authorization: Bearer TOKEN\"");
}

/* For a Host that is not known. A browser never leaves it out, and cannot reach a Unix socket. */
static enum status check_strange_host(const struct hosts *hosts, const char *host, int socket,
                                      struct error *error) {
    if (!host || !*host || hosts->accept_any || !listener_accepted_on_loopback(socket))
        return ST_OK;
    return FAIL(error, ST_HOST_NOT_ALLOWED,
                "the Host '%.128s' is not known to be this server's; use localhost or an IP "
                "address, or give that name to --allow-host",
                host);
}

/* A browser fetches modules with an Origin. Under a strange name ours must still load, so that the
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
                 (hosts_know(&access->hosts, &host) || is_for_page_file(request, level));
    if (!known && level != ACCESS_OPEN)
        TRY(check_strange_host(&access->hosts, text, socket, error));
    return origins_check(&access->origins, request, known ? &host : NULL, error);
}

enum access_verdict access_judge(const struct access *access, const struct http_request *request,
                                 int socket, enum access_level level, struct buffer *headers,
                                 struct error *error) {
    origins_write_headers(&access->origins, request, headers);
    /* Before the token, so that a foreign page cannot test guesses. */
    if (check_site(access, request, socket, level, error) != ST_OK) return ACCESS_REFUSED;
    /* A browser sends no token with a preflight. */
    if (origins_answer_preflight(&access->origins, request, headers)) return ACCESS_PREFLIGHT;
    if (level == ACCESS_OPEN || !access->token_file) return ACCESS_GRANTED;
    return check_token(&access->tokens, request, headers, error) == ST_OK ? ACCESS_GRANTED
                                                                          : ACCESS_REFUSED;
}
