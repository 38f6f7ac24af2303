/* Runs one of the automata in capture_settings over a text in the target. */
#ifndef BPF_PROGRAMS_TEXT_TEST_BPF_H
#define BPF_PROGRAMS_TEXT_TEST_BPF_H

#include "bpf/programs/common.bpf.h"

#include "bpf/programs/captures.h"

/* A program has 512 bytes of stack for all its calls. */
#define TEXT_CHUNK_BYTES 24

const volatile struct capture_settings capture_settings SEC(".rodata.captures") = {};

struct text_states {
    __u64 words[TEXT_TEST_WORDS];
};

/* The global functions here are so that the verifier checks each loop once. */
__noinline int advance_states(struct text_states *states, __u64 condition, __u64 text, __u64 length)
{
    __u8 chunk[TEXT_CHUNK_BYTES] = {};
    if (!states || condition > PATH_TEST)
        return false;
    /* A copy of its own, since Linux 6.1 forgets the bounds of a value that was spilled. */
    __u64 size = length;
    barrier_var(size);
    if (size > sizeof chunk || !read_target(chunk, size, (const void *)text))
        return false;
    const volatile struct text_test *test = &capture_settings.tests[condition].text;
#pragma nounroll
    for (__u32 i = 0; i < sizeof chunk && i < length; i++) {
        const volatile __u64 *advance = test->advance[chunk[i]];
        __u64 carry = 0;
#pragma unroll
        for (int word = 0; word < TEXT_TEST_WORDS; word++) {
            __u64 old = states->words[word];
            states->words[word] = ((old << 1 | carry) & advance[word]) | (old & test->stay[word]);
            carry = old >> 63;
        }
    }
    return true;
}

/* A cut text matches only a pattern that ends with a star. */
__noinline int text_matches(__u64 condition, __u64 text, __u64 length, __u64 is_cut)
{
    if (condition > PATH_TEST)
        return false;
    const volatile struct text_test *test = &capture_settings.tests[condition].text;
    struct text_states states;
    for (int word = 0; word < TEXT_TEST_WORDS; word++)
        states.words[word] = test->start[word];
#pragma nounroll
    for (__u64 done = 0; done < TAPVM_USDT_MAX_TEXT && done < length; done += TEXT_CHUNK_BYTES) {
        __u64 left = length - done;
        if (!advance_states(&states, condition, text + done,
                            left < TEXT_CHUNK_BYTES ? left : TEXT_CHUNK_BYTES))
            return false;
    }
    __u64 accepted = 0, rejected = 0;
    for (int word = 0; word < TEXT_TEST_WORDS; word++) {
        __u64 reached = states.words[word] & (is_cut ? test->stay[word] : ~0ULL);
        accepted |= reached & test->accept[word];
        rejected |= reached & test->reject[word];
    }
    return accepted && !rejected;
}

#endif
