/* Layouts that tapstat shares with the programs that include captures.bpf.h. */
#ifndef BPF_PROGRAMS_CAPTURES_H
#define BPF_PROGRAMS_CAPTURES_H

#include <linux/types.h>
#include <tapvm/usdt.h>

#define MAX_CONDITIONS 8
#define PATH_TEST MAX_CONDITIONS /* that of --path comes after those of --where */
#define VALUE_KINDS (TAPVM_USDT_BYTES + 1)

/* It holds any capture. */
#define MAX_CAPTURE_BYTES 10240

/* A test on text is an automaton with a bit for each state, as in the shift-and algorithm. */
#define TEXT_TEST_WORDS 5

struct text_test {
    __u64 advance[256][TEXT_TEST_WORDS]; /* by byte: the states that it leads to from the last */
    __u64 stay[TEXT_TEST_WORDS];         /* the states that have a star */
    __u64 start[TEXT_TEST_WORDS];
    __u64 accept[TEXT_TEST_WORDS], reject[TEXT_TEST_WORDS];
};

/* Ranks are in the order of the numbers of one kind. That of a text is 1 if it matches, else 0. */
static inline __attribute__((always_inline)) __u64 rank_of_number(__u64 kind, __u64 bits)
{
    const __u64 sign = 1ULL << 63;
    if (kind == TAPVM_USDT_UNSIGNED)
        return bits;
    return kind >= TAPVM_USDT_F32 && bits & sign ? ~bits : bits ^ sign;
}

/* A value passes if its rank is in the range for its kind or, where that is inverted, is not. */
struct value_test {
    struct rank_range {
        __u64 least, most;
        __u64 is_inverted;
    } by_kind[VALUE_KINDS];
    struct text_test text;
};

struct capture_settings {
    __u32 condition_count, has_key;
    __u64 has_path_test;
    struct value_test tests[PATH_TEST + 1];
};

/* What tells one row from another. It is a capture whose only value, if any, is the key. */
struct capture_group {
    struct tapvm_usdt_capture capture;
    struct tapvm_usdt_captured key;
    char text[TAPVM_USDT_MAX_TEXT];
    struct tapvm_usdt_place places[TAPVM_USDT_MAX_PLACES];
};

/* A thread that is in a request whose path has passed --path. */
struct serving_thread {
    __u64 start_ns;    /* of its process */
    __u32 pid, thread; /* as tapstat and the process itself see them */
};

#endif
