export interface GpuSettings {
  /** The rows in a chunk: few enough that their tickets stay in the L2 cache, and enough to hide the launches. */
  readonly chunkRows: number;
  /** A job of up to this many rows is one launch. */
  readonly smallJobRows: number;
  /** The most that all lanes' undo logs may take together. */
  readonly undoBytes: number;
  /** An actor with more rows than this in a chunk gets a warp. */
  readonly longRun: number;
  /** The largest round that one lane runs. It takes about as long as the launches for a larger one would. */
  readonly smallRound: number;
  readonly maxBurst: number;
  /** The ring's kernel parks after `idleNs` with no call. While calls keep coming, that grows up to `maxIdleNs`. */
  readonly idleNs: number;
  readonly maxIdleNs: number;
  /** The kernel parks after this long even if it is busy, well before a display's watchdog would end it. */
  readonly lifetimeNs: number;
  /** Past this sequence number the ring is cleared and renumbered, so that no old word can carry a current tag. */
  readonly lastSequence: number;
}

export const GPU_SETTINGS: GpuSettings = {
  chunkRows: 1 << 20,
  smallJobRows: 4096,
  undoBytes: 256 << 20,
  longRun: 64,
  smallRound: 64,
  maxBurst: 256,
  idleNs: 1e6,
  maxIdleNs: 128e6,
  lifetimeNs: 500e6,
  lastSequence: 2 ** 30,
};

/** How much work, in turns and loop iterations, a lane does between two checks for a request to stop. */
export const WORK_PER_POLL = 1 << 12;
