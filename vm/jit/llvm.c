/* Opens and configures LLVM, once for the process. */
#include "vm/jit/llvm.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "probes/support/array.h"
#include "probes/support/fork_guard.h"
#include "vm/jit/escape.h"
#include "vm/module/libdw.h"

#define LLVM_FILE "libLLVM.so." TEXT_OF(LLVM_VERSION_MAJOR) "." TEXT_OF(LLVM_VERSION_MINOR)

/* On Intel's cores, `add` raises a counter in memory with one micro-operation fewer than `inc`. */
#define TUNING "+slow-incdec"

struct llvm llvm;
static char problem[256];
static LLVMTargetRef target;
static char *cpu;
static char features[4096];

/* Loading takes libc's lock on the exit handlers again and again, and no fork frees that. */
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
STATIC_FORK_GUARD(.mutex = &loading)

static void configure(void)
{
    static const char *const arguments[] = {
        "tapvm",
        /* An access must stay an instruction of its own, and run only when the guest's does. */
        "-enable-tail-merge=false",
        "-x86-cmov-converter-force-mem-operand=false",
        /* A load that this widens loses its line, and so would trap as the one before it. */
        "-disable-cgp-ext-ld-promotion",
        /* A guest's own dispatch loop is a third slower when it straddles two cache lines. */
        "-x86-experimental-pref-innermost-loop-alignment=6",
        /* A fault must find the frame pointer set. */
        "-enable-shrink-wrap=false",
    };
    llvm.InitializeX86TargetInfo();
    llvm.InitializeX86Target();
    llvm.InitializeX86TargetMC();
    llvm.InitializeX86AsmPrinter();
    llvm.ParseCommandLineOptions(COUNT_OF(arguments), arguments, "");
    llvm.GetTargetFromTriple(LLVM_TRIPLE, &target, NULL);
    cpu = llvm.GetHostCPUName();
    char *host_features = llvm.GetHostCPUFeatures();
    /* The poll stub saves only the sixteen registers that every CPU has. */
    (void)snprintf(features, sizeof(features), "%s,-avx512f,-egpr," TUNING, host_features);
    llvm.DisposeMessage(host_features);
}

static void open_once(void)
{
    void *library = dlopen(LLVM_FILE, RTLD_LAZY | RTLD_LOCAL);
    bool is_whole = library;
#define FUNCTION(name) is_whole = is_whole && (llvm.name = dlsym(library, "LLVM" #name));
#include "vm/jit/llvm.def"
    if (!is_whole)
        (void)snprintf(problem, sizeof(problem),
                       "cannot load LLVM (%s), so nothing can be compiled; install "
                       "libllvm" TEXT_OF(LLVM_VERSION_MAJOR),
                       dlerror());
    else if (!libdw_open())
        (void)snprintf(problem, sizeof(problem),
                       "cannot load " LIBDW_FILE ", so nothing can be compiled; install libdw1");
    else
        configure();
    if (!problem[0])
        escape_prepare(library);
}

const char *llvm_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_mutex_lock(&loading);
    pthread_once(&once, open_once);
    pthread_mutex_unlock(&loading);
    return problem[0] ? problem : NULL;
}

LLVMTargetMachineRef llvm_machine(const char *name, LLVMCodeGenOptLevel level)
{
    return llvm.CreateTargetMachine(target, LLVM_TRIPLE, name ? name : cpu,
                                    name ? TUNING : features, level, LLVMRelocPIC,
                                    LLVMCodeModelSmall);
}
