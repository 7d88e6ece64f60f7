import { GpuActorsError } from '../base/errors.js';

export const damaged = (problem: string): GpuActorsError =>
  new GpuActorsError('STORAGE_DAMAGED', `The storage is damaged: ${problem}. Restore it from a backup.`);

export const incompatible = (message: string): GpuActorsError => new GpuActorsError('STORAGE_INCOMPATIBLE', message);

export const storeClosed = (): GpuActorsError =>
  new GpuActorsError('STOPPED', 'The storage was used after its silo was stopped. Start another silo.');

/** Wraps an error from the disk or the operating system. */
export function storageError(action: string, cause: unknown): GpuActorsError {
  if (cause instanceof GpuActorsError) return cause;
  return new GpuActorsError(
    'STORAGE_ERROR',
    `Could not ${action}: ${(cause as Error).message}. Check that the disk has room and that the folder can be written.`,
    { cause },
  );
}
