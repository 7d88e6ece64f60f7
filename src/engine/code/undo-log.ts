import { assume, canStillFail, compileTime, recordAt } from '../../compiler/intrinsics.js';
import { LONG_WORDS, WORDS } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';
import type { TypePlan } from '../plan.js';

/**
 * The undo log: a sparse set of a slot's 8-byte words, with their old contents. A word is in it when its `entry` points
 * at an item that points back. So it needs no clearing, holds each word once, and costs nothing at a commit.
 */
interface Log {
  old: View<bigint>;
  word: View<number>;
  entry: View<number>;
}

/** The word of a slot whose low half is the end of its key, if any. Other lanes may be reading that half. */
function keyWordOf({ hashed, keyOffset, keyWords }: TypePlan): number | undefined {
  const keyEnd = keyOffset + 4 * keyWords;
  return hashed && keyEnd % 8 !== 0 ? keyEnd >>> 3 : undefined;
}

/** Where one lane keeps its log. */
export interface UndoArea {
  memory: View<number>;
  offset: number;
}

/** Opens the log for one turn. It skips writes after the turn's last possible failure, unless `always` is set. */
export function openUndoLog(type: TypePlan, slots: View<number>, slotOffset: number, area: UndoArea, always: boolean) {
  if (!type.undo) return { beforeWrite: undefined, rollBack() {} };
  const log = recordAt<Log>(area.memory, area.offset, type.undo);
  const words = recordAt<View<bigint>>(slots, slotOffset, LONG_WORDS);
  const halves = recordAt<View<number>>(slots, slotOffset, WORDS);
  const keyWord = compileTime(keyWordOf, type);
  const holdsKey = (word: number): boolean => keyWord !== undefined && word === keyWord;
  let count = 0;
  return {
    beforeWrite(offset: number) {
      if (!always && !canStillFail()) return;
      const word = assume(offset - slotOffset, 0, type.slotBytes) >>> 3;
      const entry = log.entry[word];
      if (entry < count && log.word[entry] === word) return;
      log.entry[word] = count;
      log.word[count] = word;
      log.old[count] = holdsKey(word) ? BigInt(halves[2 * keyWord! + 1]) : words[word];
      count = (count + 1) >>> 0;
    },
    rollBack() {
      for (let entry = 0; entry < count; entry++) {
        const [word, old] = [log.word[entry], log.old[entry]];
        if (holdsKey(word)) halves[2 * keyWord! + 1] = Number(BigInt.asUintN(32, old));
        else words[word] = old;
      }
    },
  };
}
