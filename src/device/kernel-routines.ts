// The device code around a user's kernel: it numbers the lanes, reports failures, and heeds a request to stop.

import type { GpuActorsError } from '../base/errors.js';
import { errorOf } from '../compiler/failure-error.js';
import { translate } from '../compiler/front/kernel.js';
import {
  assume,
  attempt,
  callUser,
  clear,
  giveUp,
  host,
  integerRemainder,
  relaxed,
  type Budget,
  type Group,
  type Reporter,
  type UserCode,
} from '../compiler/intrinsics.js';
import type { Captures } from '../compiler/source/closure.js';
import { structShape, type StructShape } from '../schema/shape.js';
import { u32, u64 } from '../schema/types.js';
import type { View } from '../schema/value-types.js';
import type { Extent } from './backend.js';
import { volumeOf } from './extent.js';
import { reportFailure, type FirstFailure } from './first-failure.js';
import type { Position } from './kernel-types.js';
import { certainStoresOf } from './lane-stores.js';
import { FAILED, STOP } from './launch-report.js';
import { openLines, type LineFormats } from './lines.js';
import { pathsOf, pointerTo, Routine, WORDS } from './routine.js';

interface Source {
  readonly args: StructShape;
  readonly code: UserCode;
  readonly groupSize: Extent;
  readonly stoppable: boolean;
  readonly formats: LineFormats;
}

/** How `kernel` or `groupKernel` wraps the user's code, sizes a launch and reads a failure. */
export interface KernelForm {
  routine(source: Source, captures: Captures): Routine;
  groups(count: number, groupSize: number): number;
  error(routine: Routine, failure: FirstFailure, size: Extent): GpuActorsError;
}

const LAUNCH = { count: u32, width: u32, height: u32, onDevice: pointerTo(u64), onHost: WORDS, lines: WORDS };

interface Parameters {
  readonly args: object;
  readonly count: number;
  readonly width: number;
  readonly height: number;
  readonly onDevice: View<bigint>;
  readonly onHost: View<number>;
  readonly lines: View<number>;
}

// The host's stop word is across the bus, so few lanes read it, and seldom. They copy it to the device for the rest.
const LANE_STEPS_PER_POLL = 1 << 14;
const GROUP_STEPS_PER_POLL = 64;
const GROUPS_PER_POLL = 64;

function relayStop({ onDevice, onHost }: Parameters): void {
  if (host.load(onHost, STOP) !== 0) relaxed.store(onDevice, STOP, 1n);
}

const isStopped = ({ onDevice }: Parameters): boolean => relaxed.load(onDevice, STOP) !== 0n;

/** How a lane or a group reports a failure with the words of its values, and logs a line. */
interface Report extends Pick<Reporter, 'line'> {
  fail(failure: number, words: readonly number[]): void;
}

/** Runs an attempt, and reports its failure if it has one. */
function runReporting(budget: Budget, work: () => void, onStep: (() => void) | undefined, report: Report): void {
  const { failure } = attempt(budget, work, onStep, {
    failure: (found, words) => (report.fail(found, words), 0),
    line: report.line,
  });
  if (failure !== 0) report.fail(failure, []);
}

/** Runs one lane's share of the user's code. */
function runLane(budget: Budget, stoppable: boolean, launch: Parameters, work: () => void, report: Report): void {
  if (!stoppable) return runReporting(budget, work, undefined, report);
  if (isStopped(launch)) return;
  let steps = 0;
  const onStep = (): void => {
    steps = assume(steps + 1, 1, 2 ** 52);
    // The first test lets the compiler drop all of this where it can show that a lane's loops are short.
    if (steps < LANE_STEPS_PER_POLL || (steps & (LANE_STEPS_PER_POLL - 1)) !== 0) return;
    relayStop(launch);
    if (isStopped(launch)) giveUp(0);
  };
  runReporting(budget, work, onStep, report);
}

function report({ onDevice, onHost }: Parameters, index: number, detail: number, words: readonly number[]): void {
  if (relaxed.load(onDevice, FAILED) === 0n) host.store(onHost, FAILED, 1);
  reportFailure(onDevice, index, detail, words);
}

function positionOf(index: number, width: number, height: number): Position {
  const row = Math.floor(index / width);
  return Object.freeze({
    x: integerRemainder(index, width),
    y: integerRemainder(row, height),
    z: Math.floor(row / height),
  });
}

const positionIn = ({ width, height }: Parameters, index: number): Position =>
  positionOf(index, assume(width, 1, 2 ** 32 - 1), assume(height, 1, 2 ** 32 - 1));

/** Formats an index for an error: "7", or "7 at [1, 2]" for a launch in two dimensions. */
function nameOf(index: number, [width, height, depth]: Extent): string {
  if (height === 1 && depth === 1) return String(index);
  const row = Math.floor(index / width);
  const position = [index % width, row % height, Math.floor(row / height)];
  return `${index} at [${position.slice(0, depth === 1 ? 2 : 3).join(', ')}]`;
}

export const LANE_FORM: KernelForm = {
  routine(source, captures) {
    const { args, code, stoppable } = source;
    const [groupSize] = source.groupSize;
    const budget = { steps: Infinity, owner: code.mode.owner };
    const body = (group: Group, launch: Parameters): void =>
      group.each((lane) => {
        const index = group.index * groupSize + lane;
        if (index >= launch.count) return;
        if (stoppable && lane === 0 && group.index % GROUPS_PER_POLL === 0) relayStop(launch);
        const work = (): void => callUser(code, index, launch.args, positionIn(launch, index));
        runLane(budget, stoppable, launch, work, {
          fail: (failure, words) => report(launch, index, failure, words),
          line: (...line) => openLines(source, launch.lines, index, 0).line(...line),
        });
      });
    return new Routine({ parameters: { args, ...LAUNCH }, groupSize, body }, captures);
  },
  groups: (count, groupSize) => Math.ceil(count / groupSize),
  error: (routine, { index, detail, words }, size) =>
    errorOf({ site: routine.siteOf(detail), words }, `index ${nameOf(index, size)}`),
};

/** By the JSON of a leaf's path, the bytes that each lane of a plain kernel is certain to store at its own index. */
export function filledByLanes(args: StructShape, code: UserCode, captures: Captures): Map<string, number> {
  const budget = { steps: Infinity, owner: code.mode.owner };
  const parameters = structShape({ args, ...LAUNCH, index: u32 }, 'parameters');
  const body = (group: Group, launch: Parameters & { index: number }): void =>
    group.each(() => {
      attempt(budget, () => callUser(code, launch.index, launch.args, positionIn(launch, launch.index)));
    });
  const paths = pathsOf(parameters, []);
  const stores = certainStoresOf(translate({ parameters, groupSize: 1, body }, captures).kernel, paths.length - 1);
  return new Map(Array.from(stores, ([position, bytes]) => [JSON.stringify(paths[position].slice(1)), bytes]));
}

/** A group's detail is the failure's number and then the lane, so the first check to fail is the one reported. */
const LANE_BITS = 11;
const NO_LANE = 2 ** LANE_BITS - 1;

/** A group's lines go by phase, and then by lane. What is logged before a phase counts as its lane 0, and its lanes from 1. */
const stepOf = (phase: number, lane: number): number => ((phase << LANE_BITS) | lane) >>> 0;

export const GROUP_FORM: KernelForm = {
  routine(source, captures) {
    const { args, code, groupSize, stoppable } = source;
    const budget = { steps: Infinity, owner: code.mode.owner };
    const [width, height] = groupSize;
    const size = volumeOf(groupSize);

    const usersGroup = (group: Group, launch: Parameters, phases: { count: number }): object =>
      Object.freeze({
        index: group.index,
        ...positionIn(launch, group.index),
        count: group.count,
        size,
        each(phase: (lane: number, position: Position) => void) {
          group.each((lane) => {
            const work = (): void => phase(lane, positionOf(lane, width, height));
            runLane(budget, stoppable, launch, work, {
              fail: (failure, words) => report(launch, group.index, (failure << LANE_BITS) | lane, words),
              line: (...line) =>
                openLines(source, launch.lines, group.index, stepOf(phases.count, lane + 1)).line(...line),
            });
          });
          phases.count = (phases.count + 1) >>> 0;
        },
        shared(type: unknown, length: number) {
          const array = group.shared(type, length);
          group.each((lane) => {
            for (let i = lane; i < length; i += size) clear(array, i);
          });
          return array;
        },
        perLane(type: unknown) {
          const values = group.perLane(type);
          group.each((lane) => clear(values, lane));
          return values;
        },
      });

    /** Runs a group that can be stopped. All its lanes have to stop together, so lane 0 decides for them. */
    const runStoppably = (group: Group, launch: Parameters, work: () => void, report: Report): void => {
      const verdict = group.shared(u32, 1);
      const poll = (asksHost: boolean): void => {
        group.each((lane) => {
          if (lane !== 0) return;
          if (asksHost) relayStop(launch);
          verdict[0] = Number(isStopped(launch));
        });
        if (verdict[0] !== 0) giveUp(0);
      };
      let steps = 0;
      const onStep = (): void => {
        steps = (steps + 1) & (GROUP_STEPS_PER_POLL - 1);
        if (steps === 0) poll(true);
      };
      runReporting(budget, () => (poll(group.index % GROUPS_PER_POLL === 0), work()), onStep, report);
    };

    const body = (group: Group, launch: Parameters): void => {
      const phases = { count: 0 };
      const work = (): void => callUser(code, usersGroup(group, launch, phases), launch.args);
      const reportForGroup: Report = {
        fail: (failure, words) =>
          group.each(() => report(launch, group.index, (failure << LANE_BITS) | NO_LANE, words)),
        line: (...line) =>
          group.each((lane) => {
            if (lane === 0) openLines(source, launch.lines, group.index, stepOf(phases.count, 0)).line(...line);
          }),
      };
      if (stoppable) runStoppably(group, launch, work, reportForGroup);
      else runReporting(budget, work, undefined, reportForGroup);
    };
    return new Routine({ parameters: { args, ...LAUNCH }, groupSize: size, body }, captures);
  },
  groups: (count) => count,
  error(routine, { index, detail, words }, size) {
    const lane = detail & NO_LANE;
    const where = `group ${nameOf(index, size)}${lane === NO_LANE ? '' : `, lane ${lane}`}`;
    return errorOf({ site: routine.siteOf(detail >>> LANE_BITS), words }, where);
  },
};
