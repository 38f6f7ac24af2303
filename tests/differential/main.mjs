// Has binaryen make random modules, and compares what they do in each of tapvm's tiers and in node.
// Usage: node main.mjs WASM-OPT TIER-RUNNER DIRECTORY FIRST-SEED COUNT
// A module that disagrees is kept in DIRECTORY, with the runner's output.
import { execFile, execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";

import { differenceFromNode, differenceOfTiers, parseRuns } from "./compare.mjs";
import { loadWasmOpt } from "./wasm-opt.mjs";

const FEATURES = ["sign-ext", "mutable-globals", "nontrapping-float-to-int", "simd", "bulk-memory",
  "bulk-memory-opt", "multivalue", "reference-types"].map((name) => `--enable-${name}`);
const INPUT_BYTES = [1500, 3000, 6000, 12000];
const LIMIT_MS = 300_000;
const SUPPORT = readFileSync(new URL("support.wat", import.meta.url), "utf8");

/** @type {(path: string) => boolean} */
function isWebAssembly2(path) {
  const { error, status } = spawnSync("wasm-validate", [path]);
  if (error) throw error;
  return status === 0;
}

/** @type {(wasmOpt: (args: string[]) => void, seed: number, path: string) => void} */
function generate(wasmOpt, seed, path) {
  const outputLength = INPUT_BYTES[seed % INPUT_BYTES.length];
  // Now and then binaryen uses an instruction from outside FEATURES, such as ref.as_non_null.
  for (let attempt = 0; !attempt || !isWebAssembly2(path); attempt++) {
    const noise = createHash("shake128", { outputLength }).update(`${seed} ${attempt}`).digest();
    writeFileSync(path, noise);
    // Engines may differ in a NaN's bits, so --denan turns each NaN into zero.
    wasmOpt(["-ttf", path, "--mvp-features", ...FEATURES, "--denan", "-o", path]);
  }
}

/** @type {(module: WebAssembly.Module, path: string) => void} */
function writeSupport(module, path) {
  const globals = WebAssembly.Module.imports(module)
    .filter(({ kind }) => kind === "global")
    .map(({ name }) => `(global (export "${name}") externref (ref.null extern))`);
  execFileSync("wat2wasm", ["-", "-o", path], { input: [SUPPORT, ...globals].join("\n") });
}

/** Returns the interpreter's run, or throws what went wrong. */
async function tryModule(runner, directory) {
  const [support, path, precompiled] =
    ["support", "module", "precompiled"].map((name) => join(directory, `${name}.wasm`));
  const module = new WebAssembly.Module(readFileSync(path));
  writeSupport(module, support);
  const exports = WebAssembly.Module.exports(module)
    .filter(({ kind }) => kind === "function")
    .map(({ name }) => name);
  const { stdout } = await promisify(execFile)(runner, [support, path, precompiled, ...exports],
    { timeout: LIMIT_MS, maxBuffer: Infinity });
  writeFileSync(join(directory, "runs.txt"), stdout);
  const runs = parseRuns(stdout);
  const difference = differenceOfTiers(runs) ??
    differenceFromNode(runs[0], new WebAssembly.Module(readFileSync(support)), module);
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
const tally = { agreed: 0, calls: 0, traps: 0 };
let next = first;

async function work() {
  while (next < first + count) {
    const seed = next++;
    const directory = join(root, String(seed));
    mkdirSync(directory, { recursive: true });
    try {
      generate(wasmOpt, seed, join(directory, "module.wasm"));
      const { calls } = await tryModule(runner, directory);
      tally.agreed++;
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
  `of which ${tally.traps} trapped`);
process.exitCode = tally.agreed === count && tally.calls > 0 ? 0 : 1;
