/* Answers the questions of symbols.h, from the name section and from each provider in turn. */
#include "vm/symbols/symbols.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/array.h"
#include "probes/base/fork_guard.h"
#include "probes/base/large_stack.h"
#include "vm/symbols/debug_info.h"
#include "vm/symbols/name_section.h"
#include "vm/symbols/provider.h"

/* Those whose tables are inside the module. */
static const struct source_provider *const own_providers[] = {&dwarf_provider, &go_provider};

struct source {
    const struct source_provider *provider;
    void *tables;
    bool has_warned;
};

struct symbols {
    struct names *names;
    atomic_bool has_no_sources;   /* known from the first question on */
    _Atomic(char *) *frame_names; /* for each function; each is set once */
    pthread_mutex_t lock;         /* over the rest, and over the providers' tables */
    struct fork_guard fork_guard;
    bool is_open;
    ARRAY(struct source) sources;
    uint32_t function_count;
};

struct symbols *symbols_new(const struct wasm_module *module, const char *fallback_name)
{
    struct symbols *symbols = calloc(1, sizeof(*symbols));
    if (!symbols)
        return NULL;
    pthread_mutex_init(&symbols->lock, NULL);
    symbols->fork_guard.mutex = &symbols->lock;
    fork_guard_add(&symbols->fork_guard);
    symbols->names = names_new(module, fallback_name);
    symbols->frame_names = calloc(module->function_count + 1, sizeof(*symbols->frame_names));
    if (!symbols->names || !symbols->frame_names) {
        symbols_free(symbols);
        return NULL;
    }
    symbols->function_count = module->function_count;
    return symbols;
}

static void close_source(void *data)
{
    const struct source *source = data;
    if (source->provider->close)
        source->provider->close(source->tables);
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    for (size_t i = 0; i < symbols->sources.count; i++)
        if (!call_on_large_stack(close_source, &symbols->sources.items[i]))
            close_source(&symbols->sources.items[i]);
    for (uint32_t i = 0; symbols->frame_names && i < symbols->function_count; i++)
        free(symbols->frame_names[i]);
    free(symbols->frame_names);
    free(symbols->sources.items);
    names_free(symbols->names);
    fork_guard_remove(&symbols->fork_guard);
    pthread_mutex_destroy(&symbols->lock);
    free(symbols);
}

static bool add_source(struct symbols *symbols, struct source source)
{
    if (ARRAY_PUSH(&symbols->sources, source))
        return true;
    close_source(&source);
    return false;
}

static void open_own_sources(const struct wasm_module *module)
{
    struct symbols *symbols = module->symbols;
    if (symbols->is_open)
        return;
    symbols->is_open = true;
    for (size_t i = 0; i < COUNT_OF(own_providers); i++) {
        struct source source = {own_providers[i], own_providers[i]->open(module), false};
        if (source.tables)
            add_source(symbols, source);
    }
    symbols->has_no_sources = symbols->sources.count == 0;
}

struct question {
    bool (*answer)(struct question *question, struct source *source); /* false to ask the next */
    const struct wasm_module *module;
    uint32_t function, offset;
    const char *text;
    tapvm_source position;
    struct source_frame *frames;
    size_t most, count, index;
    struct source added;
    bool (*use)(void *tables, void *data);
    void *data;
};

static void answer_under_lock(void *data)
{
    struct question *question = data;
    struct symbols *symbols = question->module->symbols;
    pthread_mutex_lock(&symbols->lock);
    open_own_sources(question->module);
    for (size_t i = 0; i < symbols->sources.count; i++)
        if (question->answer(question, &symbols->sources.items[i]))
            break;
    pthread_mutex_unlock(&symbols->lock);
}

/* libdw takes more than 128 KiB of stack to read a line table. */
static void ask(bool (*answer)(struct question *, struct source *), struct question *question)
{
    question->answer = answer;
    if (!question->module->symbols->has_no_sources)
        call_on_large_stack(answer_under_lock, question);
}

static void ask_about_function(bool (*answer)(struct question *, struct source *),
                               struct question *question)
{
    if (question->function >= question->module->imported[WASM_FUNCTION])
        ask(answer, question);
}

static void add_under_lock(void *data)
{
    struct question *question = data;
    struct symbols *symbols = question->module->symbols;
    pthread_mutex_lock(&symbols->lock);
    open_own_sources(question->module);
    question->count = add_source(symbols, question->added);
    symbols->has_no_sources = false;
    pthread_mutex_unlock(&symbols->lock);
}

bool wasm_add_provider(const struct wasm_module *module, const struct source_provider *provider,
                       void *tables)
{
    struct question question = {.module = module, .added = {provider, tables, false}};
    if (!call_on_large_stack(add_under_lock, &question))
        close_source(&question.added);
    return question.count > 0;
}

void wasm_borrow_names(const struct wasm_module *module, const struct wasm_module *container)
{
    names_borrow(module->symbols->names, container);
}

static bool answer_tables(struct question *question, struct source *source)
{
    if (source->provider == question->added.provider)
        question->added.tables = source->tables;
    return question->added.tables != NULL;
}

void *wasm_provider_tables(const struct wasm_module *module, const struct source_provider *provider)
{
    struct question question = {.module = module, .added.provider = provider};
    ask(answer_tables, &question);
    return question.added.tables;
}

static bool answer_by_use(struct question *question, struct source *source)
{
    return source->provider == question->added.provider &&
           question->use(source->tables, question->data);
}

void wasm_use_tables(const struct wasm_module *module, const struct source_provider *provider,
                     bool (*use)(void *tables, void *data), void *data)
{
    struct question question = {
        .module = module, .added.provider = provider, .use = use, .data = data};
    ask(answer_by_use, &question);
}

const char *wasm_module_name(const struct wasm_module *module)
{
    return names_module(module->symbols->names);
}

const char *wasm_object_type_name(const struct wasm_module *module, uint32_t type)
{
    return names_of_type(module->symbols->names, type);
}

bool wasm_module_rename(struct wasm_module *module, const char *name)
{
    return names_rename_module(module->symbols->names, name);
}

bool wasm_set_export_alias(struct wasm_module *module, uint32_t function, char *alias)
{
    return names_set_alias(module->symbols->names, function, alias);
}

bool wasm_has_export_alias(const struct wasm_module *module, uint32_t function)
{
    return names_alias(module->symbols->names, function);
}

static bool answer_with(const char *(*get)(void *, uint32_t), struct question *question,
                        const struct source *source)
{
    question->text = get ? get(source->tables, question->function) : NULL;
    return question->text != NULL;
}

static bool answer_name(struct question *question, struct source *source)
{
    return answer_with(source->provider->name, question, source);
}

static bool answer_source_name(struct question *question, struct source *source)
{
    return answer_with(source->provider->source_name, question, source);
}

static bool answer_language(struct question *question, struct source *source)
{
    return answer_with(source->provider->language, question, source);
}

static const char *ask_for_text(bool (*answer)(struct question *, struct source *),
                                const struct wasm_module *module, uint32_t function)
{
    struct question question = {.module = module, .function = function};
    ask_about_function(answer, &question);
    return question.text;
}

char *wasm_function_name(const struct wasm_module *module, uint32_t function)
{
    const struct function_names *known = names_of_function(module->symbols->names, function);
    if (!known)
        return NULL;
    if (known->symbol.size)
        return readable_symbol(known->symbol);
    const char *provided = ask_for_text(answer_name, module, function);
    if (provided)
        return strdup(provided);
    const char *alias = names_alias(module->symbols->names, function);
    if (alias)
        return readable_symbol(
            (struct wasm_bytes){(const uint8_t *)alias, (uint32_t)strlen(alias)});
    if (known->exported.size)
        return readable_symbol(known->exported);
    char *name;
    return asprintf(&name, "func[%u]", function) < 0 ? NULL : name;
}

const char *wasm_function_source_name(const struct wasm_module *module, uint32_t function)
{
    return ask_for_text(answer_source_name, module, function);
}

const char *wasm_function_language(const struct wasm_module *module, uint32_t function)
{
    return ask_for_text(answer_language, module, function);
}

static bool answer_position(struct question *question, struct source *source)
{
    if (source->provider->locate)
        question->position =
            source->provider->locate(source->tables, question->function, question->offset);
    return question->position.file != NULL;
}

tapvm_source wasm_source(const struct wasm_module *module, uint32_t function, uint32_t offset)
{
    struct question question = {.module = module, .function = function, .offset = offset};
    ask_about_function(answer_position, &question);
    return question.position;
}

static bool answer_frames(struct question *question, struct source *source)
{
    struct source_frame frames[SOURCE_MAX_FRAMES];
    size_t count = 0;
    if (source->provider->frames && question->offset != TAPVM_WHOLE_FUNCTION)
        count =
            source->provider->frames(source->tables, question->function, question->offset, frames);
    if (!count) {
        if (!answer_position(question, source))
            return false;
        tapvm_source at = question->position;
        frames[count++] = (struct source_frame){NULL, at.file, at.line, at.column};
    }
    question->count = count < question->most ? count : question->most;
    memcpy(question->frames, frames, question->count * sizeof(*frames));
    question->frames[question->count - 1] = frames[count - 1];
    return true;
}

static const char *frame_name(const struct wasm_module *module, uint32_t function)
{
    _Atomic(char *) *slot = &module->symbols->frame_names[function];
    char *known = *slot;
    if (known)
        return known;
    const char *spelling = wasm_function_source_name(module, function);
    char *name = spelling ? strdup(spelling) : wasm_function_name(module, function);
    if (!name)
        return UNKNOWN_FUNCTION;
    if (atomic_compare_exchange_strong(slot, &known, name))
        return name;
    free(name);
    return known;
}

size_t wasm_source_frames(const struct wasm_module *module, uint32_t function, uint32_t offset,
                          struct source_frame *frames, size_t most)
{
    struct question question = {
        .module = module, .function = function, .offset = offset, .frames = frames, .most = most};
    ask_about_function(answer_frames, &question);
    if (!question.count)
        frames[question.count++] = (struct source_frame){0};
    if (!frames[question.count - 1].function)
        frames[question.count - 1].function = frame_name(module, function);
    return question.count;
}

static bool answer_inlined(struct question *question, struct source *source)
{
    if (source->provider->inlined)
        question->text =
            source->provider->inlined(source->tables, question->function, question->index);
    return question->text != NULL;
}

const char *wasm_inlined_function(const struct wasm_module *module, uint32_t function, size_t index)
{
    struct question question = {.module = module, .function = function, .index = index};
    ask_about_function(answer_inlined, &question);
    return question.text;
}

static bool answer_warning(struct question *question, struct source *source)
{
    if (source->has_warned || !source->provider->warning)
        return false;
    question->text = source->provider->warning(source->tables);
    source->has_warned = question->text != NULL;
    return source->has_warned;
}

const char *wasm_next_source_warning(const struct wasm_module *module)
{
    struct question question = {.module = module};
    ask(answer_warning, &question);
    return question.text;
}

static bool answer_any_warning(struct question *question, struct source *source)
{
    question->text = source->provider->warning ? source->provider->warning(source->tables) : NULL;
    return question->text != NULL;
}

const char *wasm_source_warning(const struct wasm_module *module)
{
    struct question question = {.module = module};
    ask(answer_any_warning, &question);
    return question.text;
}

static bool read_all(struct question *question, struct source *source)
{
    (void)question;
    if (source->provider->read_all)
        source->provider->read_all(source->tables);
    return false;
}

void wasm_read_sources(const struct wasm_module *module)
{
    ask(read_all, &(struct question){.module = module});
}
