import { getSystemErrorMap } from 'node:util';
import { GpuActorsError } from 'gpu-actors';

type Code = 'INVALID_ARGUMENT' | 'LIMIT_EXCEEDED';

export const invalid = (message: string): GpuActorsError => new GpuActorsError('INVALID_ARGUMENT', message);

export const atLine = (file: string, line: number, message: string, code: Code = 'INVALID_ARGUMENT'): GpuActorsError =>
  new GpuActorsError(code, `${file}, line ${line}: ${message}`);

/** Puts the operating system's refusal into words. Any other error passes through. */
export function fileError(cause: unknown, action: 'read' | 'write', path: string): unknown {
  const [, reason] = getSystemErrorMap().get((cause as NodeJS.ErrnoException).errno ?? 0) ?? [];
  if (!reason) return cause;
  const message = `Cannot ${action} ${path}: ${reason}. Give the path of a file that you can ${action}.`;
  return new GpuActorsError('INVALID_ARGUMENT', message, { cause });
}
