import { Command } from 'commander';
import type { Diagnostic } from '../device/native/diagnostics.js';
import { MODULE_ARGUMENT } from './flags.js';
import { EXIT, print } from './output.js';
import { loadModule } from './user-module.js';

export const checkCommand = new Command('check')
  .description("compile a module's actors and kernels for every target and check its grains, with no GPU")
  .argument(...MODULE_ARGUMENT)
  .action(async (path: string) => {
    const { checkModule } = await import('./programs/check-module.js');
    const results = await checkModule(await loadModule(path));
    const failed = results.filter(({ ok }) => !ok).length;
    const lines = results.flatMap(({ kind, name, ok, diagnostics }) => [
      `${ok ? 'ok    ' : 'failed'} ${kind} ${name}`,
      ...diagnostics.flatMap(linesOf),
    ]);
    print({ ok: failed === 0, results }, [...lines, '', `${results.length - failed} passed, ${failed} failed.`]);
    if (failed > 0) process.exitCode = EXIT.failed;
  });

/** Formats a diagnostic as `file:line:column: …`, which editors and CI services turn into a link. */
function linesOf({ severity, file, line, column, message }: Diagnostic): string[] {
  const place = [file, line, column].filter((part) => part !== undefined).join(':');
  return `  ${place && `${place}: `}${severity}: ${message}`.split('\n');
}
