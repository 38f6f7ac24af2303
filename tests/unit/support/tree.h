/*
 * A tiny language of expression trees, which shows that probes/ needs nothing of WebAssembly. It
 * uses the public headers alone.
 *
 *     program := ( "(import NAME)" | "(func NAME" node ")" )...
 *     node    := NUMBER | "(add" node node ")" | "(div" node node ")" | "(call INDEX)"
 *              | "(wrap" node ")"
 *
 * A node is an instruction, and its offset is its place in the text, whose file is TREE_FILE. It is
 * entered before its children and returns after them. Dividing by zero traps. `wrap` is a wrapper.
 */
#ifndef TESTS_UNIT_SUPPORT_TREE_H
#define TESTS_UNIT_SUPPORT_TREE_H

#include <tapvm/language.h>

#define TREE_FILE "garden/trees/sum.tree"

struct tree;
/* A runnable form of a tree, for one thread at a time. Only invalidation tells it of changes. */
struct tree_copy;

extern const tapvm_language tree_language;

/* The text must be well-formed. */
tapvm_error *tree_load(tapvm_instrumenter *instrumenter, const char *name, const char *text,
                       struct tree **tree);
tapvm_unit *tree_unit(const struct tree *tree);
void tree_free(struct tree *tree);

struct tree_copy *tree_copy_new(struct tree *tree);
void tree_copy_free(struct tree_copy *copy);
/* Calls the last function. */
tapvm_error *tree_run(struct tree_copy *copy, int32_t *result);

#endif
