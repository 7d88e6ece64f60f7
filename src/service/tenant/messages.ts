// The messages between the service and a tenant's process.

import type { PlainError } from '../../base/plain-error.js';
import type { DeviceDescription } from '../../device/backend.js';
import type { Quota, QuotaUsage } from '../quota/quota.js';
import type { RequestReport } from './request-log.js';

export const HEARTBEAT_MS = 100;

/** A tenant's JavaScript heap. It is Node's largest default, so that what fits in a client's heap fits there too. */
export const HEAP_BYTES = 2 ** 32;

export interface TenantSettings {
  readonly device: DeviceDescription;
  readonly trusted: boolean;
  readonly quota: Quota;
  /** The part of the time for which the tenant may have work running. */
  readonly share: number;
  readonly graceMs: number;
  /** How long work may go on past its time limit, or block the thread, before the process is taken to have hung. */
  readonly hangMs: number;
  /** Whether heartbeats carry a `RequestReport`. */
  readonly reportsRequests: boolean;
  /** How the tenant's last process failed, if it did. */
  readonly lastFailure: string | undefined;
}

export type ToTenant =
  | { readonly type: 'configure'; readonly settings: TenantSettings }
  // Comes with a client's socket, whose request has been read and whose token has been checked.
  | { readonly type: 'socket' }
  // Follows 'socket', once the service no longer reads from that socket.
  | { readonly type: 'connect'; readonly headers: Record<string, string | undefined> }
  | { readonly type: 'run'; readonly id: number; readonly body: Buffer; readonly traceparent: unknown }
  | { readonly type: 'stop' }
  | { readonly type: 'close'; readonly error: PlainError };

export interface ProcessUsage extends QuotaUsage {
  /** How many kernels were verified and compiled, and not found in the cache. */
  readonly compiledKernels: number;
}

/** The reply to 'run'. `code` is that of its error. */
export type HttpReply = { readonly body: string; readonly code: string | undefined };

export type FromTenant =
  // `isFinished` says that the process was told to stop, and has no work left.
  | { type: 'heartbeat'; usage: ProcessUsage; report?: RequestReport; isFinished: boolean }
  | ({ readonly type: 'reply'; readonly id: number } & HttpReply)
  // The process asks to be replaced. `failure` completes "its process …".
  | { readonly type: 'failed'; readonly failure: string };
