// Finds the stored data that a new version has no place for. An upgrade may lose only what its `dropped` option names.

import type { Shape } from '../../schema/shape.js';
import { upgradeFailed } from './convert.js';

/** `name` is what `dropped` calls it: the names of the fields that lead to it, joined by dots. */
export interface Loss {
  readonly name: string;
  readonly description: string;
}

export function lossesOf(before: Shape, after: Shape, name = ''): Loss[] {
  if (after.kind === 'optional') return lossesOf(before.kind === 'optional' ? before.of : before, after.of, name);
  if (before.kind === 'struct' && after.kind === 'struct') {
    return Object.entries(before.fields).flatMap(([field, shape]) => {
      const path = name ? `${name}.${field}` : field;
      if (Object.hasOwn(after.fields, field)) return lossesOf(shape, after.fields[field], path);
      return { name: path, description: `the field ${path}` };
    });
  }
  if ('of' in before && (after.kind === 'list' || after.kind === 'map')) return lossesOf(before.of, after.of, name);
  if (before.kind !== 'array' || after.kind !== 'array') return [];
  const within = lossesOf(before.of, after.of, name);
  if (after.length === undefined || before.length === undefined || before.length <= after.length) return within;
  return [{ name, description: `the elements of ${name} from ${after.length} on` }, ...within];
}

export function requireDropped(actor: string, losses: readonly Loss[], dropped: readonly string[]): void {
  const unasked = losses.filter(({ name }) => !dropped.includes(name));
  if (unasked.length === 0) return;
  const names = [...new Set([...dropped, ...unasked.map(({ name }) => name)])].map((name) => `'${name}'`);
  throw upgradeFailed(
    `This version of ${actor} has no place for what is stored as ${unasked.map((loss) => loss.description).join(', ')}. ` +
      `To give that up, pass dropped: [${names.join(', ')}] to implement(). Its upgrade can first copy state from \`old\`.`,
  );
}
