#include "model/repository/builtin.h"

#include "proto/core/embed.h"

/* The build defines BUILTIN_MODEL_PATH. */
EMBED_FILE(builtin_model, BUILTIN_MODEL_PATH);
