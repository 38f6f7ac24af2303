/* A host with one small guest, for tests that give each host a fresh child process. */
#ifndef TESTS_UNIT_SUPPORT_FRESH_HOST_H
#define TESTS_UNIT_SUPPORT_FRESH_HOST_H

#include <pthread.h>
#include <semaphore.h>
#include <tapvm/tapvm.h>
#include <tapvm/tracer.h>

#include "tests/unit/support/child.h"
#include "vm/llvm/library/escape.h"

extern struct fresh_host {
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_instance *instance;
    void (*act)(void); /* what the guest's import does */
    char warning[ESCAPE_TEXT_SIZE];
    sem_t is_ready;
} host;

/*
 * The guest's exports: "answer" calls `host.act` and gives 42, as "other" does without it; "stray"
 * reads out of bounds, "deep" recurses for ever, and "halve" gives 42 only with standard floats.
 */
void start_host(tapvm_tiering tiering);
tapvm_instance *instantiate(tapvm_module *module);
tapvm_tracer *attach(tapvm_tracer_options options);
/* Keeps the message in `host.warning`. */
void note_warning(void *data, const char *message);

/* `trap` is part of the message, or NULL for a call that returns. */
void expect_call(tapvm_instance *instance, const char *name, const char *trap);
/* Runs `body` in a child for each tier, which must end by that signal, or else with status 0. */
void expect_in_each_tier(void (*body)(void *tiering), int signal);

/* With a stack of 256 KiB. */
void start_thread(void *(*run)(void *), pthread_t *thread);

#endif
