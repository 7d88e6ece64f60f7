// Device code that runs one call record.

import { recordAt } from '../../compiler/intrinsics.js';
import { pointerTo } from '../../device/routine.js';
import { i32 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { KEY_OFFSET } from '../call-record.js';
import type { Method, TypePlan } from '../plan.js';
import { activate, argumentsAt, usedBy, type TurnHooks } from './activation.js';
import { openRounds, plainEnvironment, type SerialTargets } from './delivery.js';
import type { Outcome } from './outcome.js';
import type { Key } from './slot.js';
import type { UndoArea } from './undo-log.js';

const WORDS = pointerTo(i32);

export const hasOutput = (analysis: Analysis, { id }: Method): boolean => analysis.sends[id] || analysis.emits[id];

/** A view of the call record at a byte offset. */
export function callAt(memory: View<number>, offset: number) {
  const keyFor = (type: TypePlan): Key => recordAt<View<Key>>(memory, offset + KEY_OFFSET, type.key)[0];
  return {
    words: recordAt<View<number>>(memory, offset, WORDS),
    keyFor,
    /** Runs the call's turn, and leaves the reply in the record. */
    run(
      analysis: Analysis,
      method: Method,
      targets: SerialTargets,
      slot: number,
      now: number,
      undoArea: UndoArea,
      then?: TurnHooks,
    ): Outcome {
      const { type, reply } = method;
      const rounds = hasOutput(analysis, method) ? openRounds(analysis, targets, now) : undefined;
      const env = usedBy(analysis, method, rounds?.env ?? plainEnvironment(analysis, targets, now));
      const actor = activate(analysis, type, targets.stores[type.id], slot, keyFor(type), undoArea);
      const replies = reply && recordAt<View<unknown>>(memory, offset + method.replyOffset, reply);
      const args = argumentsAt(method, memory, offset + method.argsOffset);
      return actor.turn(method, args, env, replies, 0, {
        onCommit() {
          actor.close();
          rounds?.close();
          then?.onCommit();
        },
        onFailure: (failure) => then?.onFailure(failure),
      });
    },
  };
}
