// The layout of a call record, which holds a single call on the host and on the device: two words for its method's id
// and its failure, then its key, its arguments and room for its reply, each aligned to 8 bytes. A batch is such records
// end to end.

export const METHOD_WORD = 0;
export const FAILURE_WORD = 1;
export const KEY_OFFSET = 8;

/** Added to a method's id in the record of a call that was withdrawn before its batch began. */
export const SKIPPED = 1 << 30;
