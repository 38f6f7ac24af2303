// Runs a WASI command on node: node node-wasi.mjs [--dir HOST::GUEST] MODULE [ARGUMENTS...]
import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

const args = process.argv.slice(2);
const preopens = {};
if (args[0] === "--dir") {
  const [host, guest] = args.splice(0, 2)[1].split("::");
  preopens[guest] = host;
}
const wasi = new WASI({ version: "preview1", args, preopens });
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
