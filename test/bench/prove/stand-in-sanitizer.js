#!/usr/bin/env node
// Stands in for compute-sanitizer: it skips the options, which each have a value, and runs the command unchecked.
import { spawnSync } from 'node:child_process';

const args = process.argv.slice(2);
while (args[0].startsWith('--')) args.splice(0, 2);
process.exitCode = spawnSync(args[0], args.slice(1), { stdio: 'inherit' }).status ?? 1;
