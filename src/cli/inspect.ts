import { formatBytes } from '../dashboard/format.js';
import { formatTime } from '../telemetry/format-time.js';
import { print, table } from './output.js';
import { summarise } from './stored/summary.js';

const section = (head: string[], rows: (string | number)[][]): string[] =>
  rows.length > 0 ? ['', ...table([head, ...rows])] : [];

/** The command `inspect`. */
export async function inspect(path: string): Promise<void> {
  const summary = await summarise(path);
  const { folder, format, fileBytes, shards, keptReplies, time, grainTime, deadLetters } = summary;
  const timeText = (atMs?: number): string => (atMs === undefined ? '–' : formatTime(atMs, time?.clock === 'manual'));
  const actors = summary.actors.map(({ name, version, count, records, logBytes, key, state }) => {
    return [name, version, count, records, formatBytes(logBytes), key, state];
  });
  const timers = summary.actors.flatMap((type) =>
    type.timers.map(({ name, pending, nextMs }) => [`${type.name}.${name}`, pending, timeText(nextMs)]),
  );
  const collections = summary.actors.flatMap((type) =>
    type.collections.map(({ name, entries, longest, bytes }) => [
      `${type.name}.${name}`,
      entries,
      longest,
      formatBytes(bytes),
    ]),
  );
  const letters = deadLetters.messages.map(({ name, kept }) => [name, kept]);
  const { consumers } = deadLetters;
  const tables = summary.actors.flatMap((type) => type.tables.map(({ name, rows }) => [`${type.name}.${name}`, rows]));
  const events = summary.actors.flatMap((type) =>
    type.events.map(({ name, kept, consumers }) => [`${type.name}.${name}`, kept, consumers.join(', ')]),
  );
  const grains = summary.grains.map((each) => [each.name, each.saved, formatBytes(each.bytes), each.reminders]);
  const streams = summary.streams.map((each) => [each.name, each.kept, each.subscribers, each.consumers.join(', ')]);
  print(summary, [
    `${folder} is intact.`,
    `Format: ${format}. Size: ${formatBytes(fileBytes)}. Shards: ${shards}. Replies kept for retries: ${keptReplies}.`,
    ...(time ? [`Time: ${timeText(time.nowMs)}, by the ${time.clock} clock.`] : []),
    ...(grainTime ? [`Time of the grains: ${timeText(grainTime.nowMs)}.`] : []),
    ...section(['ACTOR', 'VERSION', 'COUNT', 'RECORDS', 'LOG', 'KEY', 'STATE'], actors),
    ...section(['COLLECTION', 'ENTRIES', 'LONGEST', 'MEMORY'], collections),
    ...section(['TIMER', 'PENDING', 'NEXT'], timers),
    ...section(['TABLE', 'ROWS'], tables),
    ...section(['EVENT', 'KEPT', 'CONSUMERS'], events),
    ...section(['DEAD LETTER', 'KEPT'], letters),
    ...(consumers.length > 0 ? ['', `Consumers of dead letters: ${consumers.join(', ')}.`] : []),
    ...section(['GRAIN', 'SAVED', 'SIZE', 'REMINDERS'], grains),
    ...section(['STREAM', 'KEPT', 'SUBSCRIBERS', 'CONSUMERS'], streams),
  ]);
}
