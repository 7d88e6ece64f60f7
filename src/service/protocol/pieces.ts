import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import { PIECE_BYTES } from './terms.js';

/** How many rows of a device array travel together. */
export const rowsPerPiece = (shape: Shape): number =>
  Math.max(1, Math.floor(PIECE_BYTES / (layoutOf(shape).bytes || 1)));
