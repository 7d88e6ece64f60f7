#!/usr/bin/env node
import '../base/disposal.js';
import { CommanderError } from 'commander';
import { GpuActorsError } from '../base/errors.js';
import { program } from './commands.js';
import { EXIT, output, printError } from './output.js';

// A reader such as `head` may leave early, and that is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = exitCodeAfter(error);
}

// A user's module may have left a timer or a socket, which would keep the process alive.
for (const stream of [process.stdout, process.stderr]) await new Promise((resolve) => stream.write('', resolve));
process.exit();

function exitCodeAfter(error: unknown): number {
  if (error instanceof GpuActorsError) {
    printError(error);
    return EXIT.failed;
  }
  if (!(error instanceof CommanderError)) throw error;
  if (error.exitCode === 0) return 0;
  const message = error.code === 'commander.help' ? 'no command was given' : error.message.replace(/^error: /, '');
  if (output.isJson) printError({ code: 'INVALID_ARGUMENT', message });
  return EXIT.misused;
}
