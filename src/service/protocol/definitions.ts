// The paths, limits and types that both ends of a connection use. docs/protocol.md is the specification.

import { GpuActorsError } from '../../base/errors.js';
import type { DeviceDescription } from '../../device/backend.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';

export const PATHS = { connect: '/v1/connect', run: '/v1/run', usage: '/v1/usage' };

/** The header that names the session that a client wants back after losing its connection. */
export const RESUME_HEADER = 'gpu-actors-resume';

/** A transfer's piece: enough to fill a network, and small enough for a cache and to let pings through. */
export const PIECE_BYTES = 1 << 20;

export const rowsPerPiece = (shape: Shape): number =>
  Math.max(1, Math.floor(PIECE_BYTES / (layoutOf(shape).bytes || 1)));

/** The service stops reading once this much waits, not counting a cancellable request at the front. */
export const READ_AHEAD = { requests: 4096, bytes: 16 * PIECE_BYTES };

export const MAX_JSON_BYTES = 16 << 20;
export const MAX_PARTS = 1 << 16;
export const MAX_DEPTH = 64;

/** The first thing that the service says on a connection. */
export interface Greeting {
  readonly session: string;
  /** The device, as far as this tenant may use it. */
  readonly device: DeviceDescription;
  /** How long the session outlives its connection. */
  readonly graceMs: number;
  /** A healthy service is never silent for this long. */
  readonly silenceMs: number;
}

export type Fields = Record<string, unknown>;

export const isFields = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const protocolError = (problem: string): GpuActorsError =>
  new GpuActorsError('PROTOCOL_ERROR', `${problem}. Keep to version 1 of the GPU service's protocol.`);
