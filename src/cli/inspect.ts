import { Command } from 'commander';
import { formatBytes } from '../dashboard/format.js';
import { print, table } from './output.js';
import type { Summary } from './stored/summary.js';

export const inspectCommand = new Command('inspect')
  .description("verify and summarise a stopped silo's storage, and change nothing")
  .argument('<folder>', "the silo's storage")
  .action(async (folder: string) => {
    const { summarise } = await import('./stored/summary.js');
    const summary = await summarise(folder);
    print(summary, linesOf(summary));
  });

function linesOf({ folder, format, fileBytes, shards, keptReplies, actors, grains, streams }: Summary): string[] {
  const section = (head: string[], rows: (string | number)[][]): string[] =>
    rows.length > 0 ? ['', ...table([head, ...rows])] : [];
  return [
    `${folder} is intact.`,
    `Format: ${format}. Size: ${formatBytes(fileBytes)}. Shards: ${shards}. Replies kept for retries: ${keptReplies}.`,
    ...section(
      ['ACTOR', 'VERSION', 'COUNT', 'RECORDS', 'LOG', 'KEY', 'STATE'],
      actors.map((each) => [
        each.name,
        each.version,
        each.count,
        each.records,
        formatBytes(each.logBytes),
        each.key,
        each.state,
      ]),
    ),
    ...section(
      ['TABLE', 'ROWS'],
      actors.flatMap((type) => type.tables.map(({ name, rows }) => [`${type.name}.${name}`, rows])),
    ),
    ...section(
      ['EVENT', 'KEPT', 'CONSUMERS'],
      actors.flatMap((type) =>
        type.events.map((each) => [`${type.name}.${each.name}`, each.kept, each.consumers.join(', ')]),
      ),
    ),
    ...section(
      ['GRAIN', 'SAVED', 'SIZE', 'REMINDERS'],
      grains.map(({ name, saved, bytes, reminders }) => [name, saved, formatBytes(bytes), reminders]),
    ),
    ...section(
      ['STREAM', 'KEPT', 'SUBSCRIBERS', 'CONSUMERS'],
      streams.map(({ name, kept, subscribers, consumers }) => [name, kept, subscribers, consumers.join(', ')]),
    ),
  ];
}
