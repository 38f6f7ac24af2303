/* The signatures that hosts write, as types of the engine: see defined_type.h. */
#ifndef VM_STATE_SIGNATURE_H
#define VM_STATE_SIGNATURE_H

#include <tapvm/tapvm.h>

/* Lives as long as the engine. NULL without memory. */
const tapvm_signature *signature_intern(tapvm_engine *engine, const tapvm_signature *signature);

/* Reads "i32 i64 -> f64" and interns it. */
tapvm_error *signature_parse(tapvm_engine *engine, const char *text,
                             const tapvm_signature **signature);

#define SIGNATURE_TEXT_SIZE 160

/* In the same form, cut to fit. Returns `text`. */
char *signature_text(const tapvm_signature *signature, char text[static SIGNATURE_TEXT_SIZE]);

#endif
