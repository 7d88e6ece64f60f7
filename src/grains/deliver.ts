import type { Call, Receipt } from './call.js';
import type { Host } from './host.js';

/**
 * Makes a call that has no caller, and reports its errors. It waits until the method has really ended, even past its
 * deadline, so that nothing is tried again while it may still succeed. It says whether the call counts as handled.
 */
export async function deliver(host: Host, call: Call, receipt?: Receipt): Promise<boolean> {
  const report = (error: unknown): void => host.report(error, call, call.method.name);
  // A host that has been replaced may not know it yet, and its successor makes the same calls.
  if (
    host.abroad &&
    !(await host.abroad.confirm().then(
      () => !host.stopping,
      () => false,
    ))
  )
    return false;
  let taken = false;
  call.receipt = receipt && {
    writes: () => (taken ? [] : receipt.writes()),
    taken: () => void (taken || (receipt.taken(), (taken = true))),
  };
  const failure = await new Promise<{ error: unknown } | undefined>((resolve) => {
    call.resolve = () => resolve(undefined);
    call.reject = (error) => (call.abandoned ? report(error) : resolve({ error }));
    call.late = resolve;
    try {
      host.route(call);
    } catch (error) {
      resolve({ error });
    }
  });
  if (failure && !(host.stopping && (!call.activation || call.abandoned))) report(failure.error);
  if (failure || taken || !receipt) return taken || !failure;
  const writes = receipt.writes();
  // It was handled whether or not that can be recorded, so only a restart would repeat it.
  if (writes.length > 0) await host.store.commit(writes).catch(report);
  receipt.taken();
  return true;
}
