#!/usr/bin/env node
import '../base/disposal.js';
import { Command, CommanderError } from 'commander';
import { GpuActorsError } from '../base/errors.js';
import { checkCommand } from './check.js';
import { compileCommand } from './compile.js';
import { devicesCommand } from './devices.js';
import { doctorCommand } from './doctor.js';
import { inspectCommand } from './inspect.js';
import { manifest } from './manifest.js';
import { EXIT, output, printError } from './output.js';
import { runCommand } from './run.js';
import { serveCommand } from './serve.js';
import { tokenCommand } from './token.js';

const COMMANDS = [
  devicesCommand,
  doctorCommand,
  checkCommand,
  compileCommand,
  runCommand,
  inspectCommand,
  serveCommand,
  tokenCommand,
];

const program = new Command('gpu-actors')
  .description(manifest.description)
  .version(manifest.version)
  .option('--json', 'print JSON, errors included')
  .on('option:json', () => (output.isJson = true))
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({ outputError: (text, write) => output.isJson || write(text) })
  .exitOverride();
for (const command of COMMANDS) program.addCommand(command.copyInheritedSettings(program));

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
