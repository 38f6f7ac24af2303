/* Opens and configures LLVM, once for the process. */
#include "vm/llvm/library/llvm.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/array.h"
#include "probes/base/fork_guard.h"
#include "vm/llvm/library/escape.h"
#include "vm/llvm/library/shared_object.h"
#include "vm/symbols/libdw.h"

/* The C API is the same in these, so a build for one runs with any. */
#define OLDEST_LLVM 19
#define NEWEST_LLVM 22

struct llvm llvm;
static bool is_shared_with_host;
static char problem[320];
static LLVMTargetRef target;
static char *cpu;
static char features[4096];

/* Loading takes libc's lock on the exit handlers again and again, and no fork frees that. */
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
STATIC_FORK_GUARD(.mutex = &loading)

/*
 * Options hold for the whole process, so none may matter to correctness, and a host that has loaded
 * the same LLVM keeps its own.
 */
static void set_options(void)
{
    static const char *const arguments[] = {
        "tapvm",
        /* A guest's own dispatch loop is a third slower when it straddles two cache lines. */
        LLVM_LOOP_ALIGNMENT,
        /* Variables in a chain take it minutes. pipeline.c runs it where it is safe, and helps. */
        "-disable-lsr",
        /* The CPU reorders for itself, and scheduling a block takes the square of its length. */
        "-enable-misched=false",
        "-disable-post-ra",
        /* This way of tracking variables takes a tenth of the time, though there are none. */
        "-experimental-debug-variable-locations=false",
        /* For the functions that pipeline.c chooses. */
        "-enable-ext-tsp-block-placement",
        "-ext-tsp-apply-without-profile=false",
    };
    if (!is_shared_with_host)
        llvm.ParseCommandLineOptions(COUNT_OF(arguments), arguments, "");
}

static void configure(void)
{
#define INITIALISE(name) llvm.name();
    EACH_LLVM_INITIALISER(INITIALISE)
    set_options();
    llvm.GetTargetFromTriple(LLVM_TRIPLE, &target, NULL);
    cpu = llvm.GetHostCPUName();
    char *host_features = llvm.GetHostCPUFeatures();
    (void)snprintf(features, sizeof(features), "%s," LLVM_UNUSED_FEATURES "," LLVM_TUNING,
                   host_features);
    llvm.DisposeMessage(host_features);
}

static void *open_file(const char *file)
{
    void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    is_shared_with_host = library;
    return library ?: dlopen(file, RTLD_LAZY | RTLD_LOCAL);
}

static void *open_version(int major)
{
    char file[32];
    (void)snprintf(file, sizeof(file), "libLLVM.so.%d.1", major);
    return open_file(file);
}

static void *open_library(void)
{
    const char *chosen = secure_getenv("TAPVM_LLVM");
    if (chosen && *chosen)
        return open_file(chosen);
    void *library = open_version(LLVM_VERSION_MAJOR);
    for (int major = NEWEST_LLVM; !library && major >= OLDEST_LLVM; major--)
        library = open_version(major);
    return library;
}

static void explain_load_failure(const char *cause)
{
    char advice[64] = "; raise `ulimit -n`";
    if (!strstr(cause, strerror(EMFILE)))
        (void)snprintf(advice, sizeof(advice), "; install libllvm%d, or any LLVM from %d to %d",
                       LLVM_VERSION_MAJOR, OLDEST_LLVM, NEWEST_LLVM);
    (void)snprintf(problem, sizeof(problem), "cannot load LLVM (%.150s), so nothing is optimised%s",
                   cause, advice);
}

static void open_once(void)
{
    void *library = open_library();
    bool is_whole = library;
#define FUNCTION(name) is_whole = is_whole && (llvm.name = dlsym(library, "LLVM" #name));
#include "vm/llvm/library/llvm.def"
    if (!is_whole)
        explain_load_failure(dlerror());
    else if (!libdw_open())
        (void)snprintf(problem, sizeof(problem),
                       "cannot load " LIBDW_FILE ", so nothing is optimised; install libdw1");
    else
        configure();
    if (problem[0])
        return;
    escape_prepare(library);
    struct shared_object object = shared_object_of(library);
    if (!is_shared_with_host)
        shared_object_drop_code_pages(&object);
}

const char *llvm_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_mutex_lock(&loading);
    pthread_once(&once, open_once);
    pthread_mutex_unlock(&loading);
    return problem[0] ? problem : NULL;
}

LLVMTargetMachineRef llvm_machine(const char *name)
{
    return llvm.CreateTargetMachine(target, LLVM_TRIPLE, name ? name : cpu,
                                    name ? LLVM_TUNING : features, LLVMCodeGenLevelDefault,
                                    LLVMRelocPIC, LLVMCodeModelSmall);
}

LLVMValueRef llvm_empty_assembly(LLVMContextRef context, LLVMBuilderRef builder, LLVMValueRef input)
{
    unsigned count = input != NULL;
    LLVMTypeRef input_type = input ? llvm.TypeOf(input) : NULL;
    LLVMTypeRef type =
        llvm.FunctionType(llvm.VoidTypeInContext(context), &input_type, count, false);
    LLVMValueRef assembly =
        llvm.GetInlineAsm(type, "", 0, "r", count, true, false, LLVMInlineAsmDialectATT, false);
    return llvm.BuildCall2(builder, type, assembly, &input, count, "");
}
