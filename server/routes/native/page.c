/* GET / and /page/{file}: the page on which to try a model. */
#include "server/routes/native/page_files.h"
#include "server/routes/routes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static const char index_name[] = "index.html";

/* With no-cache a browser asks each time, so it never mixes the files of two releases. Trusted
 * types refuse every way of making markup from text. */
static const char common_headers[] =
    "Cache-Control: no-cache\r\n"
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; media-src blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'\r\n"
    "X-Frame-Options: DENY\r\n"
    "Referrer-Policy: same-origin\r\n";

static const char *media_type_of(const char *name) {
    static const struct {
        const char *ending, *media_type;
    } types[] = {{".html", "text/html; charset=utf-8"},
                 {".css", "text/css; charset=utf-8"},
                 {".js", "text/javascript; charset=utf-8"},
                 {".svg", "image/svg+xml"},
                 {".jpg", "image/jpeg"}};
    const char *ending = strrchr(name, '.');
    for (int i = 0; ending && i < LENGTH(types); i++)
        if (strcmp(ending, types[i].ending) == 0) return types[i].media_type;
    return "text/plain; charset=utf-8";
}

static const struct page_file *find_file(const char *name) {
    for (const struct page_file *file = page_files; file->name; file++)
        if (strcmp(file->name, name) == 0) return file;
    return NULL;
}

static struct http_response file_response(const struct page_file *file,
                                          const struct http_request *request) {
    size_t size = (size_t)(file->end - file->start);
    char tag[24];
    snprintf(tag, sizeof tag, "\"%016" PRIx64 "\"", XXH3_64bits(file->start, size));
    struct http_response response = {.status = 200};
    buffer_printf(&response.headers, "%sETag: %s\r\n", common_headers, tag);
    /* It may be a list, and a proxy that compresses puts W/ before a tag. */
    const char *held = http_header(request, "If-None-Match");
    if (held && (strstr(held, tag) || strcmp(held, "*") == 0)) {
        response.status = 304;
        return response;
    }
    response.media_type = media_type_of(file->name);
    buffer_append(&response.body, file->start, size);
    return response;
}

void route_page(struct service *service, struct request *request) {
    (void)service;
    request_reply(request, file_response(find_file(index_name), request->head));
}

static enum status find_target(const struct http_request *request, const struct page_file **file,
                               struct error *error) {
    struct route_target target;
    TRY(route_read_target(request, &target, error));
    /* The index's links are relative, and would lead nowhere from here. */
    *file = strcmp(target.file, index_name) == 0 ? NULL : find_file(target.file);
    if (*file) return ST_OK;
    return FAIL(error, ST_NOT_FOUND, "the page has no file %.128s; open / for the page",
                request->path);
}

void route_page_file(struct service *service, struct request *request) {
    (void)service;
    const struct page_file *file;
    struct error error;
    if (find_target(request->head, &file, &error) == ST_OK)
        request_reply(request, file_response(file, request->head));
    else
        request_fail(request, &error);
}
