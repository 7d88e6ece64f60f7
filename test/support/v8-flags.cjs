// Every Node process of a test run loads this first, through NODE_OPTIONS, which does not take these flags itself.
// Most code in a test is hot only briefly, and V8 would spend a third of the run optimising it.
// eslint-disable-next-line @typescript-eslint/no-require-imports
const { setFlagsFromString } = require('node:v8');

setFlagsFromString('--max-inlined-bytecode-size-cumulative=200');
if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=400000');
