import { formatBytes } from '../dashboard/format.js';
import { print, table } from './output.js';
import { summarise } from './stored/summary.js';

const section = (head: string[], rows: (string | number)[][]): string[] =>
  rows.length > 0 ? ['', ...table([head, ...rows])] : [];

/** The command `inspect`. */
export async function inspect(path: string): Promise<void> {
  const summary = await summarise(path);
  const { folder, format, fileBytes, shards, keptReplies } = summary;
  const actors = summary.actors.map(({ name, version, count, records, logBytes, key, state }) => {
    return [name, version, count, records, formatBytes(logBytes), key, state];
  });
  const tables = summary.actors.flatMap((type) => type.tables.map(({ name, rows }) => [`${type.name}.${name}`, rows]));
  const events = summary.actors.flatMap((type) =>
    type.events.map(({ name, kept, consumers }) => [`${type.name}.${name}`, kept, consumers.join(', ')]),
  );
  const grains = summary.grains.map((each) => [each.name, each.saved, formatBytes(each.bytes), each.reminders]);
  const streams = summary.streams.map((each) => [each.name, each.kept, each.subscribers, each.consumers.join(', ')]);
  print(summary, [
    `${folder} is intact.`,
    `Format: ${format}. Size: ${formatBytes(fileBytes)}. Shards: ${shards}. Replies kept for retries: ${keptReplies}.`,
    ...section(['ACTOR', 'VERSION', 'COUNT', 'RECORDS', 'LOG', 'KEY', 'STATE'], actors),
    ...section(['TABLE', 'ROWS'], tables),
    ...section(['EVENT', 'KEPT', 'CONSUMERS'], events),
    ...section(['GRAIN', 'SAVED', 'SIZE', 'REMINDERS'], grains),
    ...section(['STREAM', 'KEPT', 'SUBSCRIBERS', 'CONSUMERS'], streams),
  ]);
}
