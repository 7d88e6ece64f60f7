export const GPU_SETTINGS = {
  /** The rows in a chunk: few enough that their tickets stay in the L2 cache, and enough to hide the launches. */
  chunkRows: 1 << 20,
  /** A job of up to this many rows is one launch. */
  smallJobRows: 4096,
  /** The most that all lanes' undo logs may take together. */
  undoBytes: 256 << 20,
  /** An actor with more rows than this in a chunk gets a warp. */
  longRun: 64,
  /** The largest round that one lane runs. It takes about as long as the launches for a larger one would. */
  smallRound: 64,
  maxBurst: 256,
  /** The ring's kernel parks after `idleNs` with no call. While calls keep coming, that grows up to `maxIdleNs`. */
  idleNs: 1e6,
  maxIdleNs: 128e6,
  /** The kernel parks after this long even if it is busy, well before a display's watchdog would end it. */
  lifetimeNs: 500e6,
  /** Past this sequence number the ring is cleared and renumbered, so that no old word can carry a current tag. */
  lastSequence: 2 ** 30,
};
export type GpuSettings = Readonly<typeof GPU_SETTINGS>;

/** How much work, in turns and loop iterations, a lane does between two checks for a request to stop. */
export const WORK_PER_POLL = 1 << 12;
