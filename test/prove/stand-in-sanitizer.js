#!/usr/bin/env node
// Stands in for compute-sanitizer and for the vitest under it. STAND_IN says what the two come to, as JSON.
import { writeFileSync } from 'node:fs';

const { report, status, hasErrors } = JSON.parse(process.env.STAND_IN);
const args = process.argv.slice(2);
console.log(args.join(' '));
if (report) writeFileSync(args.at(-1).replace('--outputFile.json=', ''), JSON.stringify(report));
process.exitCode = status ?? (hasErrors ? Number(args[args.indexOf('--error-exitcode') + 1]) : 0);
