/* The control groups that this process is in, of either version. Any thread; reads files. */
#ifndef SACCADE_RUNTIME_OS_CGROUP_H
#define SACCADE_RUNTIME_OS_CGROUP_H

typedef void cgroup_fn(void *context, const char *folder);

/* Visits the folder of each group that may limit its CPU or memory, from its own up to the root.
 * root goes before /proc and /sys paths: "" except in tests. */
void cgroups_visit(const char *root, cgroup_fn *visit, void *context);

#endif
