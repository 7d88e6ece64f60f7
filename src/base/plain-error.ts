// Errors as plain data, for storing them and for sending them between silos.

import { GpuActorsError } from './errors.js';

export interface PlainError {
  readonly code: string;
  readonly message: string;
  readonly reason?: string;
  readonly cause?: PlainError;
}

export function plainError(error: unknown): PlainError {
  if (!(error instanceof GpuActorsError)) return { code: 'DEVICE_ERROR', message: `A shard failed: ${String(error)}` };
  const { code, message, reason, cause } = error;
  return {
    code,
    message,
    ...(reason !== undefined && { reason }),
    ...(cause instanceof GpuActorsError && { cause: plainError(cause) }),
  };
}

export const revivedError = ({ code, message, reason, cause }: PlainError): GpuActorsError =>
  new GpuActorsError(code, message, { reason, ...(cause && { cause: revivedError(cause) }) });
