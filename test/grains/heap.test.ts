import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { Grain } from 'gpu-actors';
import { expect, test, vi } from 'vitest';
import { MAX_AT_ONCE, STALL_MS } from '../../src/grains/throttle.js';
import { gate, host, settle } from './support.js';

const entryPoints = [fileURLToPath(new URL('heap-program.ts', import.meta.url))];
const [program] = buildSync({ entryPoints, bundle: true, platform: 'node', format: 'esm', write: false }).outputFiles;

test.each([
  ['are loaded one by one', 'serial'],
  ['are all called at once', 'burst'],
  ['grow once they are active', 'growing'],
  ['deactivate slowly', 'slow'],
  ['activate others as they deactivate', 'calling'],
  ['are all reminded at once', 'reminders'],
])('150 MB of grains that %s pass through a heap of 112, and each saves', async (_, way) => {
  const args = ['--max-old-space-size=112', '--input-type=module', '-', way];
  const running = promisify(execFile)(process.execPath, args, { env: {} });
  running.child.stdin.end(program.text);
  expect(await running).toEqual({ stdout: '1500\n', stderr: '' });
});

const COUNT = MAX_AT_ONCE + 100;

/** A silo with more grains than may deactivate at once, whose hooks wait for `held`. */
async function crowd(options) {
  const [held, begun] = [gate(), []];
  class Member extends Grain {
    static id = 'Member';
    async run() {}
    async hang() {
      await new Promise(() => {});
    }
    async remind() {
      await this.context.setReminder('wake', { delayMs: 10 });
    }
    async onReminder() {
      await this.onDeactivate();
    }
    async onDeactivate() {
      begun.push(this.context.key);
      await held;
    }
  }
  const hosted = await host([Member], options);
  const member = (key) => hosted.silo.get(Member, key);
  const all = (method) => Promise.all(Array.from({ length: COUNT }, (_, key) => member(key)[method]()));
  await all('run');
  return { ...hosted, held, begun, member, all };
}

test('a stop deactivates a bounded number at once, and hooks that hang do not keep the rest back', async () => {
  const { silo, clock, held, begun } = await crowd();
  const stopped = silo.stop();
  await settle();
  expect(begun).toHaveLength(MAX_AT_ONCE);
  await clock.advance(STALL_MS);
  expect(begun).toHaveLength(COUNT);
  held.open();
  await stopped;
});

test('so does a collection, and a grain that is called before its turn stays', async () => {
  const { clock, held, begun, member } = await crowd({ idleMs: 4000 });
  await clock.advance(4000);
  expect(begun).toHaveLength(MAX_AT_ONCE);
  await member(COUNT - 1).run();
  held.open();
  await vi.waitFor(() => expect(begun).toHaveLength(COUNT - 1));
  await settle();
  expect(begun).not.toContain(String(COUNT - 1));
});

test('a call that hangs does not cost the other grains their deactivation at a stop', async () => {
  const { silo, clock, held, begun, member } = await crowd();
  held.open();
  const hanging = member(0).hang().catch(String);
  void silo.stop();
  await clock.advance(1000);
  await vi.waitFor(() => expect(begun).toHaveLength(COUNT - 1));
  await silo.stop({ timeoutMs: 0 });
  await hanging;
});

test('reminders that hang do not keep the others from firing', async () => {
  const { clock, begun, all } = await crowd();
  await all('remind');
  clock.nowMs += 10;
  for (const timer of [...clock.timers]) if (timer.atMs <= clock.nowMs && clock.timers.delete(timer)) timer.action();
  await settle();
  expect(begun).toHaveLength(MAX_AT_ONCE);
  await clock.advance(STALL_MS);
  expect(begun).toHaveLength(COUNT);
});
