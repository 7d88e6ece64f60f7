import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { bundle } from '../../../scripts/chaos/bundle.js';
import { ShardOutbox } from '../../../src/sharding/actors/outbox.js';
import { RequestSender } from '../../../src/sharding/links/request-sender.js';
import { RequestTable } from '../../../src/sharding/links/request-table.js';
import { DurableLog } from '../../../src/sharding/store/durable-log.js';
import { FAULTS } from './faults.js';
import { crashAtEachCommit, simulate, simulateFaults } from './trial.js';

test('a seed gives one trace, again in this process and in a fresh one, and another seed gives another', async () => {
  using program = await bundle('scripts/chaos/main.ts');
  const fresh = promisify(execFile)(process.execPath, [program.path, '--simulated', '--seed', '4', '--faults', '20']);
  const [first, other, again] = [await simulateFaults(4, 20), await simulateFaults(5, 10), await simulateFaults(4, 20)];
  expect(first.calls.answered).toBeGreaterThan(100);
  expect(again).toEqual(first);
  expect(other.traceHash).not.toBe(first.traceHash);
  expect((await fresh).stderr).toContain(`Seed 4, trace ${first.traceHash}`);
});

test('a cluster outlasts every kind of fault, as a few seeds draw them', async () => {
  const caused = new Set();
  const onTrace = (line) => void caused.add(/ Fault: (.*)/.exec(line)?.[1]);
  for (const seed of [1, 2, 8]) await simulateFaults(seed, 30, onTrace);
  expect(Object.keys(FAULTS).filter((name) => !caused.has(name))).toEqual([]);
});

test.each(['crash before', 'crash after'])('every kind of call outlasts a %s each of its commits', async (mishap) => {
  await simulate(1, async (stage, load) => {
    for (const step of load.stepsOfEachKind) expect(await crashAtEachCommit(stage, step, mishap)).toBeGreaterThan(0);
  });
});

/** Replaces a method for the rest of the test. The replacement gets the real one first. */
function plant(object, method, replacement) {
  const real = object[method];
  object[method] = function (...args) {
    return replacement.call(this, real.bind(this), ...args);
  };
  onTestFinished(() => void (object[method] = real));
}

const isCommit = ([header, ...rest]) => rest.length > 0 && header[0] !== 1;

/** What the workload's checks say, as opposed to an error from the cluster. */
const WRONG_ANSWER =
  /was lost|was doubled|was stale|should be from|add up to|wallets hold|told of|items twice|firings and/;

/** Tries seeds until a caller is told something wrong. */
async function firstFailure(run) {
  for (let seed = 1; seed <= 40; seed++) {
    const error = await run(seed).then(
      () => undefined,
      (thrown) => thrown,
    );
    if (WRONG_ANSWER.test(error?.message)) return error;
  }
  throw new Error('The planted fault was not caught.');
}

const underRandomFaults = () => firstFailure((seed) => simulateFaults(seed, 20));

describe('a planted fault is caught:', () => {
  test('a missing fence, and the failure says how to replay it', async () => {
    const replaced = new WeakSet();
    plant(DurableLog.prototype, 'append', async function (append, seq, body) {
      if (!isCommit(body)) return append(seq, body);
      if (replaced.has(this) || !(await append(seq, body))) replaced.add(this);
      return true;
    });
    const { message } = await underRandomFaults();
    expect(message).toMatch(WRONG_ANSWER);
    expect(message).toMatch(/^Seed (\d+) failed[^]*npm run chaos -- --simulated --seed \1 --faults 20$/);
  });

  test('an answer before its commit', async () => {
    const appends = new WeakMap();
    plant(DurableLog.prototype, 'append', async function (append, seq, body) {
      if (!isCommit(body)) return append(seq, body);
      const copy = body.map((piece) => Buffer.from(piece));
      // It waits only for the append before.
      const isOwner = await (appends.get(this) ?? true);
      if (isOwner)
        appends.set(
          this,
          append(seq, copy).catch(() => false),
        );
      return isOwner;
    });
    expect((await underRandomFaults()).message).toMatch(WRONG_ANSWER);
  });

  test('a request table that forgets', async () => {
    plant(RequestTable, 'open', (open, _, clock) => open({ range: async () => [] }, clock));
    expect((await underRandomFaults()).message).toMatch(WRONG_ANSWER);
  });

  test('a transaction that commits without all votes', async () => {
    plant(RequestSender.prototype, 'send', (send, shard, request, options) =>
      send(shard, request, options).then((answer) => (request.op === 'prepare' ? { value: 'yes' } : answer)),
    );
    expect((await underRandomFaults()).message).toMatch(WRONG_ANSWER);
  });

  // A retry mostly sends the same messages again, which hides this. So the caller has to die with the silo.
  test('messages that are sent before their commit', async () => {
    plant(ShardOutbox.prototype, 'note', (note, run) => (note(run)(), () => {}));
    async function script(stage, load) {
      load.start();
      for (let round = 0; round < 3; round++) {
        await Promise.all([load.progress(), FAULTS['a silo loses the logs, and crashes with a caller'](stage)]);
        await stage.silosUp();
      }
    }
    expect((await firstFailure((seed) => simulate(seed, script))).message).toMatch(WRONG_ANSWER);
  });
});
