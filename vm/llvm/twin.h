/*
 * Twins: plain and counting code from one run of LLVM.
 *
 * A function is emitted as counting code in which each addition to a counter is a comment, and LLVM
 * gives it back as assembly text. Assembled as it is, that is the plain code, with no trace of a
 * counter. With the comments turned into instructions it is the counting code. Assembling takes a
 * tenth of the time of compiling, so a tracer never waits for the optimiser.
 */
#ifndef VM_LLVM_TWIN_H
#define VM_LLVM_TWIN_H

#include "vm/code/image.h"

/*
 * Takes a counting image that has no bytes yet. Makes it the plain or the counting one, and gives
 * it the other as its twin. Returns its own assembly, to be freed; or NULL if there is no memory,
 * or the text has no TWIN_COMMENT, or one that does not begin its line.
 */
char *twin_split(struct image *image, bool counts, const char *text, size_t size);

#endif
