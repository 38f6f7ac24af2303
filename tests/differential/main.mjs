// Has binaryen make random modules, and compares what they do in each of tapvm's tiers and in node.
// Usage: node main.mjs WASM-OPT TIER-RUNNER DIRECTORY FIRST-SEED COUNT
// A module that disagrees is kept in DIRECTORY, with the runner's output.
import { execFile, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { setFlagsFromString } from "node:v8";

import { differenceFromNode, differenceOfTiers, parseRuns } from "./compare.mjs";
import { loadWasmOpt } from "./wasm-opt.mjs";

const VERSION_2 = ["sign-ext", "mutable-globals", "nontrapping-float-to-int", "simd", "bulk-memory",
  "bulk-memory-opt", "multivalue", "reference-types"];
const VERSION_3 = [...VERSION_2, "threads", "tail-call", "extended-const", "exception-handling", "gc",
  "memory64", "multimemory"];
const NODE_RUNS_3 = parseInt(process.versions.node) >= 26;

/** @typedef {{features: string[], support: string[], isForNode: boolean}} Dialect */
/** @type {Dialect[]} Seeds take turns at these. */
const DIALECTS = [
  { features: VERSION_3, support: ["support.wat", "support-3.wat"], isForNode: NODE_RUNS_3 },
  // Engines may differ in relaxed SIMD, and node has no wide arithmetic.
  { features: [...VERSION_3, "relaxed-simd", "wide-arithmetic"],
    support: ["support.wat", "support-3.wat"], isForNode: false },
  { features: VERSION_2, support: ["support.wat"], isForNode: true },
];
const INPUT_BYTES = [1500, 3000, 6000, 12000];
const LIMIT_MS = 300_000;

/** @type {(dialect: Dialect, ...args: string[]) => void} */
function convert({ features }, ...args) {
  wasmOpt([...args, "--quiet", "--mvp-features", ...features.map((name) => `--enable-${name}`)]);
}

/** @type {(path: string) => boolean} */
function isWebAssembly2(path) {
  const { error, status } = spawnSync("wasm-validate", [path]);
  if (error) throw error;
  return status === 0;
}

/** @type {(dialect: Dialect, seed: number, path: string) => void} */
function generate(dialect, seed, path) {
  const outputLength = INPUT_BYTES[seed % INPUT_BYTES.length];
  // Now and then binaryen gives a module of 2.0 a later instruction, such as ref.as_non_null.
  for (let attempt = 0; !attempt || (dialect.features === VERSION_2 && !isWebAssembly2(path)); attempt++) {
    const noise = createHash("shake128", { outputLength }).update(`${seed} ${attempt}`).digest();
    writeFileSync(path, noise);
    // Engines may differ in a NaN's bits, so --denan turns each NaN into zero.
    convert(dialect, "-ttf", path, "--denan", "-o", path);
  }
}

/** @type {(dialect: Dialect, moduleText: string, path: string) => void} */
function writeSupport(dialect, moduleText, path) {
  const parts = dialect.support.map((name) => readFileSync(new URL(name, import.meta.url), "utf8"));
  for (const [, name, type] of moduleText.matchAll(/^ \(import \S+ (\S+) \(global \S+ (.*)\)\)$/gm)) {
    const value = type === "externref" ? "ref.null extern" : "extern.convert_any (ref.i31 (i32.const 7))";
    parts.push(`(global (export ${name}) ${type} (${value}))`);
  }
  writeFileSync(path, `(module\n${parts.join("\n")})`);
  convert(dialect, path, "-o", path);
}

/** Returns the interpreter's run, or throws what went wrong. */
async function tryModule(dialect, directory) {
  const [support, path, precompiled, textPath] =
    ["support.wasm", "module.wasm", "precompiled.wasm", "module.wat"].map((name) => join(directory, name));
  convert(dialect, path, "--emit-text", "-o", textPath);
  const text = readFileSync(textPath, "utf8");
  writeSupport(dialect, text, support);
  const exports = [...text.matchAll(/^ \(export "(.*)" \(func /gm)].map(([, name]) => name);
  const { stdout } = await promisify(execFile)(runner, [support, path, precompiled, ...exports],
    { timeout: LIMIT_MS, maxBuffer: Infinity });
  writeFileSync(join(directory, "runs.txt"), stdout);
  const runs = parseRuns(stdout);
  const load = (file) => new WebAssembly.Module(readFileSync(file));
  const difference = differenceOfTiers(runs) ??
    (dialect.isForNode && differenceFromNode(runs[0], load(support), load(path)));
  if (difference) throw new Error(difference);
  return runs[0];
}

const [wasmOptPath, runner, root, ...numbers] = process.argv.slice(2);
const [first, count] = numbers.map(Number);
if (!Number.isInteger(first) || first < 0 || !Number.isInteger(count) || count < 1) {
  console.error("the first seed must be a whole number, and the count of modules 1 or more");
  process.exit(2);
}
const wasmOpt = await loadWasmOpt(resolve(wasmOptPath));
// Binaryen puts both forms of `try` into one module.
if (NODE_RUNS_3) setFlagsFromString("--wasm-allow-mixed-eh-for-testing");
const tally = { agreed: 0, inNode: 0, calls: 0, traps: 0 };
let next = first;

async function work() {
  while (next < first + count) {
    const seed = next++, dialect = DIALECTS[seed % DIALECTS.length];
    const directory = join(root, String(seed));
    mkdirSync(directory, { recursive: true });
    try {
      generate(dialect, seed, join(directory, "module.wasm"));
      const { calls } = await tryModule(dialect, directory);
      tally.agreed++;
      tally.inNode += dialect.isForNode;
      tally.calls += calls.length;
      tally.traps += calls.filter((call) => call.includes(") trap ")).length;
      rmSync(directory, { recursive: true });
    } catch (error) {
      const ending = error.signal ? `the runner ended by ${error.signal}` : error.stderr;
      console.log(`seed ${seed}, kept in ${directory}: ${ending || error.message}`);
    }
  }
}

await Promise.all(Array.from({ length: availableParallelism() }, work));
console.log(`${tally.agreed} of ${count} modules agree, in ${tally.calls} calls ` +
  `of which ${tally.traps} trapped; node ${process.version} ran ${tally.inNode} of those modules`);
process.exitCode = tally.agreed === count && tally.calls > 0 ? 0 : 1;
