// What actors promise, as a program: one turn at a time, in call order, each on a copy of the state.
import { typeSeedOf, uniform } from '../../src/schema/random.js';
import { columnOf, copy, Failure, hostValue, place, rowsOf, zeros } from './values.js';

const struct = (fields = {}) => ({ kind: 'struct', fields });

export class ReferenceSilo {
  #seed;
  #hosted = new Map();

  constructor({ seed = 0 } = {}) {
    this.#seed = seed;
  }

  add(type, handlers, { init } = {}) {
    this.#hosted.set(type, { handlers, init, seed: typeSeedOf(this.#seed, type.name), actors: new Map() });
    return this;
  }

  /** Gives `{ value }`, in the form that the host sees, or `{ error: { code, reason? } }`. */
  call(type, key, message, args = {}, now = 0) {
    const declared = type.contract.messages[message];
    return outcomeOf(() => {
      const checkedKey = admit(() => copy(type.contract.key, key));
      const checkedArgs = admit(() => copy(struct(declared.args), args));
      const reply = this.#turn(type, checkedKey, message, checkedArgs, now);
      return { value: declared.returns && hostValue(declared.returns, reply) };
    });
  }

  /**
   * Each argument is a column, or one value for all rows. Gives `{ values, errors }`, where `values` is a column.
   * If a key or an argument does not fit, no row runs, and it gives `{ error }`.
   */
  many(type, keys, message, args = {}, now = 0) {
    const { args: fields = {}, returns } = type.contract.messages[message];
    return outcomeOf(() => {
      const checkedKeys = admit(() => Array.from(keys, (key) => copy(type.contract.key, key)));
      const columns = admit(() =>
        Object.entries(fields).map(([name, shape]) => [name, rowsOf(shape, args[name], keys.length)]),
      );
      const errors = [];
      const replies = checkedKeys.map((key, index) => {
        const row = Object.fromEntries(columns.map(([name, rows]) => [name, rows[index]]));
        const { value, error } = outcomeOf(() => ({ value: this.#turn(type, key, message, row, now) }));
        if (error) errors.push({ index, ...error });
        return error ? returns && zeros(returns) : value;
      });
      return { values: returns && columnOf(returns, replies), errors };
    });
  }

  #turn(type, key, message, args, now) {
    const { handlers, init, seed, actors } = this.#hosted.get(type);
    const declared = type.contract.messages[message];
    const shape = struct(type.contract.state);
    const before = actors.get(key);
    const state = place(shape, before ? before.state : zeros(shape));
    let draws = before ? before.draws : 0n;
    let removed = false;
    const turn = { key, state, now, random: () => uniform(seed, key, draws++), remove: () => void (removed = true) };

    const result = run(() => {
      if (!before) init?.(turn);
      return handlers[message](turn, { ...place(struct(declared.args), args) });
    });
    const reply = declared.returns && copy(declared.returns, result);

    // Nothing can fail from here on, and nothing has changed so far.
    if (declared.readonly) return reply;
    if (removed) actors.delete(key);
    else actors.set(key, { state: copy(shape, state), draws });
    return reply;
  }
}

/** Input that does not fit is the caller's mistake, not a turn's failure. */
function admit(check) {
  try {
    return check();
  } catch (error) {
    throw error instanceof Failure ? new Failure('INVALID_ARGUMENT') : error;
  }
}

function run(userCode) {
  try {
    return userCode();
  } catch (error) {
    throw error instanceof Failure ? error : new Failure('HANDLER_THREW', error?.message ?? String(error));
  }
}

function outcomeOf(work) {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const { code, reason } = error;
    return { error: reason === undefined ? { code } : { code, reason } };
  }
}
