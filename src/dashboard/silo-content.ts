import type { DeviceInfo } from '../device/backend.js';
import { previewOf } from '../grains/preview.js';
import type { SiloSummary, SiloView } from '../silo/view.js';
import type { Counters } from '../telemetry/counters.js';
import type { LoggedDeadLetter } from '../telemetry/dead-letters.js';
import { formatKey } from '../telemetry/format-key.js';
import type { Health } from '../telemetry/health.js';
import type { Cell, DashboardContent, Figure, Table } from './model.js';
import { countFigure, faultFigure, formatBytes, formatCount, sumOf } from './format.js';
import type { Aged } from './cached-reading.js';
import type { SiloMetrics } from './silo-metrics.js';

const LOOKUP_TIMEOUT_MS = 10_000;
const MAX_ARGUMENT_CHARACTERS = 500;
/** A count that is older than this is shown with its age. */
const FRESH_MS = 3000;

/** A silo's dashboard. */
export function siloContent(view: SiloView, metrics: SiloMetrics, device: DeviceInfo): DashboardContent {
  const { counters } = metrics;
  return {
    title: 'Silo',
    subtitle: `${device.id} · ${device.name} · ${device.reason}`,
    durations: { ...counters.callDuration, commit: counters.commitDuration },
    async sample() {
      const arrays = await metrics.poolBytes();
      const [{ calls, failed, deadLetters }, memory] = [totalsOf(counters), counters.stateMemory()];
      return {
        totals: { calls, sends: counters.sends, 'dead letters': deadLetters, failed },
        bytes: {
          process: process.memoryUsage.rss(),
          'device state': sumOf(memory, (type) => type.deviceBytes),
          arrays,
          'host state': sumOf(memory, (type) => type.hostBytes),
        },
      };
    },
    async details() {
      const [live, timers] = await Promise.all([metrics.live(), metrics.timers()]);
      return {
        problems: problemsOf(counters.health),
        figures: figuresOf(counters),
        tables: [
          typesTable(view, counters, [live, timers]),
          silosTable(view.silos()),
          deadLettersTable(view.deadLetters()),
        ],
      };
    },
    lookup: {
      types: view.types.map(({ name }) => name),
      async stateOf(type, key) {
        const found = await view.stateOf(type, key, { timeoutMs: LOOKUP_TIMEOUT_MS });
        return {
          state: found?.state ?? null,
          timers: found?.timers?.map(([name, atMs]) => [name, timerCell(atMs, view)]),
        };
      },
    },
  };
}

/** A silo that is cut off cannot tell how its shards and their logs are, so that is all that is said of them. */
function problemsOf(health: Health): string[] {
  const problems = health.read();
  const shown = problems.get('cluster') ? [problems.get('cluster'), problems.get('device')] : [...problems.values()];
  return shown.filter((problem) => problem !== undefined);
}

/** A manual clock's time need not be a date, and a timer's may be past the last one. */
function timerCell(atMs: number, { hasManualClock }: SiloView): Cell {
  if (atMs === Infinity) return 'not set';
  return hasManualClock || Number.isNaN(new Date(atMs).getTime()) ? `${atMs} ms` : { timeMs: atMs };
}

/** The totals of one type, or of all. */
function totalsOf(counters: Counters, type?: string) {
  const isOwn = (count: { type: string }): boolean => type === undefined || count.type === type;
  const calls = counters.calls().filter(isOwn);
  return {
    calls: sumOf(calls, (count) => count.calls),
    failed: sumOf(calls, (count) => count.failed),
    expired: sumOf(calls, (count) => count.expired),
    deadLetters: sumOf(counters.deadLetters().filter(isOwn), ({ count }) => count),
  };
}

function figuresOf(counters: Counters): Figure[] {
  const { calls, failed, expired, deadLetters } = totalsOf(counters);
  return [
    countFigure('Calls', calls),
    faultFigure('Failed calls', failed),
    faultFigure('Of those, expired', expired),
    countFigure('Sends', counters.sends),
    countFigure('Rounds', counters.rounds),
    faultFigure('Dead letters', deadLetters),
    countFigure('Shard moves', counters.shardMoves),
  ];
}

type Count = Aged<number | undefined> | undefined;

/** A count, with its age if it is no longer fresh. */
const agedText = (count: Count): string =>
  count?.value === undefined || count.ageMs < FRESH_MS
    ? formatCount(count?.value)
    : `${formatCount(count.value)} (${Math.round(count.ageMs / 1000)} s ago)`;

function typesTable({ types }: SiloView, counters: Counters, [live, timers]: Count[][]): Table {
  const memory = counters.stateMemory();
  const rows = types.map(({ name, kind, key }, position) => {
    const { calls, failed, expired, deadLetters } = totalsOf(counters, name);
    const held = memory.find(({ type }) => type === name);
    return [
      ...[name, kind, key],
      ...[live[position], timers[position]].map(agedText),
      ...[calls, failed, expired, kind === 'actor' ? deadLetters : undefined].map(formatCount),
      ...[held?.deviceBytes, held?.hostBytes].map(formatBytes),
    ];
  });
  const faults = ['Failed', 'Expired', 'Dead letters'];
  const columns = ['Type', 'Kind', 'Key', 'Live', 'Timers', 'Calls', ...faults, 'On the device', 'On the host'];
  return { title: 'Types', columns, firstFigure: 3, faults, rows, whenEmpty: 'This silo hosts no types.' };
}

/** Lists the silos, with a row for each device. */
function silosTable(silos: readonly SiloSummary[]): Table {
  const rows = silos.flatMap(({ id, host, isSelf, isLeaving, devices, shards }) =>
    devices.map((device) => {
      const own = shards.filter((shard) => shard.device === device.id);
      return [
        `${id}${isSelf ? ' (this one)' : ''}${isLeaving ? ' (leaving)' : ''}`,
        host,
        `${device.id} · ${device.name}`,
        own.map(({ name }) => name).join(', '),
        [...new Set(own.flatMap(({ types }) => types))].join(', '),
        formatBytes(device.memoryBytes),
      ];
    }),
  );
  const columns = ['Silo', 'Host', 'Device', 'Shards', 'Types', 'Memory'];
  return { title: 'Silos, devices and shards', columns, firstFigure: 5, rows, whenEmpty: 'They cannot be listed now.' };
}

function deadLettersTable(deadLetters: readonly LoggedDeadLetter[]): Table {
  const rows = deadLetters.map(({ timeMs, actor, key, message, args, from, error }) => [
    { timeMs },
    `${actor}.${message}`,
    formatKey(key),
    argumentsText(args),
    from ? `${from.actor} ${formatKey(from.key)}` : '–',
    error.code,
    error.reason ?? error.message.split('\n', 1)[0],
  ]);
  const columns = ['Time', 'Message', 'Key', 'Arguments', 'Sender', 'Code', 'Cause'];
  return { title: 'Latest dead letters', columns, rows, whenEmpty: 'No sent message or timer has failed.' };
}

/** On one line, and cut short. */
function argumentsText(args: object): string {
  const text = previewOf(args).replace(/\n */g, ' ');
  return text.length > MAX_ARGUMENT_CHARACTERS ? `${text.slice(0, MAX_ARGUMENT_CHARACTERS)}…` : text;
}
