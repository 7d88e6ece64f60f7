export interface GpuSettings {
  /** Small enough that a chunk's tickets stay in the L2 cache, and large enough to hide the launches. */
  readonly chunkRows: number;
  /** A job of up to this many rows is one launch. */
  readonly smallJobRows: number;
  /** The most that all lanes' undo logs may take together. */
  readonly undoBytes: number;
  /** An actor with more rows than this in a chunk gets a warp. */
  readonly longRun: number;
  /** One lane runs a round of this many in about the time that the launches for a larger one take. */
  readonly smallRound: number;
  readonly maxBurst: number;
  /** The ring's kernel parks after `idleNs` with no call. While calls keep coming, that grows up to `maxIdleNs`. */
  readonly idleNs: number;
  readonly maxIdleNs: number;
  /** It parks after this long regardless, well before a display's watchdog would end it. */
  readonly lifetimeNs: number;
  /** Past this, the ring is cleared and numbered afresh, so that no old word can carry a current tag. */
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

/** How much work, in turns and loop iterations, a lane does before it looks again at whether the rest is wanted. */
export const WORK_PER_POLL = 1 << 12;
