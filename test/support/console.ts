import { format } from 'node:util';
import { onTestFinished, vi } from 'vitest';

/** Takes what the console is given for the rest of the test. The function gives the lines since it was last called. */
export function catchLines(): () => string[] {
  const lines: string[] = [];
  for (const level of ['log', 'info', 'debug', 'warn', 'error'] as const) {
    const spy = vi
      .spyOn(console, level)
      .mockImplementation((...values) => void lines.push(`${level}: ${format(...values)}`));
    onTestFinished(() => spy.mockRestore());
  }
  return () => lines.splice(0);
}
