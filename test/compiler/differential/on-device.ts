import * as api from 'gpu-actors';
import { inspect } from 'node:util';
import { columnClass } from '../../../src/schema/storage.js';
import { TYPES, type Primitive } from './edges.js';
import { runInNode, type Case, type Outcome } from './in-node.js';

const { array, struct, bool, f64, i64, u8, u32, u64 } = api;

const eachType = <T>(make: (type: (typeof TYPES)[number]) => T) =>
  Object.fromEntries(TYPES.map((type) => [type, make(type)]));

const SLOT = struct(eachType((type) => api[type]));
const ENTRY = struct({ tag: u8, number: f64, signed: i64, unsigned: u64 });
const PARAMETERS = {
  lanes: array(struct({ which: u32, firstPick: u32, firstEntry: u32 })),
  picks: array(u32),
  ...eachType((type) => array(api[type])),
  slots: array(SLOT),
  entries: array(ENTRY),
  finished: array(bool),
};

/** One kernel for many cases, in which each lane runs one case on one row. */
function kernelOf(cases: Case[]) {
  const dispatch = (first: number, end: number): string => {
    const middle = (first + end) >>> 1;
    if (end - first > 1)
      return `if (which < ${middle}) { ${dispatch(first, middle)} } else { ${dispatch(middle, end)} }`;
    const { source, types } = cases[first];
    return `(${source})(${types.map((type, k) => `${type}[picks[firstPick + ${k}]]`)});`;
  };
  const { captured = {} } = cases[0];
  const body = new Function(
    ...Object.keys(captured),
    `return (i, { lanes, picks, slots, entries, finished, ${TYPES} }) => {
    const { which, firstPick, firstEntry } = lanes[i];
    let cursor = firstEntry;
    const show = (value) => {
      const entry = entries[cursor];
      cursor = (cursor + 1) >>> 0;
      if (typeof value === 'number') (entry.tag = 1), (entry.number = Number(value));
      else if (typeof value === 'boolean') entry.tag = value ? 2 : 3;
      else if (value < 0n) (entry.signed = BigInt(value)), (entry.tag = 4);
      else (entry.unsigned = BigInt(value)), (entry.tag = 5);
    };
    const slot = slots[i], at = (index) => index, fit = (value) => value;
    ${dispatch(0, cases.length)}
    finished[i] = true;
  }`,
  )(...Object.values(captured));
  return api.kernel(PARAMETERS, body);
}

interface Lane {
  readonly which: number;
  readonly row: Primitive[];
  readonly expected: Outcome;
  readonly firstPick: number;
  readonly firstEntry: number;
}

/** Gives the lanes, and the inputs that tell each what to run. Every trace has room for one entry too many. */
function plan(cases: Case[]) {
  const lanes: Lane[] = [];
  const picks: number[] = [];
  const pools = eachType((): Primitive[] => []);
  let entryCount = 0;
  cases.forEach((each, which) =>
    runInNode(each).forEach((expected, r) => {
      if (!expected) return;
      lanes.push({ which, row: each.rows[r], expected, firstPick: picks.length, firstEntry: entryCount });
      each.types.forEach((type, k) => picks.push(pools[type].push(each.rows[r][k]) - 1));
      entryCount += expected.trace.length + 1;
    }),
  );
  const column = (name: string) => [name, Uint32Array.from(lanes, (lane) => lane[name])];
  const inputs = {
    lanes: Object.fromEntries(['which', 'firstPick', 'firstEntry'].map(column)),
    picks: Uint32Array.from(picks),
    ...eachType((type) => columnClass(type).from(pools[type])),
  };
  return { lanes, inputs, entryCount };
}

function traceOf({ tag, number, signed, unsigned }, { firstEntry, expected }: Lane): Primitive[] {
  const trace = [];
  for (let k = firstEntry; k <= firstEntry + expected.trace.length && tag[k] !== 0; k++) {
    trace.push([number[k], true, false, signed[k], unsigned[k]][tag[k] - 1]);
  }
  return trace;
}

function differenceOf({ trace, failure, overflowAt = Infinity }: Outcome, got: Primitive[], finished: boolean) {
  const mayStop = !finished && got.length >= overflowAt;
  for (let k = 0; k < Math.max(got.length, mayStop ? 0 : trace.length); k++) {
    if (Object.is(got[k], trace[k]?.value)) continue;
    return `entry ${k} (${trace[k]?.label}) is ${inspect(got[k])}, and in Node ${inspect(trace[k]?.value)}`;
  }
  if (mayStop || finished === !failure) return undefined;
  return finished ? `it does not fail with ${failure}` : 'it fails';
}

/** Runs the cases on a device and in Node, and describes the first row of each case on which they differ. */
export async function differences(device: api.Device, cases: Case[]): Promise<string[]> {
  const { lanes, inputs, entryCount } = plan(cases);
  using slots = await device.allocate(SLOT, lanes.length);
  using entries = await device.allocate(ENTRY, entryCount);
  using finished = await device.allocate(bool, lanes.length);
  const error = await device
    .run(kernelOf(cases), lanes.length, { ...inputs, slots, entries, finished })
    .catch((e) => e);
  if (error && !/^(VALUE|INDEX)_OUT_OF_RANGE$/.test(error.code)) throw error;

  const [written, ends] = [await entries.read(), await finished.read()];
  const found = new Map<number, string>();
  const firstFailed = ends.indexOf(0);
  lanes.forEach((lane, i) => {
    const { which, row, expected } = lane;
    let difference = differenceOf(expected, traceOf(written, lane), ends[i] === 1);
    if (i === firstFailed && expected.overflowAt === undefined && error?.code !== expected.failure) {
      difference ??= `the run ends with ${error?.code}, not ${expected.failure}`;
    }
    if (difference && !found.has(which)) {
      found.set(which, `On ${cases[which].types} = ${inspect(row)}, ${difference}:\n${cases[which].source}`);
    }
  });
  if (error && firstFailed < 0) throw error;
  return [...found.values()];
}
