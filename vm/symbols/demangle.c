/*
 * Demangles through libiberty. Symbols come from the guest, and a short one can stand for an
 * astronomically long name, so each way into the library is given a bound.
 */
#include "vm/symbols/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares its own */
#include <libiberty/demangle.h>

#include "probes/base/array.h"
#include "probes/base/large_stack.h"
#include "probes/base/text.h"

#define CXX_OPTIONS (DMGL_PARAMS | DMGL_ANSI)
#define MAX_CXX_NODES 8192
/* libiberty sets two pointers aside on the stack for each pair of a template and a reference. */
#define MAX_CXX_SCOPE_PAIRS (LARGE_STACK_BYTES / 2 / (2 * sizeof(void *)))
#define RUST_HASH_MARK "::h"
#define RUST_HASH_DIGITS 16

struct job {
    char symbol[DEMANGLE_MAX_SYMBOL_BYTES + 1];
    char rewritten[2 * DEMANGLE_MAX_SYMBOL_BYTES];
    char name[DEMANGLE_MAX_NAME_BYTES];
    size_t name_size;
    bool is_demangled;
    const struct demangle_component *pending[MAX_CXX_NODES];
    jmp_buf give_up; /* libiberty's callbacks have no other way to stop it */
};

static void append(const char *text, size_t size, void *data)
{
    struct job *job = data;
    if (size == 0) /* an empty identifier comes as NULL */
        return;
    if (size > sizeof(job->name) - job->name_size)
        longjmp(job->give_up, 1);
    memcpy(job->name + job->name_size, text, size);
    job->name_size += size;
}

/* Prints the C++ tree, or without one the Rust symbol. */
static bool print_name(struct job *job, struct demangle_component *tree, const char *rust_symbol)
{
    job->name_size = 0;
    if (setjmp(job->give_up))
        return false;
    bool is_valid = tree ? cplus_demangle_print_callback(CXX_OPTIONS, tree, append, job)
                         : rust_demangle_callback(rust_symbol, DMGL_NO_OPTS, append, job);
    return is_valid && job->name_size;
}

/* Sets those of the two that the node has. */
static void find_children(const struct demangle_component *node,
                          const struct demangle_component *children[static 2])
{
    switch (node->type) {
    case DEMANGLE_COMPONENT_NAME:
    case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
    case DEMANGLE_COMPONENT_FUNCTION_PARAM:
    case DEMANGLE_COMPONENT_SUB_STD:
    case DEMANGLE_COMPONENT_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_FIXED_TYPE:
    case DEMANGLE_COMPONENT_OPERATOR:
    case DEMANGLE_COMPONENT_CHARACTER:
    case DEMANGLE_COMPONENT_NUMBER:
    case DEMANGLE_COMPONENT_UNNAMED_TYPE:
        break;
    case DEMANGLE_COMPONENT_CTOR:
        children[0] = node->u.s_ctor.name;
        break;
    case DEMANGLE_COMPONENT_DTOR:
        children[0] = node->u.s_dtor.name;
        break;
    case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
        children[0] = node->u.s_extended_operator.name;
        break;
    case DEMANGLE_COMPONENT_LAMBDA:
    case DEMANGLE_COMPONENT_DEFAULT_ARG:
        children[0] = node->u.s_unary_num.sub;
        break;
    default:
        children[0] = node->u.s_binary.left;
        children[1] = node->u.s_binary.right;
    }
}

static bool is_reference_to_parameter(const struct demangle_component *node)
{
    return (node->type == DEMANGLE_COMPONENT_REFERENCE ||
            node->type == DEMANGLE_COMPONENT_RVALUE_REFERENCE) &&
           node->u.s_binary.left->type == DEMANGLE_COMPONENT_TEMPLATE_PARAM;
}

/* Nodes are shared, and libiberty searches a pack expansion path by path before it prints it. */
static bool is_small_unfolded(struct job *job, const struct demangle_component *tree)
{
    size_t count = 0, templates = 0, references = 0;
    job->pending[count++] = tree;
    for (size_t next = 0; next < count; next++) {
        const struct demangle_component *children[2] = {NULL, NULL};
        find_children(job->pending[next], children);
        templates += job->pending[next]->type == DEMANGLE_COMPONENT_TEMPLATE;
        references += is_reference_to_parameter(job->pending[next]);
        if (count + COUNT_OF(children) > COUNT_OF(job->pending))
            return false;
        for (size_t i = 0; i < COUNT_OF(children); i++)
            if (children[i])
                job->pending[count++] = children[i];
    }
    return templates * references <= MAX_CXX_SCOPE_PAIRS;
}

static bool demangle_cxx(struct job *job)
{
    void *memory = NULL;
    struct demangle_component *tree =
        cplus_demangle_v3_components(job->symbol, CXX_OPTIONS, &memory);
    bool is_done = tree && is_small_unfolded(job, tree) && print_name(job, tree, NULL);
    free(memory);
    return is_done;
}

/*
 * In Rust's v0 mangling "FG" or "DG" and a number binds that many lifetimes, which libiberty counts
 * through even where it prints nothing. The same letters may be part of an identifier. No grammar
 * rule takes a "g" there, so a symbol that still parses with one has no such binder.
 */
static bool has_only_small_binders(struct job *job)
{
    char *masked = memcpy(job->rewritten, job->symbol, sizeof(job->symbol));
    bool is_masked = false;
    for (char *at = masked + 1; (at = strchr(at, 'G')); at++) {
        if ((at[-1] == 'F' || at[-1] == 'D') && isalnum((uint8_t)at[1]) &&
            isalnum((uint8_t)at[2])) {
            *at = 'g';
            is_masked = true;
        }
    }
    return !is_masked || print_name(job, NULL, masked);
}

/* The end of a trailing "::h0123456789abcdef", which a suffix such as " (.llvm.7)" may follow. */
static const char *find_rust_hash_end(const char *symbol)
{
    for (const char *at = symbol; (at = strstr(at, RUST_HASH_MARK));) {
        at += strlen(RUST_HASH_MARK);
        if (strspn(at, "0123456789abcdef") == RUST_HASH_DIGITS &&
            strchr(" .", at[RUST_HASH_DIGITS]))
            return at + RUST_HASH_DIGITS;
    }
    return NULL;
}

/* Joins the parts of "a::b::hHASH" as "_ZN1a1b17hHASHE". */
static void mangle_rust_path(struct job *job, const char *end)
{
    char *out = stpcpy(job->rewritten, "_ZN");
    for (const char *part = job->symbol; part < end;) {
        const char *part_end = memmem(part, (size_t)(end - part), "::", 2);
        int size = (int)((part_end ? part_end : end) - part);
        out += snprintf(out, (size_t)(job->rewritten + sizeof(job->rewritten) - out), "%d%.*s",
                        size, size, part);
        part = part_end ? part_end + 2 : end;
    }
    memcpy(out, "E", sizeof("E"));
}

/* wasm-ld takes Rust's older mangling for C++, and leaves the hash and escapes such as $LT$. */
static bool finish_rust_path(struct job *job)
{
    const char *end = find_rust_hash_end(job->symbol);
    if (!end)
        return false;
    mangle_rust_path(job, end);
    if (print_name(job, NULL, job->rewritten))
        return true;
    job->name_size = (size_t)(end - job->symbol) - RUST_HASH_DIGITS - strlen(RUST_HASH_MARK);
    memcpy(job->name, job->symbol, job->name_size);
    return job->name_size > 0;
}

/* The demanglers recurse once or more for each level of a name. */
static void run_job(void *data)
{
    struct job *job = data;
    if (strncmp(job->symbol, "_R", 2) == 0)
        job->is_demangled = has_only_small_binders(job) && print_name(job, NULL, job->symbol);
    else if (strncmp(job->symbol, "_Z", 2) == 0)
        job->is_demangled = print_name(job, NULL, job->symbol) || demangle_cxx(job);
    else
        job->is_demangled = finish_rust_path(job);
}

char *demangle(const void *symbol, size_t size)
{
    if (size > DEMANGLE_MAX_SYMBOL_BYTES || memchr(symbol, '\0', size))
        return text_printable(symbol, size);
    struct job *job = malloc(sizeof(*job));
    if (!job)
        return NULL;
    memcpy(job->symbol, symbol, size);
    job->symbol[size] = '\0';
    char *name = NULL;
    if (call_on_large_stack(run_job, job))
        name = job->is_demangled ? text_printable(job->name, job->name_size)
                                 : text_printable(symbol, size);
    free(job);
    return name;
}
