// A turn whose dry run has failed a check is still run in V8, for its breakpoints and its stack. But V8 may not make that
// check, and nothing is known of what comes after it, so the handler may never return.

import { url } from 'node:inspector';
import { createContext, Script } from 'node:vm';

/** A turn that is past its step budget is most likely in an endless loop, and has no stack to give. */
const [OVER_BUDGET_MS, OTHER_MS] = [20, 1000];

let sandbox: { context: { run?: () => void }; script: Script } | undefined;

/** Calls `run`, which must not throw, for a turn that has failed with this code. It gives false if that was cut short. */
export function runFailedTurn(code: string, run: () => void): boolean {
  // After a `throw` nothing else runs, and someone with a debugger needs more time than any limit would give.
  if (code === 'HANDLER_THREW' || url() !== undefined) return (run(), true);
  const { context, script } = (sandbox ??= { context: createContext({}), script: new Script('run()') });
  context.run = run;
  try {
    script.runInContext(context, { timeout: code === 'STEP_BUDGET_EXCEEDED' ? OVER_BUDGET_MS : OTHER_MS });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    return false;
  } finally {
    context.run = undefined;
  }
}
