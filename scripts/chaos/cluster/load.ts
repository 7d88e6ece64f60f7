import { GpuActorsError, type Client } from 'gpu-actors';
import { sleep, systemClock, type Clock } from '../../../src/base/clock.js';
import { requireLinearizable, type Operation } from './history.js';
import { Account, Counter, isCareless, isRefused, Listener, Order, Wallet } from './program.js';

const [COUNTERS, WALLETS, PAYERS] = [24, 6, 4];
/** The default deadline, and what a starved process may add to it. */
const HUNG_MS = 30_000 + 5000;
/** The errors of a call that has changed nothing. */
const NOT_RUN = ['TIMEOUT', 'STOPPED'];
const POLL_MS = 20;
/** Long enough for an order's timer to be pending through a fault. */
const MAX_ORDER_MS = 3000;

type Step = () => Promise<unknown>;

/** How often something has surely happened, and how often it may have. */
interface Tally {
  sure: number;
  possible: number;
}

function requireWithin(what: string, found: number, { sure, possible }: Tally): void {
  if (found < sure || found > possible)
    throw new Error(`${what} is ${found}, and should be from ${sure} to ${possible}.`);
}

/** The workload of the chaos run and of the simulation: calls of every kind, and the checks of what they were told. */
export class Load {
  readonly outcomes = { answered: 0, unknown: 0, timedOut: 0 };
  longestMs = 0;
  /** Settles as soon as something is wrong. `progress` then throws it. */
  readonly failed: Promise<void>;
  #fail!: (error: unknown) => void;
  #failure: { error: unknown } | undefined;
  readonly #clock: Clock;
  readonly #maxPauseMs: number;
  readonly #clients: readonly Client[];
  readonly #draw: (below: number) => number;
  readonly #histories = new Map<string, Operation[]>();
  readonly #payments: Tally[] = Array.from({ length: PAYERS }, () => ({ sure: 0, possible: 0 }));
  readonly #transfers: Tally = { sure: 0, possible: 0 };
  readonly #published: Tally = { sure: 0, possible: 0 };
  readonly #orders: Tally = { sure: 0, possible: 0 };
  /** The orders that the dead letters have come from. */
  readonly #deadLetters: number[] = [];
  /** The last count of each counter that its events have told of. */
  readonly #heard = new Float64Array(COUNTERS);
  readonly #unsettled = new Set<{ askedMs: number }>();
  readonly #rounds: number[] = [];
  /** Workers do not pause until they have made this many steps. */
  #awaitedRounds: number[] = [];
  #pauses = new AbortController();
  readonly #reading = new AbortController();
  #workers: Promise<void>[] = [];
  #lastItem = 0;
  #lastOrder = 0;
  #isStopping = false;

  constructor(clients: readonly Client[], draw: (below: number) => number, clock = systemClock, maxPauseMs = 20) {
    this.failed = new Promise((resolve) => (this.#fail = (error) => ((this.#failure ??= { error }), resolve())));
    this.#clock = clock;
    this.#maxPauseMs = maxPauseMs;
    this.#clients = clients;
    this.#draw = draw;
  }

  /** Starts the readers of events, of dead letters and of the stream. */
  async prepare(): Promise<void> {
    const [first] = this.#clients;
    await first.get(Listener, 'news').listen();
    this.#follow(first).catch(this.#fail);
    this.#followDeadLetters(first).catch(this.#fail);
    // The reader is at every shard before another client's first call.
    await first.count(Counter);
  }

  /** Repeats each kind of step, until `stop`. */
  start(): void {
    this.#workers = this.#steps.map((step, worker) => this.#repeat(step, worker));
  }

  /** One step of each kind that changes something. */
  get stepsOfEachKind(): Step[] {
    const [client] = this.#clients;
    return [
      () => this.#countInBulk(client),
      () => this.#countInGrain(client, 'increment'),
      () => this.#transfer(client),
      () => this.#pay(client, 0),
      () => this.#publish(client),
      () => this.#order(client, 10),
    ];
  }

  /** A step for each worker. Any client but the first may be replaced between steps. */
  get #steps(): Step[] {
    const clients = this.#clients;
    return [
      ...clients.flatMap((_, i) => [
        () => Promise.all([1, 2, 3].map(() => this.#count(clients[i]))),
        () => this.#countInBulk(clients[i]),
        () => this.#countInGrain(clients[i], this.#draw(2) ? 'increment' : 'read'),
        () => this.#transfer(clients[i]),
      ]),
      ...this.#payments.map((_, payer) => () => this.#pay(clients[payer % clients.length], payer)),
      () => this.#audit(clients[0]),
      () => this.#publish(clients[0]),
      () => this.#order(clients.at(-1)!, this.#draw(MAX_ORDER_MS)),
    ];
  }

  /** Settles once every worker has made a whole step since this was called, and throws if that takes too long. */
  async progress(limitMs = Infinity): Promise<void> {
    const endMs = this.#clock.monotonicMs() + limitMs;
    this.#awaitedRounds = this.#rounds.map((round) => round + 2);
    this.#pauses.abort();
    this.#pauses = new AbortController();
    while (!this.#failure && this.#rounds.some((round, worker) => round < this.#awaitedRounds[worker])) {
      for (const { askedMs } of this.#unsettled)
        if (this.#clock.monotonicMs() - askedMs > HUNG_MS) throw new Error(`A call made at ${askedMs} ms has hung.`);
      if (this.#clock.monotonicMs() > endMs) {
        const stuck = [...this.#rounds.keys()].filter((worker) => this.#rounds[worker] < this.#awaitedRounds[worker]);
        throw new Error(`The cluster has not healed in ${limitMs} ms: workers ${stuck.join(', ')} are still waiting.`);
      }
      await sleep(this.#clock, POLL_MS);
    }
    this.#throwIfFailed();
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    await Promise.all(this.#workers);
  }

  /** Ends the readers, which would keep a client that was never stopped from being collected. */
  close(): void {
    this.#reading.abort();
  }

  /** For once it has stopped, and the cluster is whole. */
  async check(): Promise<void> {
    const [client] = this.#clients;
    this.#throwIfFailed();
    const unanswered = (): number => this.outcomes.unknown + this.outcomes.timedOut;
    await eventually(this.#clock, async () => {
      const before = unanswered();
      await Promise.all(this.#steps.map((step) => step().catch(this.#fail)));
      if (unanswered() > before) throw new Error('The cluster has not healed: some calls are still not answered.');
    });
    this.#throwIfFailed();
    for (const [name, history] of this.#histories) {
      const [type, key] = name.split(' ');
      requireLinearizable(
        name,
        history,
        await (type === 'Counter' ? client.get(Counter, Number(key)) : client.get(Wallet, key)).read(),
      );
    }
    await this.#audit(client);
    requireWithin('The count of transfers', await client.get(Wallet, 'transfers').read(), this.#transfers);
    // What a call that was given up had sent, and what has been published, may still be on its way.
    await eventually(this.#clock, async () => {
      const total = (await client.scan(Account)).state.balance.reduce((a, b) => a + b, await this.#checkOrders(client));
      if (total !== 0) throw new Error(`The accounts add up to ${total}.`);
      for (const [payer, tally] of this.#payments.entries())
        requireWithin(`What ${payer} has paid`, await client.get(Account, 500 + payer).read(), tally);
      const { count, repeats } = await client.get(Listener, 'news').read();
      if (repeats > 0) throw new Error(`A subscriber got ${repeats} items twice or out of order.`);
      requireWithin('The count of items heard', count, this.#published);
      const { values } = await client.many(Counter, Uint32Array.from(this.#heard.keys())).read();
      if (values.join() !== this.#heard.join()) throw new Error('Some events are missing.');
    });
    this.#throwIfFailed();
  }

  /** Gives what the orders hold. */
  async #checkOrders(client: Client): Promise<number> {
    const { keys, state } = await client.scan(Order);
    requireWithin('The count of orders', keys.length, this.#orders);
    keys.forEach((key, row) => {
      const [firings, answers, balance] = [state.firings[row], state.answers[row], state.balance[row]];
      if (firings !== 1 || answers !== 1 || balance !== (isRefused(key) ? 0 : -key))
        throw new Error(`Order ${key} has had ${firings} firings and ${answers} answers, and holds ${balance}.`);
    });
    const senders = this.#deadLetters.toSorted((a, b) => a - b).join();
    if (senders !== keys.filter(isCareless).join()) throw new Error(`The dead letters are from the orders ${senders}.`);
    return state.balance.reduce((a, b) => a + b, 0);
  }

  #throwIfFailed(): void {
    if (this.#failure) throw this.#failure.error;
  }

  async #repeat(step: Step, worker: number): Promise<void> {
    for (this.#rounds[worker] = 0; !this.#isStopping && !this.#failure;) {
      await step().catch(this.#fail);
      if (++this.#rounds[worker] < this.#awaitedRounds[worker]) continue;
      await sleep(this.#clock, 1 + this.#draw(this.#maxPauseMs), { signal: this.#pauses.signal });
    }
  }

  /** Gives the call's value, or the code of an error that a fault may cause. */
  async #try<T>(call: Promise<T>): Promise<{ value: T } | 'TIMEOUT' | 'OUTCOME_UNKNOWN'> {
    const unsettled = { askedMs: this.#clock.monotonicMs() };
    this.#unsettled.add(unsettled);
    try {
      const value = await call;
      this.outcomes.answered++;
      return { value };
    } catch (error) {
      if (!(error instanceof GpuActorsError) || ![...NOT_RUN, 'OUTCOME_UNKNOWN'].includes(error.code)) throw error;
      this.outcomes[NOT_RUN.includes(error.code) ? 'timedOut' : 'unknown']++;
      return NOT_RUN.includes(error.code) ? 'TIMEOUT' : 'OUTCOME_UNKNOWN';
    } finally {
      this.#unsettled.delete(unsettled);
      this.longestMs = Math.max(this.longestMs, this.#clock.monotonicMs() - unsettled.askedMs);
    }
  }

  async #record(
    names: readonly string[],
    kind: Operation['kind'],
    call: () => Promise<ArrayLike<number>>,
  ): Promise<void> {
    const askedMs = this.#clock.monotonicMs();
    const outcome = await this.#try(call());
    if (outcome === 'TIMEOUT') return;
    names.forEach((name, row) => {
      const answer = typeof outcome === 'object' && {
        answeredMs: this.#clock.monotonicMs(),
        count: outcome.value[row],
      };
      if (!this.#histories.has(name)) this.#histories.set(name, []);
      this.#histories.get(name)!.push({ kind, askedMs, ...answer });
    });
  }

  async #tally(tally: Tally, call: Promise<unknown>): Promise<void> {
    tally.possible++;
    const outcome = await this.#try(call);
    if (outcome === 'TIMEOUT') tally.possible--;
    if (typeof outcome === 'object') tally.sure++;
  }

  #count(client: Client): Promise<void> {
    const [key, kind] = [this.#draw(COUNTERS), this.#draw(2) ? ('increment' as const) : ('read' as const)];
    return this.#record([`Counter ${key}`], kind, async () => [await client.get(Counter, key)[kind]()]);
  }

  #countInBulk(client: Client): Promise<void> {
    const keys = Uint32Array.from({ length: 16 }, () => this.#draw(COUNTERS));
    const increment = async (): Promise<Float64Array> => (await client.many(Counter, keys).increment()).values;
    return this.#record(
      Array.from(keys, (key) => `Counter ${key}`),
      'increment',
      increment,
    );
  }

  #countInGrain(client: Client, kind: Operation['kind']): Promise<void> {
    const key = `counter-${this.#draw(4)}`;
    const wallet = client.get(Wallet, key);
    return this.#record([`Wallet ${key}`], kind, async () => [await (kind === 'read' ? wallet.read() : wallet.add(1))]);
  }

  /** Once a payment has been answered, all that it sent has arrived. */
  async #pay(client: Client, payer: number): Promise<void> {
    const [tally, to] = [this.#payments[payer], 500 + payer];
    await this.#tally(tally, client.get(Account, this.#draw(100)).pay({ amount: 1, to, hops: this.#draw(4) }));
    const outcome = await this.#try(client.get(Account, to).read());
    if (typeof outcome === 'object') requireWithin(`What ${payer} has paid`, outcome.value, tally);
  }

  #order(client: Client, afterMs: number): Promise<void> {
    return this.#tally(this.#orders, client.get(Order, ++this.#lastOrder).place({ afterMs }));
  }

  #transfer(client: Client): Promise<unknown> {
    const from = this.#draw(WALLETS);
    const [to, amount] = [(from + 1 + this.#draw(WALLETS - 1)) % WALLETS, 1 + this.#draw(9)];
    const transfer = client.transaction(async (transaction) => {
      await transaction.get(Wallet, from).give(String(to), amount);
      await transaction.get(Wallet, 'transfers').add(1);
    });
    return this.#tally(this.#transfers, transfer);
  }

  async #audit(client: Client): Promise<void> {
    const outcome = await this.#try(
      client.transaction((transaction) =>
        Promise.all(Array.from({ length: WALLETS }, (_, key) => transaction.get(Wallet, key).read())),
      ),
    );
    if (typeof outcome === 'object' && outcome.value.reduce((a, b) => a + b) !== 0)
      throw new Error(`The wallets hold ${outcome.value.join(', ')}.`);
  }

  #publish(client: Client): Promise<unknown> {
    return this.#tally(this.#published, client.stream<number>('news').publish(++this.#lastItem));
  }

  async #followDeadLetters(client: Client): Promise<void> {
    for await (const { from } of client.deadLetters({ consumer: 'load', signal: this.#reading.signal }))
      this.#deadLetters.push(from?.key as number);
  }

  async #follow(client: Client): Promise<void> {
    for await (const { keys, values } of client.events(Counter, 'counted', { signal: this.#reading.signal })) {
      keys.forEach((key, row) => {
        if (values.count[row] !== ++this.#heard[key])
          throw new Error(`Counter ${key} told of ${values.count[row]} after ${this.#heard[key] - 1}.`);
      });
    }
  }
}

async function eventually(clock: Clock, check: () => Promise<void>): Promise<void> {
  for (const endMs = clock.monotonicMs() + HUNG_MS; ; await sleep(clock, 500)) {
    try {
      return await check();
    } catch (error) {
      if (clock.monotonicMs() > endMs) throw error;
    }
  }
}
