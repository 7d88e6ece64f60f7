import type { CallBatch, Engine } from '../../engine/engine.js';
import type { GpuActorsError } from '../../schema/errors.js';
import { SingleCalls, type Endpoint } from '../../silo/call-batch.js';
import type { CallOptions } from '../../silo/client-types.js';
import type { Link } from './link.js';

const settled = Promise.resolve();

/** Gathers single calls into batches, each of which is one request. Unlike local ones, several can be under way. */
export class RemoteCalls {
  readonly #link: Link;
  #open: SingleCalls | undefined;

  constructor(link: Link) {
    this.#link = link;
  }

  /** A call with an idempotency key is a batch of its own. */
  add(
    endpoint: Endpoint,
    key: unknown,
    args: unknown,
    options?: CallOptions,
    idempotencyKey?: string,
  ): Promise<unknown> {
    if (idempotencyKey === undefined) return (this.#open ?? this.#begin()).add(endpoint, key, args, options);
    this.flush();
    try {
      return this.#begin(idempotencyKey).add(endpoint, key, args, options);
    } finally {
      this.flush();
    }
  }

  /** Sends the calls so far. */
  readonly flush = (): void => {
    const batch = this.#open;
    this.#open = undefined;
    batch?.linger();
    void batch?.run(0);
  };

  #begin(idempotencyKey?: string): SingleCalls {
    let errors: GpuActorsError[];
    const engine: Pick<Engine, 'runCalls' | 'callError'> = {
      runCalls: ({ words, byteLength }: CallBatch) =>
        this.#link.start({
          label: 'A batch of calls',
          fields: { op: 'calls', records: words.subarray(0, byteLength / 4), idempotencyKey },
          yields: true,
          finish(reply: { records: Int32Array; errors: GpuActorsError[] }) {
            words.set(reply.records);
            ({ errors } = reply);
          },
        }).result,
      callError: (failure) => errors[failure - 1],
    };
    void settled.then(this.flush);
    return (this.#open = new SingleCalls(engine as Engine, () => {}));
  }
}
