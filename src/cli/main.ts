#!/usr/bin/env node
import { Command } from 'commander';
import { GpuActorsError } from '../schema/errors.js';
import { serveCommand } from './serve.js';
import { tokenCommand } from './token.js';

const program = new Command('gpu-actors').addCommand(serveCommand).addCommand(tokenCommand);

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof GpuActorsError)) throw error;
  program.error(`error: ${error.message}`);
}
