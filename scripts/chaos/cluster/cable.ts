import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';

/** A TCP proxy between one process and the NATS servers, so that their link can be cut. */
export class Cable {
  readonly servers: string[] = [];
  readonly #listeners: Server[] = [];
  readonly #sockets = new Set<Socket>();
  #isCut = false;

  static async to(ports: readonly number[]): Promise<Cable> {
    const cable = new Cable();
    for (const port of ports) {
      const listener = createServer({ noDelay: true }, (near) =>
        cable.#join(near, connect({ port, host: '127.0.0.1', noDelay: true })),
      );
      await once(listener.listen(0, '127.0.0.1'), 'listening');
      cable.#listeners.push(listener);
      cable.servers.push(`nats://127.0.0.1:${(listener.address() as AddressInfo).port}`);
    }
    return cable;
  }

  /** From now on bytes vanish, and neither end is told. */
  cut(): void {
    this.#isCut = true;
  }

  /** Lets bytes through again, and ends the connections, since they have lost some. */
  mend(): void {
    this.#isCut = false;
    for (const socket of this.#sockets) socket.destroy();
  }

  close(): void {
    this.mend();
    for (const listener of this.#listeners) listener.close();
  }

  #join(near: Socket, far: Socket): void {
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      this.#sockets.add(from);
      from.on('data', (bytes) => this.#isCut || to.write(bytes));
      from.on('error', () => {});
      from.on('close', () => (this.#sockets.delete(from), this.#isCut || to.destroy()));
    }
  }
}
