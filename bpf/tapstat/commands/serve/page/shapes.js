// What page_view.c, page_profile.c and ledger.c send. Only the type checker reads this file.

/**
 * @typedef {Record<string, string>} Labels
 * @typedef {{interpreted: number, compiled: number, compilations: number, failures: number,
 *   tracer_deopts: number, other_deopts: number, traps: number, unkept_ends: number,
 *   requests: number, failed_requests: number, request_ns: number,
 *   collections: number, paused_ns: number, allocated_bytes: number, heap_bytes: number,
 *   live_bytes: number, memory_bytes: number, limit_bytes: number, code_bytes: number}} Figures
 * @typedef {Figures & {seconds: number, unix_ns: number}} Sample
 * @typedef {{name: string, source_name?: string, module?: string, instructions: number,
 *   compiled: number, calls: number}} Ranked
 * @typedef {{name: string, module: string, bytes: number}} Allocated
 * @typedef {Figures & {pid: number, module: string | null, labels?: Labels, state: string,
 *   failure?: string, last_unix_ns: number}} Guest
 * @typedef {{number: number, pid: number, module: string, labels?: Labels, count: number,
 *   unix_ns: number, cause: string, message: string, frames?: string[][]}} End
 * @typedef {{samples: Sample[], ranked_samples: number, opcodes: Ranked[], functions: Ranked[],
 *   memories: {pid: number, module: string, values: number[]}[], guests: Guest[],
 *   guest_count: number, process_count: number, filtered_count: number, ends: End[],
 *   types: Allocated[], choices: Record<string, Record<string, string>>}} Activity
 *
 * @typedef {{function: string, module: string, file: string, line: number, samples: number,
 *   compiled: number}} Line
 * @typedef {{samples: number, lost: number, seconds: number, is_cut: boolean, lines: Line[],
 *   graph: string}} Profile
 *
 * @typedef {{host: string, release: string, activity: Activity, only_binary: string | null,
 *   lost: number, attach_errors: number, skipped: Record<string, number>,
 *   dropped: Record<string, number>, unix_ns: number, is_profiling: boolean,
 *   profile?: Profile}} Data
 */

/**
 * A card of the page. panels.js lists them.
 * @typedef {object} Panel
 * @property {string} id
 * @property {string} title
 * @property {number} span how many of twelve columns it takes in a wide window
 * @property {(data: Data) => boolean} [isShown]
 * @property {(data: Data) => string} [note] stands beside the title
 * @property {(body: HTMLElement, data: Data) => void} show
 */
