import { shareClass } from './copies.js';

/** What went wrong, as a stable word that a program can branch on. Later releases may add more. */
export type ErrorCode =
  | 'INVALID_SCHEMA'
  | 'INVALID_ARGUMENT'
  | 'LIMIT_EXCEEDED'
  | 'UNKNOWN_ACTOR'
  | 'UNKNOWN_KERNEL'
  | 'COMPILE_ERROR'
  | 'INSPECTOR_UNAVAILABLE'
  | 'INSTALL_INCOMPLETE'
  | 'HANDLER_THREW'
  | 'INDEX_OUT_OF_RANGE'
  | 'VALUE_OUT_OF_RANGE'
  | 'UNDEFINED_VALUE'
  | 'STEP_BUDGET_EXCEEDED'
  | 'TIMEOUT'
  | 'ABORTED'
  | 'OUTCOME_UNKNOWN'
  | 'PARTLY_APPLIED'
  | 'REPLY_FORGOTTEN'
  | 'OVERLOADED'
  | 'STOPPED'
  | 'CALL_CYCLE'
  | 'STATE_CONFLICT'
  | 'TRANSACTION_ABORTED'
  | 'USE_AFTER_RELEASE'
  | 'FOREIGN_HANDLE'
  | 'HANDLE_LOST'
  | 'OUT_OF_BOUNDS'
  | 'OUT_OF_MEMORY'
  | 'STORAGE_LOCKED'
  | 'STORAGE_INCOMPATIBLE'
  | 'STORAGE_DAMAGED'
  | 'STORAGE_ERROR'
  | 'UPGRADE_FAILED'
  | 'EVENTS_MISSED'
  | 'UNAUTHORIZED'
  | 'FORBIDDEN'
  | 'QUOTA_EXCEEDED'
  | 'CONNECTION_LOST'
  | 'PROTOCOL_ERROR'
  | 'DEVICE_NOT_FOUND'
  | 'UNSUPPORTED'
  | 'DEVICE_LOST'
  | 'DEVICE_ERROR';

/** The base of every error. `code` is stable; the message says what happened and what to do. */
export class GpuActorsError extends Error {
  override readonly name: string = 'GpuActorsError';
  readonly code: ErrorCode | (string & {});
  /** The text that a handler threw. */
  declare readonly reason?: string;
  /** The name of the error that a handler threw, unless that was a plain `Error`. */
  declare readonly errorName?: string;

  constructor(
    code: GpuActorsError['code'],
    message: string,
    options?: { reason?: string; errorName?: string; cause?: unknown },
  ) {
    super(message, options);
    this.code = code;
    if (options?.reason !== undefined) this.reason = options.reason;
    if (options?.errorName !== undefined) this.errorName = options.errorName;
  }
}
shareClass('GpuActorsError', GpuActorsError);

export const invalidArgument = (message: string): GpuActorsError => new GpuActorsError('INVALID_ARGUMENT', message);
