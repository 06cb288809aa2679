#include "model/builtin.h"

/* The build defines BUILTIN_MODEL_PATH. */
__asm__(".pushsection .rodata\n"
        ".global builtin_model_start, builtin_model_end\n"
        ".hidden builtin_model_start, builtin_model_end\n"
        ".balign 64\n"
        "builtin_model_start:\n"
        ".incbin \"" BUILTIN_MODEL_PATH "\"\n"
        "builtin_model_end:\n"
        ".popsection\n");
