export interface CpuSettings {
  /** About how many bytes of columns make a chunk. */
  readonly chunkBytes: number;
  /** Up to this many rows start on the calling thread, and a round of this many runs there in order. So does a bulk call of twice as many, and four times as many timers start there. */
  readonly inlineRows: number;
}
export const CPU_SETTINGS: CpuSettings = { chunkBytes: 4 << 20, inlineRows: 8192 };

/**
 * How many turns and loop iterations a kernel runs before it returns: about a millisecond's worth on the calling
 * thread, and a tenth of a second's on a worker. Then the host can let timers run, or give up.
 */
export const WORK_PER_SLICE = { here: 1 << 17, worker: 1 << 25 };
