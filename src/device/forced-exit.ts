import { writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { inspect } from 'node:util';
import { isMainThread } from 'node:worker_threads';

const C_LIBRARIES: Partial<Record<NodeJS.Platform, string>> = { win32: 'ucrtbase.dll', darwin: 'libSystem.B.dylib' };

/**
 * Lets the process exit while a thread is stuck in a driver, which Node would wait for even in `process.exit`. Until
 * the result is called, an exit asks `isStuck`, and if so runs the remaining exit listeners and ends the process at
 * once.
 */
export function forceExitIf(isStuck: () => boolean): () => void {
  let uncaught: string | undefined;
  const onUncaught = (error: unknown): void => {
    const isHandled = process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback();
    if (!isHandled) uncaught = `${inspect(error)}\n`;
  };
  const onExit = (code: number): void => {
    if (!isMainThread || !isStuck()) return;
    const koffi = createRequire(import.meta.url)('koffi') as typeof import('koffi');
    const exit = koffi.load(C_LIBRARIES[process.platform] ?? 'libc.so.6').func('void _exit(int)');
    try {
      const listeners = process.listeners('exit');
      for (const later of listeners.slice(listeners.indexOf(onExit) + 1)) later(code);
      if (uncaught) writeSync(2, uncaught);
    } finally {
      exit(Number(process.exitCode ?? code));
    }
  };
  process.on('uncaughtExceptionMonitor', onUncaught).on('exit', onExit);
  return () => void process.off('uncaughtExceptionMonitor', onUncaught).off('exit', onExit);
}
