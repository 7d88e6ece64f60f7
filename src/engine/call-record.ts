// A single call, on the host and on the device: its method's id and its failure as two words, then its key, its
// arguments and room for its reply, each aligned to 8 bytes. A batch is such records end to end.

export const METHOD_WORD = 0;
export const FAILURE_WORD = 1;
export const KEY_OFFSET = 8;
export const ARGS_OFFSET = 16;

/** Added to a method's id in the record of a call that was withdrawn before its batch began. */
export const SKIPPED = 1 << 30;

/** The failure of a call that needed a new actor when the key table could not grow. */
export const NO_ROOM = 2 ** 31 - 1;
