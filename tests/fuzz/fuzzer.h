/* What every fuzzer has. Each tests/fuzz/fuzz_NAME.c is one libFuzzer program. */
#ifndef TESTS_FUZZ_FUZZER_H
#define TESTS_FUZZ_FUZZER_H

#include <tapvm/tapvm.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* All three abort, which libFuzzer reports as a fault. */
#define REQUIRE(condition) ((condition) ? (void)0 : fault(__FILE__, __LINE__, #condition))
_Noreturn void fault(const char *file, int line, const char *text);
void require_no_error(tapvm_error *error);
/* Accepts NULL. */
void require_printable(const char *text);

/* True for no error. Otherwise checks its text, and frees it. */
bool succeeded(tapvm_error *error);

/* One for each tiering, made at first use and never freed. */
tapvm_engine *shared_engine(tapvm_tiering tiering);

#endif
