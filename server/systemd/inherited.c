#include "server/systemd/inherited.h"

#include "proto/core/text.h"
#include "runtime/os/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum status inherited_count_sockets(int most, int *count, struct error *error) {
    const char *owner = getenv("LISTEN_PID");
    const char *text = getenv("LISTEN_FDS");
    int64_t pid, given = 0;
    if (owner && text && text_to_integer(owner, getpid(), getpid(), &pid) &&
        !text_to_integer(text, 0, most, &given))
        return FAIL(error, ST_BAD_SETTING,
                    "LISTEN_FDS is '%.32s'; pass the daemon at most %d sockets", text, most);
    *count = (int)given;
    unsetenv("LISTEN_PID");
    unsetenv("LISTEN_FDS");
    unsetenv("LISTEN_FDNAMES");
    return ST_OK;
}

bool inherited_find_tokens(char path[PATH_MAX]) {
    /* A unit cannot name a file that may be missing, except by giving a text in its place. That is
     * not empty, since an operator's empty file must not let everyone in. */
    static const char placeholder[] = "#none";
    const char *folder = getenv("CREDENTIALS_DIRECTORY");
    if (!folder || !*folder) return false;
    char found[PATH_MAX];
    snprintf(found, sizeof found, "%s/saccade.tokens", folder);
    struct buffer text = {0};
    int failure = file_read(found, sizeof placeholder, &text);
    bool is_absent = failure ? failure == ENOENT : strcmp(text.data, placeholder) == 0;
    buffer_free(&text);
    if (!is_absent) snprintf(path, PATH_MAX, "%s", found);
    return !is_absent;
}
