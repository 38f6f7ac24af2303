# Runs the unit tests that use several threads, test_*threads.c, under ThreadSanitizer.

THREAD_TESTS := $(patsubst %.c,$(BUILD)/threads/%,$(wildcard tests/unit/test_*threads.c))
threads_make = TSAN_OPTIONS='halt_on_error=1 $(TSAN_OPTIONS)' $(MAKE) --no-print-directory \
	BUILD=$(BUILD)/threads CC=clang CFLAGS='-O1 -g -DTAPVM_CHECKS=1 -fsanitize=thread' UNIT_TESTS='$(THREAD_TESTS)'

.PHONY: test-threads threads-programs
test-threads: ## Run the threaded unit tests under ThreadSanitizer
	+@$(threads_make) test-unit

threads-programs:
	+@$(threads_make) $(THREAD_TESTS)

# AddressSanitizer can pass on a C++ exception only if it found the C++ library at the start.
$(BUILD)/tests/unit/test_allocations: LIBRARY_LIBS += -Wl,--no-as-needed -l:libstdc++.so.6
