/*
 * A core dump is a module without code, whose custom sections describe a process.
 * https://github.com/WebAssembly/tool-conventions/blob/main/Coredump.md
 *
 * One more section lets a dump be read without its module:
 *
 *     tapvm.trap ::= version:byte message:name vec(place)
 *     place      ::= funcidx:u32 codeoffset:u32 fileoffset:u32 vec(source)
 *     source     ::= function:name file:name line:u32 column:u32
 *
 * The sources are those of wasm_source_frames, and an unknown file is empty.
 */
#ifndef VM_CLI_CORE_FORMAT_H
#define VM_CLI_CORE_FORMAT_H

#define CORE_SECTION "core"
#define CORE_MODULES_SECTION "coremodules"
#define CORE_INSTANCES_SECTION "coreinstances"
#define CORE_STACK_SECTION "corestack"
#define CORE_TRAP_SECTION "tapvm.trap"

#define CORE_VERSION 0x00 /* each record starts with it */
#define CORE_TRAP_VERSION 1
#define CORE_MISSING_VALUE 0x01
#define CORE_MAX_NAME_BYTES 4096

#endif
