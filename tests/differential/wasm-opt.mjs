// Binaryen's wasm-opt from npm, as a function. Starting the program for each module would cost
// a second of CPU, which is more than all that is then done with the module.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { compileFunction } from "node:vm";

/** @type {(path: string) => Promise<(args: string[]) => void>} */
export async function loadWasmOpt(path) {
  // It is an Emscripten program: `Module` holds its settings, and `callMain` runs it.
  const source = `${readFileSync(path, "utf8").replace(/^#!/, "//")}\nreturn callMain;`;
  const start = compileFunction(source, ["Module", "require", "__filename", "__dirname"]);
  let callMain;
  await new Promise((onRuntimeInitialized) => {
    const settings = { noInitialRun: true, onRuntimeInitialized };
    callMain = start(settings, createRequire(path), path, dirname(path));
  });
  return (args) => {
    if (callMain([...args]) !== 0) throw new Error(`wasm-opt ${args.join(" ")} failed`);
  };
}
