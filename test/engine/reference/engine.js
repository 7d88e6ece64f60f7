// What actors promise, as a program: one turn at a time, in call order, each on a copy of the state.
import { actorShapeOf } from '../../../src/schema/actor.js';
import { streamKeyOf, typeSeedOf, uniform } from '../../../src/schema/random.js';
import { answersOf, answerTo } from './answers.js';
import { EXPIRY, nextTimeOf, openTimers, timerNamesOf } from './timers.js';
import { columnOf, copy, Failure, hostValue, mapValues, place, rowsOf, struct, zeros } from './values.js';
import { compareKeys, keyOf, keysOf } from './keys.js';

/** Answers still run for this many rounds once a batch is past a limit. */
const LATE_ROUNDS = 2;

export class ReferenceSilo {
  /** All so far, in order: `{ type, key, name, args }`, and `{ actor, key, message, args, from?, error }`. */
  events = [];
  deadLetters = [];
  /** A manual clock. A call that is given a time of its own does not move it. */
  now = 0;
  #seed;
  #limits;
  #hosted = new Map();
  #nextRound = [];
  /** The earliest time that a timer was set for when that had been reached already, since the chain last grew. */
  #overdueMs = Infinity;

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

  /** A batch of one call. Gives `{ value }`, in the form that the host sees, or `{ error: { code, reason?, errorName? } }`. */
  call(type, key, message, args = {}, now = this.now) {
    return this.batch([{ type, key, message, args }], now)[0];
  }

  /** Single calls, and then what they sent. Gives what `call` does for each. */
  batch(calls, now = this.now) {
    const outcomes = calls.map(({ type, key, message, args = {} }) =>
      outcomeOf(() => {
        const declared = type.contract.messages[message];
        const checkedKey = admit(() => keyOf(type.contract.key, key));
        const checkedArgs = admit(() => copy(struct(declared.args), args));
        const reply = this.#turn({ type, key: checkedKey, name: message, args: checkedArgs }, now, true);
        return { value: declared.returns && hostValue(declared.returns, reply) };
      }),
    );
    const { error } = outcomeOf(() => this.#finishBatch(now));
    return outcomes.map((outcome) => (error && outcome.error?.code !== 'INVALID_ARGUMENT' ? { error } : outcome));
  }

  /**
   * Each argument is a column, or one value for all rows. Gives `{ values, errors, failedSends }`, where `values` is a
   * column. If a key or an argument does not fit, no row runs, and it gives `{ error }`.
   */
  many(type, keys, message, args = {}, now = this.now) {
    const { args: fields = {}, returns } = type.contract.messages[message];
    return outcomeOf(() => {
      const checkedKeys = admit(() => keysOf(type.contract.key, keys));
      const columns = admit(() =>
        Object.entries(fields).map(([name, shape]) => [name, rowsOf(shape, args[name], checkedKeys.length)]),
      );
      const errors = [];
      const replies = checkedKeys.map((key, index) => {
        const row = Object.fromEntries(columns.map(([name, rows]) => [name, rows[index]]));
        const { value, error } = outcomeOf(() => ({
          value: this.#turn({ type, key, name: message, args: row }, now, true),
        }));
        if (error) errors.push({ index, ...error });
        return error ? returns && zeros(returns) : value;
      });
      return { values: returns && columnOf(returns, replies), errors, ...this.#finishBatch(now) };
    });
  }

  all(type, message, args = {}, now = this.now) {
    const keys = this.#keysOf(type);
    const outcome = this.many(type, keys, message, args, now);
    return outcome.error ? outcome : { keys: columnOf(type.contract.key, keys), ...outcome };
  }

  /** Every actor's key and state, as columns. */
  scan(type) {
    const keys = this.#keysOf(type);
    const states = keys.map((key) => this.#hosted.get(type).actors.get(key).state);
    return { keys: columnOf(type.contract.key, keys), state: columnOf(struct(type.contract.state), states) };
  }

  /** Fires the timers that are due by a time, a millisecond's batch at a time, and moves the clock there. */
  advance(toMs) {
    const untilMs = Math.max(this.now, Math.floor(toMs));
    let links = 0;
    this.#overdueMs = Infinity;
    for (let atMs = this.#nextTimerMs(); atMs <= untilMs; atMs = this.#nextTimerMs()) {
      const isLink = atMs <= this.now && this.#overdueMs <= atMs;
      if (isLink || atMs > this.now) {
        links = isLink ? links + 1 : 0;
        this.#overdueMs = Infinity;
      }
      this.now = Math.max(this.now, atMs);
      for (const timer of this.#timersAt(atMs)) this.#fire(timer, isLink && links > this.#limits.rounds);
      this.#runRounds(this.now);
    }
    this.now = untilMs;
  }

  #keysOf(type) {
    return [...this.#hosted.get(type).actors.keys()].sort((a, b) => compareKeys(type.contract.key, a, b));
  }

  #nextTimerMs() {
    let nextMs = Infinity;
    for (const [type, { actors }] of this.#hosted) {
      if (timerNamesOf(type).length === 0) continue;
      for (const { times } of actors.values()) nextMs = Math.min(nextMs, nextTimeOf(times));
    }
    return nextMs;
  }

  /** One millisecond's timers, as messages, by type, key and name. */
  #timersAt(atMs) {
    return [...this.#hosted].flatMap(([type, { actors }]) =>
      [...actors]
        .filter(([, { times }]) => nextTimeOf(times) === atMs)
        .sort(([a], [b]) => compareKeys(type.contract.key, a, b))
        .flatMap(([key, { times }]) =>
          timerNamesOf(type).flatMap((name) => (times[name] === atMs ? { type, key, name, args: { atMs } } : [])),
        ),
    );
  }

  #fire(timer, isPastLimit) {
    const { type, key, name, args } = timer;
    const { actors } = this.#hosted.get(type);
    const times = actors.get(key)?.times;
    // An earlier turn of the batch may have changed it.
    if (times?.[name] !== args.atMs) return;
    times[name] = Infinity;
    if (name === EXPIRY) actors.delete(key);
    else if (isPastLimit) this.#bury(timer, { code: 'LIMIT_EXCEEDED' });
    else this.#deliver(timer, this.now);
  }

  /** Runs what a batch of calls sent, and then the timers that it left overdue. */
  #finishBatch(now) {
    const before = this.deadLetters.length;
    const isOverLimit = this.#runRounds(now);
    const failedSends = this.deadLetters.length - before;
    this.advance(this.now);
    if (isOverLimit) throw new Failure('PARTLY_APPLIED');
    return { failedSends };
  }

  /** Gives whether any message was past a limit. */
  #runRounds(now) {
    let [sends, roundsOverLimit] = [0, 0];
    for (let rounds = 0; this.#nextRound.length > 0; rounds++) {
      const round = this.#nextRound.splice(0);
      const excess = round.splice(rounds < this.#limits.rounds ? this.#limits.sends - sends : 0);
      sends += round.length;
      if (excess.length > 0) roundsOverLimit++;
      for (const sent of excess) {
        const answer = sent.isAnswer ? sent : answerTo(sent, 'onError', { code: 'LIMIT_EXCEEDED' });
        if (answer && roundsOverLimit <= LATE_ROUNDS) round.push(answer);
        else this.#bury(sent, { code: 'LIMIT_EXCEEDED' });
      }
      for (const sent of round) this.#deliver(sent, now);
    }
    return roundsOverLimit > 0;
  }

  /** Runs a sent message or a timer. Its reply has to fit only if its answer takes it. */
  #deliver(sent, now) {
    const { reply, error } = outcomeOf(() => ({ reply: this.#turn(sent, now, sent.onReply?.takesReply) }));
    const answer = error ? answerTo(sent, 'onError', { code: error.code }) : answerTo(sent, 'onReply', { reply });
    if (answer) this.#nextRound.push(answer);
    else if (error) this.#bury(sent, error);
  }

  #bury({ type, key, name, args, from }, error) {
    this.deadLetters.push({
      actor: type.name,
      key,
      message: name,
      args: hostValue(struct(declarationOf(type, name).args), args),
      ...(from && { from: { actor: from.type.name, key: from.key } }),
      error,
    });
  }

  #turn({ type, key, name: message, args }, now, wantsReply) {
    const { handlers, init, tables, seed, actors } = this.#hosted.get(type);
    const declared = declarationOf(type, message);
    const shape = struct(type.contract.state);
    const before = actors.get(key);
    let draws = before ? before.draws : 0n;
    let removed = false;
    const [sent, emitted] = [[], []];
    const timers = openTimers(type, before?.times, now);
    const record = (to, target, name, fields, given = {}) => ({
      type: to,
      key: keyOf(to.contract.key, target),
      name,
      args: copy(struct(fields), given),
    });
    const turn = {
      key,
      now,
      state: place(shape, before ? before.state : zeros(shape)),
      timers: timers.given,
      tables: mapValues(type.contract.tables, (table, name) => place(table, tables[name])),
      random: () => uniform(seed, streamKeyOf(actorShapeOf(type).key, key), draws++),
      remove: () => void (removed = true),
      send: (to, target) =>
        mapValues(to.contract.messages, ({ args }, name) => (given, answers) => {
          sent.push({ ...record(to, target, name, args, given), from: { type, key }, ...answersOf(type, answers) });
        }),
      emit: mapValues(type.contract.events, (fields, name) => (given) => {
        emitted.push(record(type, key, name, fields, given));
      }),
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
    if (removed) {
      actors.delete(key);
    } else {
      actors.set(key, { state: copy(shape, turn.state), draws, times: timers.committed() });
      this.#overdueMs = Math.min(this.#overdueMs, timers.overdueMs);
    }
    return reply;
  }
}

const declarationOf = ({ contract }, name) =>
  contract.timers?.includes(name) ? { args: { atMs: { kind: 'scalar', storage: 'f64' } } } : contract.messages[name];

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
    throw error instanceof Failure
      ? error
      : new Failure('HANDLER_THREW', error?.message ?? String(error), nameOf(error));
  }
}

/** The name that an error's class gives it, or else that of its class. A plain `Error` has none. */
function nameOf(error) {
  const name = globalThis[error?.name]?.prototype?.name === error?.name ? error?.constructor.name : error.name;
  return error instanceof Error && name !== 'Error' ? name : undefined;
}

function outcomeOf(work) {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const { code, reason, errorName } = error;
    return { error: { code, ...(reason !== undefined && { reason }), ...(errorName && { errorName }) } };
  }
}
