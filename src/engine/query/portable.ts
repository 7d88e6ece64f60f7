import { Captures } from '../../compiler/source/closure.js';
import { toPortable } from '../../compiler/source/portable/export.js';
import type { Portable } from '../../compiler/source/portable/form.js';
import { withoutHandlers } from '../../schema/actor.js';
import type { ActorShape } from '../../schema/contract.js';
import { outlinePlan } from '../plan.js';
import { reused } from '../reuse.js';
import { QueryPass, type QueryFunctions } from './query-pass.js';

/** Serialises a query's `where` and `value`, in that order, for another process. It throws if they do not compile. */
export function portableQuery(actor: ActorShape, label: string, { where, value }: QueryFunctions): Portable {
  const type = reused([actor, portableQuery], () => outlinePlan([withoutHandlers(actor)]).types[0]);
  const { captures = new Captures() } = new QueryPass(type, label, { where, value });
  return toPortable([where, value], captures);
}
