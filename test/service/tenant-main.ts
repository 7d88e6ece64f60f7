// A tenant's process for tests. Its code is hot only briefly, so V8 is told to optimise less, as it is in vitest's workers.

import { setFlagsFromString } from 'node:v8';
import '../../src/service/tenant/main.js';

setFlagsFromString('--max-inlined-bytecode-size-cumulative=200');
if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=400000');
