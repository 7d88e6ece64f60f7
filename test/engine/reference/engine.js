// What actors promise, as a program: one turn at a time, in call order, each on a copy of the state.
import { typeSeedOf, uniform } from '../../../src/schema/random.js';
import { columnOf, copy, Failure, hostValue, mapValues, place, rowsOf, zeros } from './values.js';

/** A batch counts all its dead letters, and shows the first so many. */

const struct = (fields = {}) => ({ kind: 'struct', fields });
const ascending = (a, b) => (typeof a === 'string' ? Buffer.compare(Buffer.from(a), Buffer.from(b)) : a < b ? -1 : 1);

export class ReferenceSilo {
  /** All so far, in order: `{ type, key, name, args }`, and `{ actor, key, message, error }`. */
  events = [];
  deadLetters = [];
  #seed;
  #limits;
  #hosted = new Map();
  #nextRound = [];

  constructor({ seed = 0, limits } = {}) {
    this.#seed = seed;
    this.#limits = { rounds: Infinity, sends: Infinity, ...limits };
  }

  add(type, handlers, { init } = {}) {
    const tables = mapValues(type.contract.tables, zeros);
    this.#hosted.set(type, { handlers, init, tables, seed: typeSeedOf(this.#seed, type.name), actors: new Map() });
    return this;
  }

  setTables(type, tables) {
    for (const [name, rows] of Object.entries(tables)) this.#hosted.get(type).tables[name] = [...rows];
  }

  /** A batch of one call. Gives `{ value }`, in the form that the host sees, or `{ error: { code, reason? } }`. */
  call(type, key, message, args = {}, now = 0) {
    return this.batch([{ type, key, message, args }], now)[0];
  }

  /** Single calls, and then what they sent. Gives what `call` does for each. */
  batch(calls, now = 0) {
    const outcomes = calls.map(({ type, key, message, args = {} }) =>
      outcomeOf(() => {
        const declared = type.contract.messages[message];
        const checkedKey = admit(() => copy(type.contract.key, key));
        const checkedArgs = admit(() => copy(struct(declared.args), args));
        const reply = this.#turn(type, checkedKey, message, checkedArgs, now);
        return { value: declared.returns && hostValue(declared.returns, reply) };
      }),
    );
    const { error } = outcomeOf(() => this.#runRounds(now));
    return outcomes.map((outcome) => (error && outcome.error?.code !== 'INVALID_ARGUMENT' ? { error } : outcome));
  }

  /**
   * Each argument is a column, or one value for all rows. Gives `{ values, errors, failedSends }`, where `values` is a
   * column. If a key or an argument does not fit, no row runs, and it gives `{ error }`.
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
      return { values: returns && columnOf(returns, replies), errors, ...this.#runRounds(now) };
    });
  }

  all(type, message, args = {}, now = 0) {
    const keys = [...this.#hosted.get(type).actors.keys()].sort(ascending);
    const outcome = this.many(type, keys, message, args, now);
    return outcome.error ? outcome : { keys: columnOf(type.contract.key, keys), ...outcome };
  }

  #runRounds(now) {
    let [failedSends, sends, isOverLimit] = [0, 0, false];
    const fail = ({ type, key, name }, error) => {
      failedSends++;
      this.deadLetters.push({ actor: type.name, key, message: name, error });
    };
    for (let rounds = 0; this.#nextRound.length > 0; rounds++) {
      const round = this.#nextRound.splice(0);
      const excess = round.splice(rounds < this.#limits.rounds ? this.#limits.sends - sends : 0);
      for (const sent of excess) fail(sent, { code: 'LIMIT_EXCEEDED' });
      isOverLimit ||= excess.length > 0;
      sends += round.length;
      for (const sent of round) {
        const { type, key, name, args } = sent;
        const { error } = outcomeOf(() => ({ value: this.#turn(type, key, name, args, now, false) }));
        if (error) fail(sent, error);
      }
    }
    if (isOverLimit) throw new Failure('PARTLY_APPLIED');
    return { failedSends };
  }

  #turn(type, key, message, args, now, wantsReply = true) {
    const { handlers, init, tables, seed, actors } = this.#hosted.get(type);
    const declared = type.contract.messages[message];
    const shape = struct(type.contract.state);
    const before = actors.get(key);
    let draws = before ? before.draws : 0n;
    let removed = false;
    const [sent, emitted] = [[], []];
    const poster = (box, to, target, name, fields) => (given) =>
      void box.push({ type: to, key: copy(to.contract.key, target), name, args: copy(struct(fields), given ?? {}) });
    const turn = {
      key,
      now,
      state: place(shape, before ? before.state : zeros(shape)),
      tables: mapValues(type.contract.tables, (table, name) => place(table, tables[name])),
      random: () => uniform(seed, key, draws++),
      remove: () => void (removed = true),
      send: (to, target) => mapValues(to.contract.messages, ({ args }, name) => poster(sent, to, target, name, args)),
      emit: mapValues(type.contract.events, (fields, name) => poster(emitted, type, key, name, fields)),
    };

    const result = run(() => {
      if (!before) init?.(turn);
      if (declared.readonly) sent.length = emitted.length = 0;
      return handlers[message](turn, { ...place(struct(declared.args), args) });
    });
    const reply = wantsReply && declared.returns && copy(declared.returns, result);

    // Nothing can fail from here on, and nothing has changed so far.
    this.#nextRound.push(...sent);
    this.events.push(...emitted);
    if (declared.readonly) return reply;
    if (removed) actors.delete(key);
    else actors.set(key, { state: copy(shape, turn.state), draws });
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
