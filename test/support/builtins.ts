import { syncBuiltinESMExports } from 'node:module';
import { vi } from 'vitest';

/** Spies on a function of one of Node's modules for the rest of the process, also where it was imported by name. */
export function spyOnBuiltin(module, name) {
  const spy = vi.spyOn(module, name);
  syncBuiltinESMExports();
  return spy;
}
