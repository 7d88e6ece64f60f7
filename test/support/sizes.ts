/** Whether to run every case at its full size, and every tool at its most thorough. */
export const IS_FULL = process.env.GPU_ACTORS_TEST_FULL === '1';

/** The size of an ordinary run, or else that of a full one. */
export const sized = <T>(usual: T, full: T): T => (IS_FULL ? full : usual);
