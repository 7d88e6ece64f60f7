// Follows docs/tutorial.md: writes its files, runs its test and its server, and makes its requests.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { freePorts } from '../../scripts/nats.js';
import { ROOT } from '../../scripts/tools.js';
import { blocksOf } from './blocks.js';

const PAGE = 'docs/tutorial.md';
const REQUEST = /^curl (?:-X (\w+) )?'localhost:8080(.*?)'(?: -H '(.*?): (.*?)')?\n# (.*)$/gm;
const env = { ...process.env, GPU_ACTORS_DEVICE: 'cpu' };
let cwd;

beforeAll(async () => {
  // Inside the project, where the library's name and its dependencies are found.
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  cwd = mkdtempSync(join(ROOT, '.cache', 'tutorial-'));
  for (const { file, code } of blocksOf(PAGE)) writeFileSync(join(cwd, file), code);
  const options = { bundle: true, splitting: true, packages: 'external', format: 'esm', platform: 'node' };
  await build({ ...options, target: 'node20', absWorkingDir: cwd, entryPoints: ['*.ts'], outdir: 'built' });
});
afterAll(() => rmSync(cwd, { recursive: true }));

test('its own test passes', async () => {
  const command = ['--test-reporter=tap', 'built/show.test.js'];
  expect((await promisify(execFile)(process.execPath, command, { cwd, env })).stdout).toMatch(/# pass 1\n# fail 0/);
});

test('its server gives the answers that it shows, before a kill and after, and stops when it is asked to', async () => {
  const [port] = await freePorts(1);
  async function follow(text, signal) {
    const options = { cwd, env: { ...env, PORT: port }, stdio: ['ignore', 'pipe', 'inherit'] };
    const server = spawn(process.execPath, ['built/server.js'], options);
    onTestFinished(() => server.kill('SIGKILL'));
    const exit = once(server, 'exit');
    expect(String(await Promise.race([once(server.stdout, 'data'), exit]))).toBe('Serving on cpu:0\n');
    const requests = [...text.matchAll(REQUEST)];
    expect(requests).toHaveLength(text.match(/^curl/gm).length);
    for (const [, method, path, header, value, shown] of requests) {
      const response = await fetch(`http://127.0.0.1:${port}${path}`, { method, headers: header && [[header, value]] });
      expect(await response.text(), path).toBe(shown);
    }
    server.kill(signal);
    return exit;
  }
  const [before, after] = readFileSync(join(ROOT, PAGE), 'utf8').replaceAll('\r\n', '\n').split('## Kill it');
  await follow(before, 'SIGKILL');
  expect(await follow(after, 'SIGTERM')).toEqual([0, null]);
});
