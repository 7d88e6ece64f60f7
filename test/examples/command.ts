import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { expect, onTestFinished } from 'vitest';
import { run } from '../../examples/sensors/run.js';

/** A folder that holds these files until the test ends. */
export function folderWith(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'sensors-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

/** Runs the command in this process, on the CPU unless `args` name a device. */
export async function start(args, folder = folderWith()) {
  const out = [];
  const err = [];
  const shell = { folder, out: (line) => out.push(line), err: (line) => err.push(line) };
  const status = await run(['--device', 'cpu', ...args], shell);
  return { status, out: out.join('\n'), err: err.join('\n') };
}

/** Runs it on files, and reads back every row's score. */
export async function scoreFiles(files, args = []) {
  const folder = folderWith(files);
  const result = await start([...Object.keys(files), '--output', 'scores.out', ...args], folder);
  expect(result.status, result.err).toBe(0);
  return { ...result, rows: parse(readFileSync(join(folder, 'scores.out')), { columns: true }) };
}

export function worstDifference(actual, expected) {
  expect(actual).toHaveLength(expected.length);
  return expected.reduce((worst, value, i) => Math.max(worst, Math.abs(actual[i] - value)), 0);
}
