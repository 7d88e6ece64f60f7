import { functionOf, whereOf, type OptionName, type QueryOptions } from '../../actors/queries.js';
import type { Queries } from '../../actors/query-types.js';
import { checkOptions, type CallOptions } from '../../base/deadline.js';
import type { TypePlan } from '../../engine/plan.js';
import { portableQuery } from '../../engine/query/portable.js';
import type { Fields } from '../protocol/terms.js';

export interface QuerySender {
  typeOf(actor: unknown): TypePlan;
  send(label: string, options: CallOptions | undefined, fields: Fields): Promise<unknown>;
}

/** A query's functions are compiled here first, which finds what they capture and gives errors their file and line. */
export function remoteQueries(sender: QuerySender): Queries {
  async function ask(
    name: string,
    actor: unknown,
    given: unknown,
    allowed: OptionName[],
    own: Fields,
  ): Promise<unknown> {
    const type = sender.typeOf(actor);
    const label = `${name}(${type.actor.name})`;
    const call = given === undefined ? undefined : checkOptions(given, label, allowed);
    const { where = own.where, fields, limit } = (given ?? {}) as QueryOptions;
    const valueName = ['of', 'by'].find((each) => each in own);
    const value = valueName === undefined ? undefined : functionOf(own[valueName], label, valueName);
    const code = portableQuery(type.actor, label, { where: whereOf(where, label), value });
    return sender.send(label, call, { op: 'query', name, type: type.id, code, fields, limit, k: own.k });
  }
  const reduction = (name: string) => (actor: unknown, of: unknown, given?: unknown) =>
    ask(name, actor, given, ['where'], { of });
  return {
    scan: (actor: unknown, where?: unknown, given?: unknown) =>
      ask('scan', actor, given, ['fields', 'limit'], { where }),
    count: (actor: unknown, where?: unknown, given?: unknown) => ask('count', actor, given, [], { where }),
    sum: reduction('sum'),
    min: reduction('min'),
    max: reduction('max'),
    top: (actor: unknown, k: unknown, by: unknown, given?: unknown) =>
      ask('top', actor, given, ['where', 'fields'], { k, by }),
  } as Queries;
}
