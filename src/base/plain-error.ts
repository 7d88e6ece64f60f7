// Errors as plain data, for storing them and for sending them between silos.

import { GpuActorsError } from './errors.js';

export interface PlainError {
  readonly code: string;
  readonly message: string;
  readonly reason?: string;
  readonly errorName?: string;
  readonly cause?: PlainError;
}

export function plainError(error: unknown): PlainError {
  if (!(error instanceof GpuActorsError)) return { code: 'DEVICE_ERROR', message: `A shard failed: ${String(error)}` };
  const { code, message, reason, errorName, cause } = error;
  return {
    code,
    message,
    ...(reason !== undefined && { reason }),
    ...(errorName !== undefined && { errorName }),
    ...(cause instanceof GpuActorsError && { cause: plainError(cause) }),
  };
}

export const revivedError = ({ code, message, reason, errorName, cause }: PlainError): GpuActorsError =>
  new GpuActorsError(code, message, { reason, errorName, ...(cause && { cause: revivedError(cause) }) });
