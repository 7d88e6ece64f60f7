import { PAGE_BYTES } from './heap.js';
import { PARAMETER_BYTES } from './program.js';

// The pool and its workers share a ring of launches in an Int32Array. Launches run one after another, and their
// numbers and the count of claimed groups wrap around. Each counter and each slot has a cache line to itself.

const LINE_WORDS = 16;

/** Changes whenever a worker may have something new to do. Idle workers wait on it. */
export const SIGNAL = 0;
/** How many launches the pool has published. */
export const SUBMITTED = LINE_WORDS;
/** How many have ended, which is the number of the one now running. */
export const COMPLETED = 2 * LINE_WORDS;
/** How many groups have been claimed, over all launches. */
export const CLAIMED = 3 * LINE_WORDS;

export const SLOTS = 64;
const FIRST_SLOT = 4 * LINE_WORDS;
export const CONTROL_WORDS = FIRST_SLOT + SLOTS * LINE_WORDS;
export const slotOf = (launch: number): number => FIRST_SLOT + (launch & (SLOTS - 1)) * LINE_WORDS;

/** The words of a slot. */
export const SLOT = {
  program: 0,
  groups: 1,
  /** The value of `CLAIMED` once all the launch's groups are taken. */
  claimEnd: 2,
  /** How many groups have not ended. The pool waits on it. */
  unfinished: 3,
  /** The size of the memory when the launch was published. */
  pages: 4,
};

/** Long enough to bridge the gap between launches that follow each other, and short enough to waste little. */
const SPIN_MS = 0.03;

/**
 * A worker's program. It is text, so that no bundler, minifier or coverage tool can move or rewrite it. It never
 * returns to its event loop. A message is a program's `image`, or only the `id` of a program to forget.
 */
export const WORKER_SOURCE = `
const { parentPort, receiveMessageOnPort, workerData } = require('node:worker_threads');
const { index, threads, memory, control, parameters } = workerData;
const programs = new Map();
let knownPages = 0;
let lastPinned;

function readMessages() {
  for (let received; (received = receiveMessageOnPort(parentPort)); ) {
    const { id, module, constants, scratch, scratchBytes } = received.message;
    if (module) {
      const { run } = new WebAssembly.Instance(module, { env: { memory, constants } }).exports;
      programs.set(id, { run, scratch: scratch + index * scratchBytes });
    } else programs.delete(id);
  }
}

function runGroups(launch, slot, first, count) {
  const id = control[slot + ${SLOT.program}];
  if (!programs.has(id)) readMessages();
  // A thread learns late that another grew the memory, and until then its atomics check against the old size.
  if (control[slot + ${SLOT.pages}] > knownPages) {
    if (control[slot + ${SLOT.pages}] * ${PAGE_BYTES} > memory.buffer.byteLength) memory.grow(0);
    knownPages = control[slot + ${SLOT.pages}];
  }
  const { run, scratch } = programs.get(id);
  const words = parameters + (launch & ${SLOTS - 1}) * ${PARAMETER_BYTES};
  run(words, scratch, control[slot + ${SLOT.groups}], first, first + count);

  if (Atomics.sub(control, slot + ${SLOT.unfinished}, count) !== count) return;
  Atomics.store(control, ${COMPLETED}, launch + 1);
  if (Atomics.load(control, ${SUBMITTED}) !== ((launch + 1) | 0)) {
    Atomics.add(control, ${SIGNAL}, 1);
    Atomics.notify(control, ${SIGNAL});
  }
  Atomics.notify(control, slot + ${SLOT.unfinished});
}

// Gives false if there is nothing to do until the signal changes.
function work() {
  const launch = Atomics.load(control, ${COMPLETED});
  if (launch === Atomics.load(control, ${SUBMITTED})) return false;
  const slot = ${FIRST_SLOT} + (launch & ${SLOTS - 1}) * ${LINE_WORDS};
  const claimed = Atomics.load(control, ${CLAIMED});
  const groups = Atomics.load(control, slot + ${SLOT.groups});
  const unclaimed = (Atomics.load(control, slot + ${SLOT.claimEnd}) - claimed) | 0;
  // Had the launch ended meanwhile, its slot could now describe a later one.
  if (launch !== Atomics.load(control, ${COMPLETED})) return true;

  if (groups === threads) {
    if (lastPinned === launch) return false;
    lastPinned = launch;
    runGroups(launch, slot, index, 1);
    return true;
  }
  if (unclaimed <= 0) return false;
  // Batches shrink as the launch goes on, so that there are few claims and yet the workers end together.
  const count = Math.min(unclaimed, Math.ceil(Math.max(unclaimed, groups / 16) / (4 * threads)));
  if (Atomics.compareExchange(control, ${CLAIMED}, claimed, claimed + count) === claimed) {
    runGroups(launch, slot, groups - unclaimed, count);
  }
  return true;
}

function waitForChange(signal) {
  const sleepAt = performance.now() + ${SPIN_MS};
  do {
    for (let spin = 0; spin < 64; spin++) if (Atomics.load(control, ${SIGNAL}) !== signal) return;
  } while (performance.now() < sleepAt);
  readMessages();
  Atomics.wait(control, ${SIGNAL}, signal);
}

for (;;) {
  const signal = Atomics.load(control, ${SIGNAL});
  if (!work()) waitForChange(signal);
}
`;
