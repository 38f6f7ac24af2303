# Runs the unit tests that use several threads, test_*threads.c, under ThreadSanitizer.

THREAD_TESTS := $(wildcard tests/unit/test_*threads.c)

.PHONY: test-threads
test-threads: ## Run the threaded unit tests under ThreadSanitizer
	@TSAN_OPTIONS='halt_on_error=1 $(TSAN_OPTIONS)' $(MAKE) --no-print-directory test-unit \
		BUILD=$(BUILD)/threads CC=clang CFLAGS='-O1 -g -fsanitize=thread' \
		UNIT_TESTS='$(patsubst %.c,$(BUILD)/threads/%,$(THREAD_TESTS))'

# AddressSanitizer can pass on a C++ exception only if it found the C++ library at the start.
$(BUILD)/tests/unit/test_allocations: LIBRARY_LIBS += -Wl,--no-as-needed -l:libstdc++.so.6
