import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import type { Method } from '../../engine/plan.js';
import { requireNoArrow } from '../../schema/arrow-column.js';
import { overlap, partAt, splitColumn } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import { Handle } from '../protocol/encode.js';
import { unpackFailures, type PackedFailures } from '../protocol/failures.js';
import type { Fields } from '../protocol/terms.js';
import { sendable } from './arguments.js';
import { buffersOf, storeRows } from './host-columns.js';
import type { Request } from './link.js';
import type { Home } from './remote-array.js';

export type Work = Omit<Request<unknown>, 'label' | 'fields'> & { readonly fields: Fields };

interface Reply {
  readonly values: unknown;
  readonly failures?: PackedFailures;
}

const repliesOf = ({ values, failures, ...rest }: Reply): object => ({
  values,
  errors: unpackFailures(failures),
  ...rest,
});

export const allWork = (home: Home, { id, message, label }: Method, args: unknown): Work => ({
  fields: { op: 'all', method: id, args: sendable(home, message.args, args, `${label}: args`) },
  finish: repliesOf,
});

export function manyWork(home: Home, method: Method, keys: unknown, args: unknown, output: unknown): Work {
  const { id, message, label, type } = method;
  const { returns } = message;
  const fields = {
    op: 'many',
    method: id,
    keys: sendable(home, type.actor.key, keys, `${label}: keys`),
    args: sendable(home, message.args, args, `${label}: args`),
  };
  if (output === undefined) return { fields, finish: repliesOf };

  const into = partAt(output, ['into']);
  if (into === undefined)
    throw invalidArgument(`${label}: the output is ${describe(output)}. Pass { into: column }, or nothing.`);
  if (!returns) throw invalidArgument(`${label} has no reply to put into a column. Leave \`into\` out.`);
  for (const leaf of layoutOf(returns).leaves) requireNoArrow(into, leaf, `${label}: into`);
  const target = sendable(home, returns, into, `${label}: into`);
  const finish = (reply: Reply): object => repliesOf({ ...reply, values: into });
  if (target instanceof Handle) return { fields: { ...fields, into: target }, finish };

  const [{ arrays, rows }, wanted] = [splitColumn(returns, into, `${label}: into`, true), partAt(keys, ['length'])];
  if (typeof wanted === 'number' && rows !== wanted)
    throw invalidArgument(`${label}: into has ${rows} rows, but there are ${wanted} keys. Give it a row for each key.`);
  if (arrays.some((array, i) => arrays.slice(0, i).some((other) => overlap(array, other))))
    throw invalidArgument(`${label}: two fields of \`into\` share memory. Give each a column of its own.`);
  return {
    fields,
    fills: buffersOf(returns, into),
    finish: (reply: Reply) => (storeRows(returns, into, reply.values), finish(reply)),
  };
}
