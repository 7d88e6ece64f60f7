import loadWabt from 'wabt';
import { emitWasm } from '../../../../src/compiler/emit/wasm.js';
import { openCpu } from '../../../../src/device/cpu/backend.js';
import { bytesOf } from '../../../../src/schema/storage.js';

const wabt = await loadWabt();
const FEATURES = { threads: true, simd: true, sat_float_to_int: true, sign_extension: true };

/** It serves all the files that run in a process, so it is never closed. */
export const cpu = openCpu({ threads: 1 });

/** The text form of a kernel's module, which wabt has validated. */
export function disassemble(kernel) {
  const module = wabt.readWasm(emitWasm(kernel), FEATURES);
  try {
    module.validate(FEATURES);
    return module.toText({});
  } finally {
    module.destroy();
  }
}

/** Validates a kernel and runs it. Typed arrays are passed as pointers, and hold the results afterwards. */
export function run(kernel, args, groups = 1) {
  disassemble(kernel);
  const program = cpu.load(kernel);
  const blocks = new Map(args.filter(ArrayBuffer.isView).map((array) => [array, cpu.allocateHost(array.byteLength)]));
  for (const [array, block] of blocks) block.bytes.set(bytesOf(array));
  cpu.runHere(
    program,
    groups,
    args.map((arg) => blocks.get(arg)?.address ?? arg),
  );
  for (const [array, block] of blocks) {
    bytesOf(array).set(block.bytes);
    block.free();
  }
  program.release();
  return args[0];
}
