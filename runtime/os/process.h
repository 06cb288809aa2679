/* What Linux counts for this process. Any thread. */
#ifndef SACCADE_RUNTIME_OS_PROCESS_H
#define SACCADE_RUNTIME_OS_PROCESS_H

/* NaN for what cannot be read, as when no descriptor is free. */
struct process_usage {
    double cpu_s;
    double start_time_s; /* since 1970 */
    double resident_bytes, virtual_bytes;
    double threads;
    double descriptors, max_descriptors;
};

struct process_usage process_usage(void);

#endif
