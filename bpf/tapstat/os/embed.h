/* Files that are built into tapstat. bpf/build.mk makes the including object depend on them. */
#ifndef BPF_TAPSTAT_OS_EMBED_H
#define BPF_TAPSTAT_OS_EMBED_H

/* Defines `name` as the text of the file at `path`, from the root of the source tree. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ":\n"                                                   \
            ".incbin \"" path "\"\n"                                                               \
            ".byte 0\n"                                                                            \
            ".popsection");                                                                        \
    extern const char name[] __attribute__((visibility("hidden")))

#endif
