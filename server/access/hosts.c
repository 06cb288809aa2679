#include "server/access/hosts.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

/* Takes NAME[:PORT] or *.NAME[:PORT]. */
static bool add_rule(struct hosts *hosts, const char *text) {
    struct host_rule *rule = &hosts->rules[hosts->count];
    rule->for_subdomains = strncmp(text, "*.", 2) == 0;
    if (!authority_parse(rule->for_subdomains ? text + 2 : text, &rule->name)) return false;
    hosts->count++;
    return true;
}

enum status hosts_configure(struct hosts *hosts, const struct settings *settings,
                            struct error *error) {
    *hosts = (struct hosts){0};
    add_rule(hosts, "localhost");
    add_rule(hosts, "*.localhost");
    /* Debian resolves the machine's own name to 127.0.1.1. */
    char own_name[HOST_NAME_MAX + 1];
    if (gethostname(own_name, sizeof own_name) == 0) add_rule(hosts, own_name);
    /* A bad address is for the listener to refuse. */
    for (int i = 0; i < settings->listen.count; i++)
        if (strncmp(settings->listen.items[i], "unix:", 5) != 0)
            add_rule(hosts, settings->listen.items[i]);
    for (int i = 0; i < settings->allow_host.count; i++) {
        const char *text = settings->allow_host.items[i];
        if (strcmp(text, "*") == 0)
            hosts->accept_any = true;
        else if (!add_rule(hosts, text))
            return FAIL(error, ST_BAD_SETTING,
                        "--allow-host must be a name in ASCII with no scheme or path, such as "
                        "vision.example or *.example, or else *, not '%.128s'",
                        text);
    }
    return ST_OK;
}

static bool matches(const struct host_rule *rule, const char *host) {
    if (!rule->for_subdomains) return strcmp(host, rule->name.host) == 0;
    for (const char *dot = host; (dot = strchr(dot, '.'));)
        if (strcmp(++dot, rule->name.host) == 0) return true;
    return false;
}

bool hosts_include(const struct hosts *hosts, const struct authority *host) {
    for (int i = 0; i < hosts->count; i++)
        if (matches(&hosts->rules[i], host->host)) return true;
    return host->is_address;
}
