/* Ending the process without libtorch's static destructors. They take every operator out of its
 * tables one by one, which costs half as much as loading it did. */
#ifndef SACCADE_RUNTIME_OS_FAST_EXIT_H
#define SACCADE_RUNTIME_OS_FAST_EXIT_H

/* As exit, but of the registered handlers only those given to at_quick_exit run.
 * Main thread only, once the others have ended. */
_Noreturn void fast_exit(int status);

/* Writes out the log and nothing else. For when a thread may be inside libtorch, where nothing can
 * stop it or wait for it, or when unloading would call a lost GPU. Any thread. */
_Noreturn void exit_at_once(int status);

/* A container's first process gets no signal that it does not handle. After this, SIGTERM and
 * SIGINT end it as they would any other, until it handles them itself. */
void exit_on_signals_as_init(void);

#endif
