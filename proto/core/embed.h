/* Files that are compiled into the program. The build must know that the object depends on them. */
#ifndef SACCADE_PROTO_CORE_EMBED_H
#define SACCADE_PROTO_CORE_EMBED_H

/* At file scope: defines the constant arrays NAME_start and NAME_end, which the user declares. */
#define EMBED_FILE(name, path)                                                                     \
    __asm__(".pushsection .rodata\n"                                                               \
            ".global " #name "_start, " #name "_end\n"                                             \
            ".hidden " #name "_start, " #name "_end\n"                                             \
            ".balign 64\n" #name "_start:\n"                                                       \
            ".incbin \"" path "\"\n" #name "_end:\n"                                               \
            ".popsection\n")

#endif
