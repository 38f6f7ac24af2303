// Compares the runs that tier_runner.c prints with each other, and with a run in node.

/** @typedef {{name: string, start: string, calls: string[], state: string, counts: string[]}} Run */

const ZEROS = { i32: 0, i64: 0n, f32: 0, f64: 0, funcref: null, externref: null, anyref: null };

/** @type {(text: string) => Run[]} */
export function parseRuns(text) {
  return text.split(/^= /m).slice(1).map((section) => {
    const [name, ...lines] = section.split("\n");
    const of = (kind) => lines.filter((line) => line.startsWith(kind));
    return { name, start: of("start")[0], calls: of("call"), state: of("state")[0], counts: of("count") };
  });
}

/** @type {(run: Run) => string[]} */
function linesOf(run) {
  return [run.start, ...run.calls, run.state, ...run.counts];
}

/** @type {(runs: Run[]) => string | undefined} */
export function differenceOfTiers(runs) {
  const [plain, counting] = runs;
  if (counting.calls.length && !counting.counts.length) return "nothing was counted";
  for (const run of runs) {
    const counts = run.name.endsWith("counting") ? counting.counts : [];
    const [expected, actual] = [linesOf({ ...plain, counts }), linesOf(run)];
    for (let i = 0; i < Math.max(expected.length, actual.length); i++) {
      if (expected[i] !== actual[i]) return `\n  interpreted: ${expected[i]}\n  ${run.name}: ${actual[i]}`;
    }
  }
}

/** @type {(value: unknown) => string} */
function textOf(value) {
  if (Object.is(value, -0)) return "-0";
  return value === Object(value) ? "ref" : String(value);
}

/** @type {(text: string) => string[]} */
function wordsOf(text) {
  return text.split(" ").filter(Boolean);
}

/**
 * The runner's results or trap, as nodeOutcome words them: of a trap, only the innermost offset.
 * @type {(text: string) => string}
 */
function ourOutcome(text) {
  if (text.startsWith(" exception")) return "exception";
  if (text.startsWith(" trap")) return `trap ${/^ trap (0x\w+)/.exec(text)?.[1]}`;
  const float = (word) => textOf(Number(word.slice("float:".length).replace("inf", "Infinity")));
  return wordsOf(text).map((word) => (word.startsWith("float:") ? float(word) : word)).join(" ");
}

/**
 * JavaScript takes an i31 for a number, so `ours` has to say which results are references.
 * @type {(call: () => unknown, ours?: string[]) => string}
 */
function nodeOutcome(call, ours = []) {
  try {
    const results = call();
    return (results === undefined ? [] : [results].flat())
      .map((value, i) => (ours[i] === "ref" && value !== null ? "ref" : textOf(value))).join(" ");
  } catch (error) {
    if (error instanceof WebAssembly.Exception) return "exception";
    if (!(error instanceof WebAssembly.RuntimeError)) throw error;
    return `trap ${/wasm-function\[\d+\]:(0x\w+)/.exec(error.stack)?.[1]}`;
  }
}

/** @type {(run: Run, support: WebAssembly.Module, module: WebAssembly.Module) => string | undefined} */
export function differenceFromNode(run, support, module) {
  const supplied = new WebAssembly.Instance(support).exports;
  const imports = { "fuzzing-support": supplied, __fuzz_import: supplied };
  let instance;
  const start = nodeOutcome(() => { instance = new WebAssembly.Instance(module, imports); });
  if (start !== ourOutcome(run.start.slice("start".length))) {
    return `\n  interpreted: ${run.start}\n  node: ${start}`;
  }
  for (const call of run.calls) {
    const [, name, parameters, outcome] = /^call (\S+) \((.*?)\)(.*)/.exec(call);
    const zeros = wordsOf(parameters).map((type) => ZEROS[type]);
    const theirs = nodeOutcome(() => instance.exports[name](...zeros), wordsOf(outcome));
    if (theirs !== ourOutcome(outcome)) return `\n  interpreted: ${call}\n  node: ${theirs}`;
  }
  if (wordsOf(run.state)[2] !== String(supplied.log.value)) return "node logged other values";
}
