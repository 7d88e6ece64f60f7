import { parseArgs, type ParseArgsConfig } from 'node:util';

export function refuse(problem: string): never {
  console.error(problem);
  process.exit(2);
}

/** Reads the command line. It ends the process with the usage on `--help`, or on an option that it does not know. */
export function readOptions<const Options extends ParseArgsConfig['options']>(usage: string, options: Options) {
  if (process.argv.includes('--help')) {
    console.log(usage);
    process.exit();
  }
  try {
    return parseArgs({ options }).values;
  } catch (error) {
    return refuse(`${(error as Error).message}\n\n${usage}`);
  }
}
