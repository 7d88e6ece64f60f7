import type { AppendFailure, RawLog } from '../../../src/sharding/store/raw-log.js';
import type { Machine } from './machine.js';
import type { Network, NetworkParts } from './network.js';

/** As long as the real connection waits for JetStream. */
const REQUEST_TIMEOUT_MS = 2500;

/** What can befall one append. `late` is stored only after its writer has given up waiting, if its place is still free. */
export type Mishap = 'lost' | 'unacknowledged' | 'late' | 'crash before' | 'crash after';

interface StoredLog {
  firstSeq: number;
  lastSeq: number;
  readonly messages: Map<number, Buffer>;
}

/** The servers that keep the logs. They never lose what they have stored, but are reached over the network. */
export class Logs {
  /** Each append asks these in turn what befalls it, until one says. */
  readonly traps = new Set<(writer: Machine, log: string) => Mishap | undefined>();
  readonly #logs = new Map<string, StoredLog>();
  readonly #network: Network;
  readonly #parts: NetworkParts;

  constructor(network: Network, parts: NetworkParts) {
    this.#network = network;
    this.#parts = parts;
  }

  clear(): void {
    this.#logs.clear();
  }

  open(machine: Machine, name: string): RawLog {
    if (!this.#logs.has(name)) this.#logs.set(name, { firstSeq: 1, lastSeq: 0, messages: new Map() });
    const log = this.#logs.get(name)!;
    const request = <T>(apply: () => T, mishap?: Mishap): Promise<T> => this.#request(machine, apply, mishap);
    return {
      name,
      connectionId: machine,
      create: (replicas = 1) => request(() => replicas),
      state: () => request(() => ({ firstSeq: log.firstSeq, lastSeq: log.lastSeq, hasGaps: false })),
      get: (seq) => request(() => log.messages.get(seq)).then((message) => message && Buffer.from(message)),
      purge: (seq) =>
        request(() => {
          while (log.firstSeq < seq) log.messages.delete(log.firstSeq++);
        }),
      append: (seq, message) => {
        const copy = Buffer.from(message);
        const store = (): AppendFailure | undefined => {
          const fits = log.lastSeq === seq - 1;
          this.#parts.trace(
            `${machine.name} ${fits ? 'appends' : 'is refused'} ${copy.length} bytes at ${name} ${seq}`,
          );
          if (!fits) return { error: new Error('wrong last sequence'), lastSeq: log.lastSeq };
          return void log.messages.set(++log.lastSeq, copy);
        };
        let mishap: Mishap | undefined;
        if (!machine.isCrashed) for (const trap of this.traps) mishap ??= trap(machine, name);
        return request(store, mishap).catch((error: Error) => ({ error }));
      },
    };
  }

  #request<T>(machine: Machine, apply: () => T, mishap: Mishap | undefined): Promise<T> {
    const { scheduler, draw } = this.#parts;
    return new Promise((resolve, reject) => {
      if (mishap === 'crash before') machine.crash();
      if (machine.isCrashed) return;
      const cancel = machine.after(REQUEST_TIMEOUT_MS, () => reject(new Error('timeout')));
      const lateMs = mishap === 'lost' ? Infinity : mishap === 'late' ? REQUEST_TIMEOUT_MS + draw(200) : 0;
      scheduler.after(this.#network.travelMs(machine, 'logs') + lateMs, () => {
        const result = apply();
        if (mishap === 'crash after') machine.crash();
        if (!mishap) machine.after(this.#network.travelMs('logs', machine), () => (cancel(), resolve(result)));
      });
    });
  }
}
