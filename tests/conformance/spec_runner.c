/*
 * Runs every script under a directory on libtapvm, and prints the totals. A script is a .wast file,
 * which wast2json converts, or a .json file that is converted already, with its modules beside it.
 */
#include <err.h>
#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <libgen.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/spec_script.h"

/* What the suite expects of its host: https://github.com/WebAssembly/spec/tree/main/interpreter */
static const char spectest_text[] = "(module\n"
                                    "  (func (export \"print\"))\n"
                                    "  (func (export \"print_i32\") (param i32))\n"
                                    "  (func (export \"print_i64\") (param i64))\n"
                                    "  (func (export \"print_f32\") (param f32))\n"
                                    "  (func (export \"print_f64\") (param f64))\n"
                                    "  (func (export \"print_i32_f32\") (param i32 f32))\n"
                                    "  (func (export \"print_f64_f64\") (param f64 f64))\n"
                                    "  (global (export \"global_i32\") i32 (i32.const 666))\n"
                                    "  (global (export \"global_i64\") i64 (i64.const 666))\n"
                                    "  (global (export \"global_f32\") f32 (f32.const 666.6))\n"
                                    "  (global (export \"global_f64\") f64 (f64.const 666.6))\n"
                                    "  (table (export \"table\") 10 20 funcref)\n"
                                    "  (memory (export \"memory\") 1 2))\n";

static char *scratch, *spectest;
static const char *only; /* patterns for the names of scripts, with spaces between; or NULL */
static tapvm_tiering tiering;

static bool run_program(const char *const *argv)
{
    pid_t child;
    int status;
    fflush(stdout);
    errno = posix_spawnp(&child, argv[0], NULL, NULL, (char *const *)argv, environ);
    if (errno || waitpid(child, &status, 0) < 0) {
        warn("cannot run %s", argv[0]);
        return false;
    }
    return status == 0;
}

static void remove_scratch(void)
{
    run_program((const char *[]){"rm", "-rf", scratch, NULL});
    free(scratch);
    free(spectest);
}

static void enter_scratch(void)
{
    const char *parent = getenv("TMPDIR");
    if (chdir(parent ? parent : "/tmp") != 0)
        err(EXIT_FAILURE, "cannot enter the temporary directory");
    char name[] = "tapvm-spec-XXXXXX";
    if (!mkdtemp(name) || !(scratch = realpath(name, NULL)) || atexit(remove_scratch) != 0 ||
        chdir(scratch) != 0)
        err(EXIT_FAILURE, "cannot make a scratch directory");
}

static void build_spectest(void)
{
    FILE *file = fopen("spectest.wat", "w");
    if (!file || fputs(spectest_text, file) < 0 || fclose(file) != 0)
        err(EXIT_FAILURE, "cannot write spectest.wat");
    if (!run_program((const char *[]){"wat2wasm", "spectest.wat", "-o", "spectest.wasm", NULL}))
        errx(EXIT_FAILURE, "the runner needs wat2wasm and wast2json; install wabt");
    if (!(spectest = realpath("spectest.wasm", NULL)))
        err(EXIT_FAILURE, "spectest.wasm");
}

static tapvm_error *run_json(const char *path, const char *json, struct tally *tally)
{
    json_error_t problem;
    json_t *script = json_load_file(json, JSON_ALLOW_NUL, &problem);
    const json_t *commands = json_object_get(script, "commands");
    tapvm_error *error = json_is_array(commands)
                             ? spec_script_run(path, commands, spectest, tiering, tally)
                             : tapvm_error_new(TAPVM_ERROR_USAGE, "not a converted script: %s",
                                               script ? "it has no commands" : problem.text);
    json_decref(script);
    return error;
}

static tapvm_error *run_converted(const char *path, struct tally *tally)
{
    if (chdir(dirname(strdupa(path))) != 0)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "%s", strerror(errno));
    return run_json(path, path, tally);
}

static tapvm_error *run_text(const char *path, struct tally *tally)
{
    if (chdir(scratch) != 0)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "%s", strerror(errno));
    if (!run_program((const char *[]){"wast2json", path, "-o", "script.json", NULL}))
        return tapvm_error_new(TAPVM_ERROR_USAGE, "wast2json cannot convert it");
    return run_json(path, "script.json", tally);
}

static bool is_chosen(const char *file, const char *extension)
{
    if (!only)
        return true;
    char *name = strndupa(file, (size_t)(extension - file)), *rest = strdupa(only);
    for (const char *pattern; (pattern = strsep(&rest, " ,"));)
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

static int by_name(const FTSENT **first, const FTSENT **second)
{
    return strcmp((*first)->fts_name, (*second)->fts_name);
}

static tapvm_error *visit(const FTSENT *entry, struct tally *tally)
{
    const char *extension = strrchr(entry->fts_name, '.');
    if (entry->fts_errno)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "%s", strerror(entry->fts_errno));
    if (entry->fts_info != FTS_F || !extension || !is_chosen(entry->fts_name, extension))
        return NULL;
    if (strcmp(extension, ".wast") == 0)
        return run_text(entry->fts_path, tally);
    return strcmp(extension, ".json") == 0 ? run_converted(entry->fts_path, tally) : NULL;
}

static void run_tree(char *root, struct tally *tally)
{
    FTS *tree = fts_open((char *[]){root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!tree)
        err(EXIT_FAILURE, "%s", root);
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        tapvm_error *error = visit(entry, tally);
        if (error) {
            printf("%s: %s\n", entry->fts_path, tapvm_error_message(error));
            tally->failed++;
        }
        tapvm_error_free(error);
    }
    fts_close(tree);
}

static tapvm_tiering tiering_named(const char *name)
{
    if (strcasecmp(name, "interpreted") == 0)
        return TAPVM_TIERING_INTERPRETED;
    if (strcasecmp(name, "compiled") == 0)
        return TAPVM_TIERING_COMPILED;
    if (strcasecmp(name, "auto") != 0)
        errx(2, "'%s' is not auto, interpreted or compiled", name);
    return TAPVM_TIERING_AUTO;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 4)
        errx(2, "usage: spec-runner (DIRECTORY | SCRIPT) [TIER [PATTERNS]]");
    only = argc > 3 ? argv[3] : NULL;
    tiering = argc > 2 ? tiering_named(argv[2]) : TAPVM_TIERING_AUTO;
    char *root = realpath(argv[1], NULL);
    if (!root)
        err(EXIT_FAILURE, "%s", argv[1]);
    setvbuf(stdout, NULL, _IOLBF, 0); /* a crash keeps the failures before it */
    enter_scratch();
    build_spectest();
    struct tally tally = {0};
    run_tree(root, &tally);
    free(root);
    if (!tally.passed && !tally.failed)
        errx(EXIT_FAILURE, "no .wast file or .json script with a command to run under %s", argv[1]);
    tally.failed += tally.compiler_faults;
    if (tally.compilations)
        printf("%u compilations, %u deoptimisations\n", tally.compilations, tally.deoptimisations);
    printf("%u passed, %u failed, %u skipped\n", tally.passed, tally.failed, tally.skipped);
    return tally.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
