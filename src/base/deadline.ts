import { onAbort } from './abort.js';
import { KEEP_ALIVE, type Clock } from './clock.js';
import { GpuActorsError } from './errors.js';
import { SIGNAL, TIMEOUT } from './options.js';

export const DEFAULT_TIMEOUT_MS = 30_000;

export interface CallOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
}

/** Why a call was given up. */
export type Expiry = { timeoutMs: number } | { aborted: unknown } | 'stopped';

/** The rules for `CallOptions`, to which a method adds its own. */
export const CALL_RULES = { timeoutMs: TIMEOUT, signal: SIGNAL };

/** Calls `expire` when the time is up or the signal fires, unless the function that it gives is called first. */
export function watch(
  clock: Clock,
  { timeoutMs = DEFAULT_TIMEOUT_MS, signal }: CallOptions,
  expire: (why: Expiry) => void,
): () => void {
  const cancel = clock.after(timeoutMs, () => expire({ timeoutMs }), KEEP_ALIVE);
  const unwatchSignal = signal && onAbort(signal, () => expire({ aborted: signal.reason }));
  return () => {
    cancel();
    unwatchSignal?.();
  };
}

/** A call that has not begun never will. One that has may have had any part of its effect. `held` says what kept it waiting. */
export function expiryError(label: string, why: Expiry, begun: boolean, held?: string): GpuActorsError {
  const { code, event, cause } =
    why === 'stopped'
      ? { code: 'STOPPED' as const, event: 'was cut off when its silo stopped', cause: undefined }
      : 'aborted' in why
        ? { code: 'ABORTED' as const, event: 'was aborted', cause: why.aborted }
        : { code: 'TIMEOUT' as const, event: `passed its deadline of ${why.timeoutMs} ms`, cause: undefined };
  const longer = code === 'ABORTED' ? '' : ', or allow more time with timeoutMs';
  const error = new GpuActorsError(
    code,
    `${label} ${event}, and changed nothing. ${held ?? `Call it again${longer}.`}`,
    cause === undefined ? {} : { cause },
  );
  if (!begun) return error;
  return new GpuActorsError(
    'OUTCOME_UNKNOWN',
    `${label} ${event} while it was running, so it may have taken effect. Read the state before calling it again${longer}.`,
    { cause: cause ?? new GpuActorsError(code, `${label} ${event}.`) },
  );
}

/** The error for a call that ran, and whose batch could not be committed. */
export const unstoredError = (label: string, cause: GpuActorsError, changesState: boolean): GpuActorsError =>
  changesState
    ? new GpuActorsError(
        'OUTCOME_UNKNOWN',
        `${label} ran but could not be stored, so it may or may not take effect. ${cause.message}`,
        { cause },
      )
    : cause;
