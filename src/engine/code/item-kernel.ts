import { assume, type Group } from '../../compiler/intrinsics.js';
import { Routine } from '../../device/routine.js';
import { u32, type Values } from '../../schema/types.js';

export const ITEM_LANES = 256;

export const groupsFor = (items: number): number => Math.ceil(items / ITEM_LANES);

/** Makes a kernel with a lane for each of `count` items. That parameter is added to the given ones. */
export function itemRoutine<P extends object>(
  parameters: P,
  serve: (item: number, values: Values<P>) => void,
): Routine {
  const body = (group: Group, values: Values<P> & { count: number }): void =>
    group.each((lane) => {
      const item = assume(group.index, 0, 2 ** 32 / ITEM_LANES - 1) * ITEM_LANES + lane;
      if (item < values.count) serve(item, values);
    });
  return new Routine({ parameters: { ...parameters, count: u32 }, groupSize: ITEM_LANES, body });
}
