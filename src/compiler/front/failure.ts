import type { ErrorCode } from '../../base/errors.js';

/** One way in which a kernel can fail at run time, and the error that the host then makes. */
export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
  readonly reason?: string;
}
