/* Many floats to float16. Any thread. */
#ifndef SACCADE_RUNTIME_CPU_NARROW_H
#define SACCADE_RUNTIME_CPU_NARROW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These round to the nearest, and a tie to the even one. False if a finite value became infinite.
 */
bool narrow_floats(const float *values, size_t count, uint16_t *halves);
bool narrow_doubles(const double *values, size_t count, uint16_t *halves);

#endif
