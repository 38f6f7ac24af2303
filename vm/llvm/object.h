/* Links the ELF object that LLVM made for one function into a flat image. */
#ifndef VM_LLVM_OBJECT_H
#define VM_LLVM_OBJECT_H

#include "vm/code/image.h"

/* Fills the image's bytes and rows. A line number in the object is a site's number. */
bool object_link(const char *object, size_t size, struct image *image);

#endif
