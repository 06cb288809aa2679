/* The length of a table that has a row for each enum status. */
#ifndef SACCADE_SERVER_MONITORING_CODE_COUNT_H
#define SACCADE_SERVER_MONITORING_CODE_COUNT_H

#include "proto/core/status.h"

#define COUNTED_STATUS(name, ...) COUNTED_##name,
enum { STATUS_LIST(COUNTED_STATUS) CODE_COUNT };

#endif
