/* `tapvm compile`: its options, and its progress bar. */
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/command/file_identity.h"
#include "vm/arch/cpu.h"
#include "vm/cli/cli_command.h"
#include "vm/cli/module_file.h"
#include "vm/cli/outcome.h"
#include "vm/precompiled/save.h"

#include <tapvm/tapvm.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define USAGE "tapvm compile [OPTIONS] MODULE -o FILE"
#define REDRAW_NS (100 * NS_PER_MS)
#define BAR "########################################"
#define COLUMNS_BESIDE_BAR ((int)sizeof("compiling [] 100% 1234 s"))

struct compile_settings {
    const char *output_path;
    tapvm_compile_options compile;
};

struct progress {
    uint64_t started_ns;
    uint64_t drawn_ns; /* 0 while no bar is on the screen */
};

static tapvm_error *read_threads(const char *text, void *threads)
{
    uint64_t count;
    tapvm_error *error = count_parse(text, &count);
    if (error)
        return error;
    *(uint32_t *)threads = (uint32_t)MIN(count, UINT32_MAX);
    return count ? NULL : usage_error("the number must be above zero");
}

static const struct command_option options[] = {
    {.help = "Options:"},
    {"-o", "FILE", "where to write it; this may be MODULE itself",
     INTO(option_text, compile_settings, output_path), .known_as = "--output"},
    {"--cpu", "LEVEL", CPU_LEVEL_NAMES "; by default the\nhighest that this CPU has",
     INTO(option_text, compile_settings, compile.cpu)},
    {"--profile", "FILE",
     "store only what is hot in this report of\n`tapstat hist --by function --format json`",
     INTO(option_text, compile_settings, compile.profile_path)},
    {"--threads", "N", "by default one for each core",
     INTO(read_threads, compile_settings, compile.threads)},
    HELP_OPTIONS,
    {0},
};

static bool draw_progress(void *data, uint64_t done_bytes, uint64_t total_bytes)
{
    struct progress *progress = data;
    uint64_t now = now_ns();
    if (!total_bytes || (done_bytes < total_bytes && now < progress->drawn_ns + REDRAW_NS))
        return true;
    progress->drawn_ns = now;
    int width = (int)strlen(BAR);
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col)
        width = MAX(0, MIN(width, window.ws_col - COLUMNS_BESIDE_BAR));
    fprintf(stderr, "\rcompiling [%-*.*s] %3" PRIu64 "%% %" PRIu64 " s", width,
            (int)((uint64_t)width * done_bytes / total_bytes), BAR, 100 * done_bytes / total_bytes,
            (now - progress->started_ns) / NS_PER_S);
    return true;
}

static void end_progress(struct progress *progress)
{
    if (progress->drawn_ns)
        fputc('\n', stderr);
    progress->drawn_ns = 0;
}

static void show_warning(void *progress, const char *text)
{
    end_progress(progress);
    message("warning: %s", text);
}

static void show_summary(const char *path, const struct progress *progress)
{
    struct stat status;
    char size[QUANTITY_TEXT_SIZE], duration[QUANTITY_TEXT_SIZE];
    if (stat(path, &status) == 0)
        message("wrote %s, %s, in %s; run it with --allow-precompiled", path,
                size_text((uint64_t)status.st_size, size),
                duration_text(now_ns() - progress->started_ns, duration));
}

static tapvm_error *compile_file(const char *path, const struct compile_settings *settings)
{
    struct progress progress = {.started_ns = now_ns()};
    bool is_watched = isatty(STDERR_FILENO);
    tapvm_compile_options compile_options = settings->compile;
    compile_options.size = sizeof compile_options;
    compile_options.on_progress = is_watched ? draw_progress : NULL;
    compile_options.progress_data = &progress;
    tapvm_engine_options engine_options = {
        .size = sizeof(engine_options), .on_warning = show_warning, .warning_data = &progress};
    tapvm_engine *engine = NULL;
    struct loaded_file loaded = {.keeps_bytes = true};
    tapvm_error *error = tapvm_engine_new(&engine_options, &engine);
    if (!error)
        error = module_file_load(engine, path, NULL, &(tapvm_module_options){0}, &loaded);
    if (!error)
        error = loaded.module
                    ? tapvm_module_compile(loaded.module, settings->output_path, &compile_options)
                    : precompiled_save_component(loaded.bytes, component_modules(loaded.component),
                                                 component_main_module(loaded.component),
                                                 settings->output_path, &compile_options);
    end_progress(&progress);
    if (!error && is_watched)
        show_summary(settings->output_path, &progress);
    loaded_file_free(&loaded);
    tapvm_engine_free(engine);
    return error;
}

static bool writes_over_profile(const struct compile_settings *settings)
{
    const char *profile = settings->compile.profile_path;
    struct file_identity output;
    if (!profile || !identify_path(settings->output_path, &output))
        return false;
    return strcmp(profile, "-") == 0 ? is_file_open_as(&output, STDIN_FILENO)
                                     : is_file_at(&output, profile);
}

static int compile(void *values, const char *module, char **rest)
{
    const struct compile_settings *settings = values;
    if (!module || *rest)
        return conclude(usage_error("name one module: " USAGE));
    if (!settings->output_path || !*settings->output_path || !strcmp(settings->output_path, "-"))
        return conclude(usage_error("name the file to write: " USAGE));
    if (writes_over_profile(settings))
        return conclude(usage_error("-o %s would write over the profile", settings->output_path));
    return conclude(compile_file(module, settings));
}

const struct cli_command compile_command = {
    .name = "compile",
    .arguments = "MODULE -o FILE",
    .summary = "add native code to a module",
    .usage = USAGE "\n\n"
                   "Writes the module with its native code in a custom section, so that it starts\n"
                   "compiled and runs without LLVM. FILE is still a WebAssembly module.\n"
                   "In a component, each core module gets such a section.",
    .examples = "  tapvm compile app.wasm -o fast.wasm\n"
                "  tapvm compile --profile hist.json app.wasm -o fast.wasm\n"
                "  tapvm run --allow-precompiled fast.wasm",
    .options = options,
    .settings_size = sizeof(struct compile_settings),
    .takes_later_options = true,
    .run = compile,
};
