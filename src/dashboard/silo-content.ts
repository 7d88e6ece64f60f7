import type { DeviceInfo } from '../device/backend.js';
import { previewOf } from '../grains/preview.js';
import type { SiloSummary, SiloView } from '../silo/view.js';
import type { Counters } from '../telemetry/counters.js';
import type { LoggedDeadLetter } from '../telemetry/dead-letters.js';
import type { DashboardContent, Figure, Table } from './model.js';
import { countFigure, faultFigure, formatBytes, formatCount, sumOf } from './format.js';
import { cachedReading } from './cached-reading.js';
import type { SiloMetrics } from './silo-metrics.js';

const LOOKUP_TIMEOUT_MS = 10_000;
const MAX_ARGUMENT_CHARACTERS = 100;

/** A silo's dashboard. */
export function siloContent(view: SiloView, metrics: SiloMetrics, device: DeviceInfo): DashboardContent {
  const { counters } = metrics;
  const silos = cachedReading(async () => view.silos());
  return {
    title: 'Silo',
    subtitle: `${device.id} · ${device.name} · ${device.reason}`,
    durations: { ...counters.callDuration, commit: counters.commitDuration },
    async sample() {
      const arrays = await metrics.poolBytes();
      const [calls, memory] = [counters.calls(), counters.stateMemory()];
      return {
        totals: {
          calls: sumOf(calls, (count) => count.calls),
          sends: counters.sends,
          'dead letters': counters.deadLetters,
          failed: sumOf(calls, (count) => count.failed),
        },
        bytes: {
          process: process.memoryUsage.rss(),
          'device state': sumOf(memory, (type) => type.deviceBytes),
          arrays,
          'host state': sumOf(memory, (type) => type.hostBytes),
        },
      };
    },
    async details() {
      const [live, timers, members = []] = await Promise.all([metrics.live(), metrics.timers(), silos()]);
      return {
        figures: figuresOf(counters),
        tables: [typesTable(view, counters, [live, timers]), silosTable(members), deadLettersTable(view.deadLetters())],
      };
    },
    lookup: {
      types: view.types.map(({ name }) => name),
      stateOf: (type, key) => view.stateOf(type, key, { timeoutMs: LOOKUP_TIMEOUT_MS }),
    },
  };
}

function figuresOf(counters: Counters): Figure[] {
  const calls = counters.calls();
  const [made, failed] = [sumOf(calls, (count) => count.calls), sumOf(calls, (count) => count.failed)];
  return [
    countFigure('Calls', made),
    faultFigure('Failed calls', failed),
    faultFigure('Expired calls', counters.expiredCalls),
    countFigure('Sends', counters.sends),
    countFigure('Rounds', counters.rounds),
    faultFigure('Dead letters', counters.deadLetters),
    countFigure('Shard moves', counters.shardMoves),
  ];
}

function typesTable({ types }: SiloView, counters: Counters, [live, timers]: (number | undefined)[][]): Table {
  const [calls, memory] = [counters.calls(), counters.stateMemory()];
  const rows = types.map(({ name, kind, key }, position) => {
    const own = calls.filter(({ type }) => type === name);
    const held = memory.find(({ type }) => type === name);
    const counts = [
      live[position],
      timers[position],
      sumOf(own, (count) => count.calls),
      sumOf(own, (count) => count.failed),
    ];
    return [name, kind, key, ...counts.map(formatCount), formatBytes(held?.deviceBytes), formatBytes(held?.hostBytes)];
  });
  const columns = ['Type', 'Kind', 'Key', 'Live', 'Timers', 'Calls', 'Failed', 'On the device', 'On the host'];
  return { title: 'Types', columns, firstFigure: 3, rows, whenEmpty: 'This silo hosts no types.' };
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
    new Date(timeMs).toISOString().slice(0, 19).replace('T', ' '),
    `${actor}.${message}`,
    keyText(key),
    argumentsText(args),
    from ? `${from.actor} ${keyText(from.key)}` : '–',
    error.code,
    error.reason ?? error.message.split('\n', 1)[0],
  ]);
  const columns = ['Time (UTC)', 'Message', 'Key', 'Arguments', 'Sender', 'Code', 'Cause'];
  return { title: 'Latest dead letters', columns, rows, whenEmpty: 'No sent message or timer has failed.' };
}

/** As a key is typed in: a struct is its fields with commas between them. */
const keyText = (key: unknown): string =>
  typeof key === 'object' ? Object.values(key!).map(keyText).join(', ') : String(key);

/** On one line, and cut short. */
function argumentsText(args: object): string {
  const text = previewOf(args).replace(/\n */g, ' ');
  return text.length > MAX_ARGUMENT_CHARACTERS ? `${text.slice(0, MAX_ARGUMENT_CHARACTERS)}…` : text;
}
