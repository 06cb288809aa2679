/* The temporary folder that libtorch unpacks a .pt2 package into. libtorch does not name it, and
 * removes it only when a package that did load is unloaded. Each thread has its own record. */
#ifndef SACCADE_RUNTIME_OS_UNPACKED_H
#define SACCADE_RUNTIME_OS_UNPACKED_H

/* Due before a load. */
void unpacked_forget(void);

/* Removes the folder that this thread has made since, if any. Code that is mapped stays so. */
void unpacked_remove(void);

#endif
