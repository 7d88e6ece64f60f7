// What `for…of`, a spread and `Array.from` go through: an array, a collection or an iterator.

import type { Scalar } from '../ir/typed.js';
import { eachPresent } from './choice.js';
import { collectionIteration } from './collections.js';
import type { Context } from './context.js';
import { reaches, useIterator } from './iterators.js';
import { keyedIteration } from './keyed-methods.js';
import { getMember } from './members.js';
import { requireOrdinaryIterator } from './ordinary.js';
import { compare } from './scalars.js';
import {
  capacityOf,
  describeValue,
  formsOf,
  isResizable,
  lengthOf,
  type Definite,
  type Iteration,
  type Value,
} from './values.js';

/** The iteration of a collection or an iterator, which this uses up. Returns undefined for any other value. */
export function startIterator(context: Context, value: Definite): Iteration | undefined {
  if (lengthOf(value)) return undefined;
  if (value.is !== 'object') return collectionIteration(context, value);
  return value.iterator ? useIterator(context, value) : value.collection && keyedIteration(context, value);
}

/** The iteration of whatever a value may be. `use` starts the error for a form that has none. */
export function iterationOf(context: Context, value: Value, use = 'This loops over'): Iteration {
  const forms = formsOf(value);
  const started = new Map(forms.map((form) => [form, startIterator(context, form)]));
  const areArrays = forms.every((form) => !started.get(form));
  const capacities = forms.map((form) => (started.get(form) ? started.get(form)!.capacity : capacityOf(form)));
  const arrayLength = (form: Definite): Scalar => {
    const length = lengthOf(form) ?? context.error(`${use} ${describeValue(form)}.`, 'Use an array, a Map or a Set.');
    requireOrdinaryIterator(context, form);
    return length;
  };
  const advance = (index: Scalar): Scalar =>
    eachPresent(context, value, (form) =>
      started.get(form)
        ? reaches(context, started.get(form)!, index)
        : compare(context, 'lt', index, arrayLength(form)),
    ) as Scalar;
  return {
    advance: forms.some((form) => started.get(form)?.advance) ? advance : undefined,
    length: () => eachPresent(context, value, (form) => started.get(form)?.length() ?? arrayLength(form)) as Scalar,
    at: (index) =>
      areArrays
        ? getMember(context, value, index)
        : eachPresent(context, value, (form) => started.get(form)?.at(index) ?? getMember(context, form, index)),
    resizable: forms.some((form) => started.get(form)?.resizable ?? isResizable(form)),
    capacity: capacities.every((each) => each !== undefined) ? Math.max(...capacities) : undefined,
  };
}
