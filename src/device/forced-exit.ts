// Lets the process exit while a thread is stuck in a driver, which Node would wait for even in `process.exit`.
import { writeSync } from 'node:fs';
import { inspect } from 'node:util';
import { isMainThread } from 'node:worker_threads';
import { loadKoffi } from './c-library.js';

const C_LIBRARIES: Partial<Record<NodeJS.Platform, string>> = { win32: 'ucrtbase.dll', darwin: 'libSystem.B.dylib' };

/** All threads share one pair of listeners, since Node warns past ten. */
const stuckChecks = new Set<() => boolean>();
let uncaught: string | undefined;

/** Until `unguardExit`, an exit asks `isStuck`, and if so runs the remaining exit listeners and ends the process. */
export function guardExit(isStuck: () => boolean): void {
  if (stuckChecks.size === 0) process.on('uncaughtExceptionMonitor', onUncaught).on('exit', onExit);
  stuckChecks.add(isStuck);
}

export function unguardExit(isStuck: () => boolean): void {
  stuckChecks.delete(isStuck);
  if (stuckChecks.size === 0) process.off('uncaughtExceptionMonitor', onUncaught).off('exit', onExit);
}

function onUncaught(error: unknown): void {
  const isHandled = process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback();
  if (!isHandled) uncaught = `${inspect(error)}\n`;
}

function onExit(code: number): void {
  if (!isMainThread || ![...stuckChecks].some((isStuck) => isStuck())) return;
  const library = loadKoffi().load(C_LIBRARIES[process.platform] ?? 'libc.so.6');
  try {
    const listeners = process.listeners('exit');
    for (const later of listeners.slice(listeners.indexOf(onExit) + 1)) later(code);
    if (uncaught) writeSync(2, uncaught);
  } finally {
    library.func('void _exit(int)')(Number(process.exitCode ?? code));
  }
}
