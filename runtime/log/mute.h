/* libde265 and dav1d print to stderr when a file is damaged, and the libraries that call them have
 * no way to stop it. A sender must not be able to fill the log. */
#ifndef SACCADE_RUNTIME_LOG_MUTE_H
#define SACCADE_RUNTIME_LOG_MUTE_H

#include <stdbool.h>

/* Drops what a thread prints to stderr while is_muted, called on that thread, is true, and hands
 * the rest to the log. Call it once, before any thread starts. */
void mute_stderr_while(bool (*is_muted)(void));

#endif
