/* The names that are known to be the daemon's own. The owner of any other name can point it at this
 * machine once a browser has loaded their page (DNS rebinding), and only Host gives that away.
 * Any thread. */
#ifndef SACCADE_SERVER_ACCESS_HOSTS_H
#define SACCADE_SERVER_ACCESS_HOSTS_H

#include "proto/http/authority.h"
#include "server/cli/settings.h"

struct hosts {
    struct host_rule {
        struct authority name; /* its port does not count: tunnels and proxies change it */
        bool for_subdomains;
    } rules[3 + 2 * TEXT_LIST_ITEMS];
    int count;
    bool accept_any; /* which makes no more of them known */
};

/* From the machine's name, --listen and --allow-host. Fails with ST_BAD_SETTING. */
enum status hosts_configure(struct hosts *hosts, const struct settings *settings,
                            struct error *error);

/* True for any address too. */
bool hosts_include(const struct hosts *hosts, const struct authority *host);

#endif
