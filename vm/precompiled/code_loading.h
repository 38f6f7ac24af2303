/*
 * Runs a module from the native code stored in it. A function's code is loaded when it is first
 * wanted, on the guest's thread, and from then on is like any that the compiler made.
 */
#ifndef VM_PRECOMPILED_CODE_LOADING_H
#define VM_PRECOMPILED_CODE_LOADING_H

#include "vm/module/trailer.h"
#include "vm/state/module.h"

/*
 * Sets module->precompiled if the engine allows it and the module has code that will do. If it has
 * code that will not, returns why. Takes over `left`, any section that loading left in its file.
 */
tapvm_error *precompiled_open(tapvm_module *module, struct wasm_trailer left);
void precompiled_warn(const tapvm_module *module, const tapvm_error *cause);
void precompiled_close(tapvm_module *module);

/* From any thread: whether its code for these needs comes from the module, not the compiler. */
bool precompiled_covers(struct function *function, unsigned needs);

/*
 * For a guest's thread, without the engine's lock: loads what the function needs now. False if it
 * is left to the compiler, as in any module.
 */
bool precompiled_serve(struct function *function);

#endif
