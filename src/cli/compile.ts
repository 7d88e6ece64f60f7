import { Command, Option } from 'commander';
import { MODULE_ARGUMENT, repeated } from './flags.js';
import type { CompileFlags } from './programs/listing.js';
import { loadModule } from './user-module.js';

export const compileCommand = new Command('compile')
  .description("print the code that a module's actors and kernels are compiled to")
  .argument(...MODULE_ARGUMENT)
  .addOption(
    new Option('--target <language>', 'what to print').choices(['ptx', 'wasm', 'opencl']).makeOptionMandatory(),
  )
  .option('--only <name>', 'one program, such as Sensor.observe or a kernel; may be repeated', repeated)
  .option('--out <folder>', 'write a file for each program instead, with WebAssembly in binary')
  .action(async (path: string, flags: CompileFlags) => {
    const { printPrograms } = await import('./programs/listing.js');
    await printPrograms(await loadModule(path), flags);
  });
