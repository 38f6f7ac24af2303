// Runs a WASI command on node: node node-wasi.mjs MODULE [ARGUMENTS...]
import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

const args = process.argv.slice(2);
const wasi = new WASI({ version: "preview1", args });
const { instance } = await WebAssembly.instantiate(readFileSync(args[0]), wasi.getImportObject());
const status = wasi.start(instance);

// A module from rewriting.py exports a counter for each block, named for the block's opcodes.
const histogram = {};
for (const [name, counter] of Object.entries(instance.exports)) {
  const [kind, , ...opcodes] = name.split(" ");
  for (const opcode of kind === "counter" && counter.value ? opcodes : []) {
    histogram[opcode] = (histogram[opcode] ?? 0) + Number(counter.value);
  }
}
if (Object.keys(histogram).length) console.error(JSON.stringify(histogram));
process.exit(status);
