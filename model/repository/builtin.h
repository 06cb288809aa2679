/* superpoint-slim, compiled in so that the daemon works offline. */
#ifndef SACCADE_MODEL_REPOSITORY_BUILTIN_H
#define SACCADE_MODEL_REPOSITORY_BUILTIN_H

#define BUILTIN_MODEL_NAME "superpoint-slim"

/* Its TorchScript archive. */
extern const char builtin_model_start[], builtin_model_end[];

#endif
