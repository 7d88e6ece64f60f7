import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { explain, runLimited } from '../../scripts/limited.js';

const node = (code) => [process.execPath, '-e', code];

test('it gives the output and the cause of a failure', async () => {
  const code = 'console.log(process.env.WORD); console.error("why"); process.exitCode = 3';
  const ending = await runLimited(node(code), { limitMs: 60_000, variables: { WORD: 'what' } });
  expect(ending).toMatchObject({ status: 3, timedOut: false, stdout: 'what\n' });
  expect(explain(ending)).toBe('The process ended with status 3.\nwhy');
});

test('an uncaught error comes before all else that the program said', async () => {
  const ending = await runLimited(node('console.error("Round 1."); throw new Error("Wrong.")'), { limitMs: 60_000 });
  expect(explain(ending)).toMatch(/^The process ended with status 1\.\nError: Wrong\.\n +at /);
});

test('a program that is missing is a failure like any other', async () => {
  expect((await runLimited(['./no-such-program'], { limitMs: 60_000 })).problem).toMatch(/could not start.*ENOENT/);
});

test('at its limit a program is killed with what it started, even if that ignores SIGTERM', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void (server.close(), vi.useRealTimers()));
  await once(server, 'listening');
  const stubborn = `process.on('SIGTERM', () => {}); net.connect(${server.address().port}, '127.0.0.1')`;
  const parent = `child_process.spawn(process.execPath, ['-e', ${JSON.stringify(stubborn)}], { stdio: 'inherit' })`;

  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const running = runLimited(node(parent), { limitMs: 5000 });
  const [socket] = await once(server, 'connection');
  const closed = once(socket.resume(), 'close');
  vi.advanceTimersByTime(5000);
  expect(await running).toMatchObject({ timedOut: true, problem: 'It was stopped at its limit of 5 s.' });
  await closed;
});
