/*
 * Each selection has tracers of its own, so that it comes and goes without disturbing the rest.
 * Yet a probe fires once an event: the oldest tracer that hears it fires for the newer ones too.
 */
#include "probes/live/engines/selections.h"

#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/control/protocol.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/armed_tracepoints.h"
#include "probes/live/engines/captures.h"
#include "probes/live/usdt/call_details.h"
#include "probes/live/usdt/events.h"
#include "probes/live/usdt/labels.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#define MAX_CHOICES_BYTES (16 << 20)

struct choices {
    uint64_t first_id;
    uint32_t count;
    uint8_t bits[];
};

/* The tracer of one selection, for one probe, in one engine. */
struct watch {
    const struct selection *selection;
    uint64_t mask;
    enum usdt_probe probe;
    unsigned kind; /* its row of KINDS */
    tapvm_tracer *tracer;
    uint64_t since_ns;
    unsigned revision;
    struct watch *newer; /* in the same engine, for the same probe */
};

static struct selection selections[CONTROL_MAX_SELECTIONS]; /* by bit; free without an owner */
static unsigned next_bit;

/* Guest threads follow `newer` under this lock. It is written under the engines' lock too. */
static pthread_rwlock_t links_lock = PTHREAD_RWLOCK_INITIALIZER;

/* Over each selection's `choices`. Nothing else is taken under it. */
static pthread_rwlock_t choices_lock = PTHREAD_RWLOCK_INITIALIZER;

/* For each kind, the event that this thread last fired, and the selections that have yet to hear
 * it. */
static _Thread_local struct served {
    const tapvm_frame *frame;
    uint64_t mask;
} served[SELECTED_PROBE_COUNT];

/* False if the tracer has left the function to the filter. */
static bool find_choice(const struct selection *selection, uint64_t id, bool *is_chosen)
{
    uint32_t index = id % CONTROL_CHOICES_PER_REQUEST;
    uint64_t first_id = id - index;
    pthread_rwlock_rdlock(&choices_lock);
    const struct choices *choices = set_find(&selection->choices, &first_id, sizeof first_id);
    *is_chosen = choices && index < choices->count && isset(choices->bits, index);
    pthread_rwlock_unlock(&choices_lock);
    return choices != NULL;
}

static bool select_function(void *data, tapvm_function *function)
{
    const struct selection *selection = ((const struct watch *)data)->selection;
    if (!filter_matches(selection->modules, tapvm_unit_name(tapvm_function_unit(function))))
        return false;
    bool is_chosen;
    if (find_choice(selection, tapvm_function_id(function), &is_chosen))
        return is_chosen;
    return !selection->functions ||
           filter_matches_function(selection->functions, tapvm_function_name(function),
                                   function_source_name(function));
}

static bool select_opcode(void *data, const tapvm_opcode *opcode)
{
    return filter_matches(((const struct watch *)data)->selection->opcodes, opcode->name);
}

static bool will_hear(struct watch *watch, const tapvm_frame *frame, uint64_t duration_ns)
{
    if (watch->probe == USDT_selected__instruction__enter &&
        !select_opcode(watch, tapvm_frame_instruction(frame)->opcode))
        return false;
    if ((watch->probe == USDT_selected__function__return ||
         watch->probe == USDT_selected__function__result) &&
        now_ns() - duration_ns < watch->since_ns)
        return false;
    return select_function(watch, tapvm_frame_function(frame));
}

/* The mask to fire with, or 0 when an older watch has fired for this one. */
static uint64_t claim(const struct watch *watch, const tapvm_frame *frame, uint64_t duration_ns)
{
    struct served *last = &served[watch->kind];
    if (last->frame != frame)
        last->mask = 0;
    if (last->mask & watch->mask) {
        last->mask &= ~watch->mask;
        return 0;
    }
    uint64_t others = 0;
    pthread_rwlock_rdlock(&links_lock);
    for (struct watch *newer = watch->newer; newer; newer = newer->newer)
        if (will_hear(newer, frame, duration_ns))
            others |= newer->mask;
    pthread_rwlock_unlock(&links_lock);
    *last = (struct served){frame, others};
    return watch->mask | others;
}

static void on_instruction(void *data, const tapvm_frame *frame)
{
    uint64_t mask = claim(data, frame, 0);
    if (mask)
        events_fire_instruction(frame, mask);
}

static void on_function_entry(void *data, const tapvm_frame *frame)
{
    uint64_t mask = claim(data, frame, 0);
    if (!mask)
        return;
    const struct tapvm_usdt_function *label = label_of(tapvm_frame_function(frame));
    struct tapvm_usdt_call detail = call_detail_on_entry(frame);
    usdt_fire_selected__function__entry(label->short_name, label->id, tapvm_frame_depth(frame),
                                        mask, &detail);
}

static void on_function_return(void *data, const tapvm_frame *frame, bool unwound,
                               uint64_t duration_ns)
{
    uint64_t mask = claim(data, frame, duration_ns);
    if (!mask)
        return;
    const struct tapvm_usdt_function *label = label_of(tapvm_frame_function(frame));
    usdt_fire_selected__function__return(label->short_name, label->id, tapvm_frame_depth(frame),
                                         unwound, duration_ns, mask);
}

static const char *short_name_of(const tapvm_frame *frame)
{
    return label_of(tapvm_frame_function(frame))->short_name;
}

static void on_arguments(void *data, const tapvm_frame *frame)
{
    uint64_t mask = claim(data, frame, 0);
    if (!mask)
        return;
    struct tapvm_usdt_call detail = call_detail_on_entry(frame);
    usdt_fire_selected__function__arguments(short_name_of(frame), mask, detail.memory,
                                            detail.arguments[0], detail.arguments[1],
                                            detail.arguments[2]);
}

static void on_stack(void *data, const tapvm_frame *frame)
{
    uint64_t mask = claim(data, frame, 0);
    if (!mask)
        return;
    struct tapvm_usdt_stack stack;
    uint64_t stack_id = stack_detail(runtime_of_frame(frame),
                                     call_source(frame, false, NULL, 0).guest.stack, &stack);
    usdt_fire_selected__function__stack(short_name_of(frame), mask, stack_id, &stack);
}

static void keep_arguments(void *data, const tapvm_frame *frame)
{
    struct tapvm_usdt_call *note = call_add_note(frame, data, sizeof *note);
    if (note)
        *note = call_detail_on_entry(frame);
}

/* A call that ends in a tail call does not, unless its function returns nothing. */
static bool knows_results(const tapvm_frame *frame)
{
    tapvm_value value;
    return tapvm_frame_operand(frame, 0, &value) ||
           !call_source(frame, true, NULL, 0).guest.result_count;
}

static void on_result(void *data, const tapvm_frame *frame, bool unwound, uint64_t duration_ns)
{
    uint64_t mask = unwound || !knows_results(frame) ? 0 : claim(data, frame, duration_ns);
    if (!mask)
        return;
    const struct tapvm_usdt_call *note = call_find_note(frame, data);
    struct tapvm_usdt_call detail = note ? *note : call_detail(frame);
    uint64_t result = call_detail_add_results(&detail, frame);
    usdt_fire_selected__function__result(short_name_of(frame), mask, detail.memory, result,
                                         duration_ns, &detail);
}

/* Each selection has values of its own, so their probe fires once for each. */
static void on_captured_entry(void *data, const tapvm_frame *frame)
{
    captures_enter(((const struct watch *)data)->selection->captures, frame);
}

static void on_captured_return(void *data, const tapvm_frame *frame, bool unwound,
                               uint64_t duration_ns)
{
    const struct watch *watch = data;
    captures_return(watch->selection->captures, frame, unwound, duration_ns, watch->mask);
}

/* The filter is on the import's name, and the module is the caller's. */
static bool selects_hostcall(const struct selection *selection, const tapvm_hostcall *call)
{
    return filter_matches(selection->functions, call->name) &&
           filter_matches(selection->modules,
                          call->caller ? tapvm_unit_name(tapvm_function_unit(call->caller)) : "");
}

static void on_hostcall_entry(void *data, const tapvm_hostcall *call)
{
    const struct watch *watch = data;
    if (selects_hostcall(watch->selection, call))
        captures_enter_host(watch->selection->captures, call);
}

static void on_hostcall_return(void *data, const tapvm_hostcall *call)
{
    const struct watch *watch = data;
    if (selects_hostcall(watch->selection, call))
        captures_return_from_host(watch->selection->captures, call, watch->mask);
}

static bool select_tracepoint(void *data, tapvm_function *function)
{
    return armed_tracepoints_use(((const struct watch *)data)->selection->tracepoints, function);
}

static void on_tracepoint(void *data, const tapvm_frame *frame)
{
    const struct watch *watch = data;
    armed_tracepoints_hit(watch->selection->tracepoints, frame, watch->mask);
}

static const struct kind {
    enum usdt_probe probe;
    tapvm_tracer_options options;
} KINDS[] = {
    {USDT_selected__instruction__enter,
     {.name = "selected__instruction__enter",
      .on_instruction = on_instruction,
      .select_opcode = select_opcode}},
    {USDT_selected__function__entry,
     {.name = "selected__function__entry", .on_function_entry = on_function_entry}},
    {USDT_selected__function__return,
     {.name = "selected__function__return",
      .on_function_return = on_function_return,
      .no_locals_at_return = true}},
    {USDT_selected__function__arguments,
     {.name = "selected__function__arguments", .on_function_entry = on_arguments}},
    {USDT_selected__function__stack,
     {.name = "selected__function__stack", .on_function_entry = on_stack}},
    {USDT_selected__function__result,
     {.name = "selected__function__result",
      .on_function_entry = keep_arguments,
      .on_function_return = on_result,
      .no_locals_at_return = true}},
    {USDT_captured__function__return,
     {.name = "captured__function__return",
      .on_function_entry = on_captured_entry,
      .on_function_return = on_captured_return,
      .no_locals_at_return = true}},
    {USDT_captured__hostcall__return,
     {.name = "captured__hostcall__return",
      .on_hostcall_entry = on_hostcall_entry,
      .on_hostcall_return = on_hostcall_return}},
    {USDT_captured__tracepoint,
     {.name = "captured__tracepoint",
      .on_function_entry = on_tracepoint,
      .select_function = select_tracepoint}},
};

_Static_assert(COUNT_OF(KINDS) == SELECTED_PROBE_COUNT, "an engine has one chain a probe");

/* Tracepoints have their own, so that arming one does not cut the calls that are being timed. */
static unsigned revision_of(const struct selection *selection, enum usdt_probe probe)
{
    return probe == USDT_captured__tracepoint ? armed_tracepoints_revision(selection->tracepoints)
                                              : selection->revision;
}

static struct watch *start_watch(tapvm_instrumenter *instrumenter, const struct kind *kind,
                                 unsigned bit)
{
    struct watch *watch = malloc(sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct watch){.selection = &selections[bit],
                            .mask = UINT64_C(1) << bit,
                            .probe = kind->probe,
                            .kind = (unsigned)(kind - KINDS),
                            .revision = revision_of(&selections[bit], kind->probe)};
    tapvm_tracer_options options = kind->options;
    options.size = sizeof options;
    options.data = watch;
    if (!options.select_function && !options.on_hostcall_return)
        options.select_function = select_function;
    tapvm_error *error = tapvm_tracer_attach(instrumenter, &options, &watch->tracer);
    if (error) {
        tapvm_error_free(error);
        free(watch);
        return NULL;
    }
    watch->since_ns = now_ns();
    return watch;
}

/* Ends the chain's watches but for the up-to-date ones in `wanted`, and returns which are left. */
static uint64_t prune(struct watch **chain, uint64_t wanted)
{
    uint64_t left = 0;
    for (struct watch **link = chain; *link;) {
        struct watch *watch = *link;
        if (watch->mask & wanted &&
            watch->revision == revision_of(watch->selection, watch->probe)) {
            left |= watch->mask;
            link = &watch->newer;
            continue;
        }
        pthread_rwlock_wrlock(&links_lock);
        *link = watch->newer;
        watch->newer = NULL;
        pthread_rwlock_unlock(&links_lock);
        tapvm_tracer_detach(watch->tracer);
        free(watch);
    }
    return left;
}

static void append(struct watch **chain, struct watch *watch)
{
    struct watch **link = chain;
    while (*link)
        link = &(*link)->newer;
    pthread_rwlock_wrlock(&links_lock);
    *link = watch;
    pthread_rwlock_unlock(&links_lock);
}

static uint64_t wanting(enum usdt_probe probe, usdt_set attached)
{
    uint64_t mask = 0;
    for (unsigned bit = 0; bit < CONTROL_MAX_SELECTIONS; bit++)
        if (selections[bit].probes & attached & (usdt_set)1 << probe)
            mask |= UINT64_C(1) << bit;
    return mask;
}

bool selections_apply(struct selection_watches *watches, tapvm_instrumenter *instrumenter,
                      usdt_set attached)
{
    bool complete = true;
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        uint64_t wanted = wanting(KINDS[i].probe, attached);
        uint64_t missing = wanted & ~prune(&watches->oldest[i], wanted);
        for (; missing; missing &= missing - 1) {
            struct watch *watch =
                start_watch(instrumenter, &KINDS[i], (unsigned)__builtin_ctzll(missing));
            if (watch)
                append(&watches->oldest[i], watch);
            else
                complete = false;
        }
    }
    return complete;
}

tapvm_error *selections_add(const struct selection *selection, unsigned *bit)
{
    /* Bits go round, since a tracer may still be listening for one that it has just given up. */
    for (unsigned tried = 0; tried < CONTROL_MAX_SELECTIONS; tried++) {
        *bit = next_bit++ % CONTROL_MAX_SELECTIONS;
        if (!selections[*bit].owner) {
            selections[*bit] = *selection;
            return NULL;
        }
    }
    return tapvm_error_new(TAPVM_ERROR_LIMIT, "all %d selections are held; end another tracer",
                           CONTROL_MAX_SELECTIONS);
}

tapvm_error *selections_choose(const void *owner, unsigned bit, uint64_t first_id,
                               const char *choices)
{
    if (bit >= CONTROL_MAX_SELECTIONS || selections[bit].owner != owner || !selections[bit].probes)
        return usage_error("this session holds no selection with that bit");
    struct selection *selection = &selections[bit];
    size_t count = strspn(choices, "01");
    if (choices[count] || count > CONTROL_CHOICES_PER_REQUEST ||
        first_id % CONTROL_CHOICES_PER_REQUEST)
        return usage_error("'choices' must be at most %d of 0 and 1, and 'id' a multiple of that",
                           CONTROL_CHOICES_PER_REQUEST);
    if (selection->choices.bytes > MAX_CHOICES_BYTES)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "a selection has at most %d MiB of choices",
                               MAX_CHOICES_BYTES >> 20);
    pthread_rwlock_wrlock(&choices_lock);
    struct choices *kept = set_find(&selection->choices, &first_id, sizeof first_id);
    if (kept)
        set_remove(&selection->choices, kept);
    kept = set_add(&selection->choices, &first_id, sizeof first_id,
                   sizeof *kept + howmany(count, NBBY));
    for (size_t i = 0; kept && i < count; i++, kept->count++)
        if (choices[i] == '1')
            setbit(kept->bits, i);
    pthread_rwlock_unlock(&choices_lock);
    selection->revision++;
    return kept ? NULL : error_out_of_memory();
}

void selection_clear(struct selection *selection)
{
    filter_free(selection->functions);
    filter_free(selection->modules);
    filter_free(selection->opcodes);
    set_clear(&selection->choices);
    captures_free(selection->captures);
    armed_tracepoints_free(selection->tracepoints);
    *selection = (struct selection){0};
}

void selections_withdraw(const void *owner)
{
    for (unsigned bit = 0; bit < CONTROL_MAX_SELECTIONS; bit++)
        if (selections[bit].owner == owner)
            selections[bit].probes = 0;
}

void selections_sweep(void)
{
    for (unsigned bit = 0; bit < CONTROL_MAX_SELECTIONS; bit++)
        if (selections[bit].owner && !selections[bit].probes)
            selection_clear(&selections[bit]);
}

struct captures *selections_captures(const void *owner, uint64_t bit)
{
    return bit < CONTROL_MAX_SELECTIONS && selections[bit].owner == owner && selections[bit].probes
               ? selections[bit].captures
               : NULL;
}

struct armed_tracepoints *selections_tracepoints(const void *owner, uint64_t bit)
{
    return bit < CONTROL_MAX_SELECTIONS && selections[bit].owner == owner && selections[bit].probes
               ? selections[bit].tracepoints
               : NULL;
}

unsigned selections_count(void)
{
    unsigned count = 0;
    for (unsigned bit = 0; bit < CONTROL_MAX_SELECTIONS; bit++)
        count += selections[bit].probes != 0;
    return count;
}

void selections_after_fork_in_child(void)
{
    pthread_rwlock_init(&links_lock, NULL);
    pthread_rwlock_init(&choices_lock, NULL);
    captures_after_fork_in_child();
    armed_tracepoints_after_fork_in_child();
}
