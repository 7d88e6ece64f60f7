import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { WebSocketServer, type WebSocket } from 'ws';
import { GpuActorsError } from '../../base/errors.js';
import { encodeFrame } from '../protocol/encode.js';
import { parseHead } from '../protocol/frames.js';
import { MAX_JSON_BYTES, RESUME_HEADER, type Fields, type Greeting } from '../protocol/terms.js';
import { Connection } from './connection.js';
import {
  HEAP_BYTES,
  PULSE_MS,
  type Farewell,
  type FromTenant,
  type TenantSettings,
  type ToTenant,
} from './messages.js';
import { Session } from './session.js';
import { Tenancy } from './tenancy.js';

/** Room for Node, a driver and the compiler, beside what the quota accounts for. */
const OVERHEAD_BYTES = HEAP_BYTES + 2 ** 30;
const FLUSH_MS = 50;

const stopping = (): GpuActorsError =>
  new GpuActorsError('STOPPED', 'The GPU service is stopping, and did not run this. Open the device again later.');

/** Serves one tenant's connections, in its own process. */
export class Host {
  readonly #tenancy: Tenancy;
  readonly #tell: (news: FromTenant) => void;
  readonly #sockets = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: MAX_JSON_BYTES });
  readonly #sessions = new Map<unknown, Session>();
  readonly #hung = new Set<Session>();
  /** The one that all plain HTTP requests use. */
  #shared: Session | undefined;
  #arrival: Socket | undefined;
  #pulsedAt = performance.now();
  #isDraining = false;

  constructor(settings: TenantSettings, tell: (news: FromTenant) => void) {
    this.#tenancy = new Tenancy(settings);
    this.#tell = tell;
    setInterval(() => this.#pulse(), PULSE_MS);
  }

  receive(message: ToTenant, socket: Socket | undefined): void {
    if (message.type === 'configure') this.#tenancy.configure(message.settings);
    else if (message.type === 'run') this.#runOnce(message);
    else if (message.type === 'drain') this.#drain();
    else if (message.type === 'end') this.#end(message.farewell);
    else if (message.type === 'socket') this.#arrival = socket?.on('error', () => {});
    else this.#upgrade(message.headers);
  }

  #upgrade(headers: Record<string, string | undefined>): void {
    const stream = this.#arrival;
    this.#arrival = undefined;
    if (!stream) return;
    const request = { method: 'GET', headers } as IncomingMessage;
    this.#sockets.handleUpgrade(request, stream, Buffer.alloc(0), (socket) =>
      this.#connect(socket, stream, headers[RESUME_HEADER]),
    );
  }

  #connect(socket: WebSocket, stream: Socket, resumed: string | undefined): void {
    // A close event follows every error.
    socket.on('error', () => {});
    try {
      const session = resumed === undefined ? this.#newSession() : this.#resume(resumed);
      const { description: device, settings } = this.#tenancy;
      const { graceMs, hangMs, quota } = settings;
      const silenceMs = graceMs + Math.max(hangMs, quota.runTimeMs);
      const greeting: Greeting = { session: session.id, device, graceMs, silenceMs };
      new Connection(socket, stream, session, this.#tenancy).send({ greeting });
    } catch (error) {
      socket.send(encodeFrame({ end: error }).text);
      socket.close();
    }
  }

  #newSession(): Session {
    if (this.#isDraining) throw stopping();
    const session = new Session(this.#tenancy, () => this.#tell({ type: 'failed', reason: 'faulted the device' }));
    this.#sessions.set(session.id, session);
    return session;
  }

  #resume(id: string): Session {
    if (this.#isDraining) throw stopping();
    const session = this.#sessions.get(id);
    if (session && !session.isClosed) return session;
    const { graceMs, lastEnding } = this.#tenancy.settings;
    const causes = [`it was out of reach for ${graceMs} ms`, 'the service was restarted'];
    if (lastEnding) causes.unshift(`this tenant's process ${lastEnding}`);
    throw new GpuActorsError(
      'DEVICE_LOST',
      `The GPU service has freed all that this client held, because ${causes.join(', or ')}. Open the device again.`,
    );
  }

  #runOnce({ id, body, traceparent }: Extract<ToTenant, { type: 'run' }>): void {
    const send = ({ value, error }: Fields): void => {
      const { code, message, reason } = (error ?? {}) as Partial<GpuActorsError>;
      const { text } = encodeFrame(error ? { error: { code, message, reason } } : (value as Fields), true);
      this.#tell({ type: 'ran', id, body: text, code });
    };
    try {
      const refusal = this.#isDraining ? stopping() : this.#tenancy.meter.admit(body.length);
      if (refusal) throw refusal;
      const head = { ...parseHead(body), op: 'run', traceparent };
      if (!this.#shared || this.#shared.isClosed) this.#shared = this.#newSession();
      this.#shared.submit({ head, parts: [], byteLength: body.length }, { send, room: () => undefined });
    } catch (error) {
      send({ error });
    }
  }

  #pulse(): void {
    const { meter, kernels, requests, settings } = this.#tenancy;
    const now = performance.now();
    const blockedMs = now - this.#pulsedAt - PULSE_MS;
    this.#pulsedAt = now;
    for (const session of this.#sessions.values()) this.#review(session, blockedMs);
    this.#tell({ type: 'pulse', usage: { ...meter.usage(), compiledKernels: kernels.compiled } });
    const served = requests?.take();
    if (served) this.#tell({ type: 'served', served });
    const { memoryBytes, requestBytes } = settings.quota;
    const heldBytes = Math.max(memoryBytes, meter.usage().memoryBytes);
    if (process.memoryUsage.rss() > 2 * heldBytes + 4 * requestBytes + OVERHEAD_BYTES)
      this.#tell({ type: 'failed', reason: "took too much of the server's memory" });
    const isQuiet = ({ isIdle, connection }: Session): boolean => isIdle && (connection?.isQuiet ?? true);
    if (this.#isDraining && [...this.#sessions.values()].every(isQuiet)) this.#tell({ type: 'drained' });
  }

  #review(session: Session, blockedMs: number): void {
    if (session.checkTime(blockedMs) === 'hung') {
      this.#hung.add(session);
      this.#tell({ type: 'failed', reason: 'hung in work that could not be stopped' });
    }
    const isUnwanted = !session.connection && performance.now() - session.usedAt > this.#tenancy.settings.graceMs;
    if (session.isIdle && (session.isClosed || isUnwanted)) {
      this.#sessions.delete(session.id);
      // The CPU device's memory goes back to the system only when it is collected.
      void session.close().then(() => this.#tenancy.collectSoon());
    }
  }

  #drain(): void {
    this.#isDraining = true;
    for (const { connection } of this.#sessions.values()) if (connection) connection.refusal = stopping();
  }

  #end({ code, message }: Farewell): void {
    const error = new GpuActorsError(code, message);
    const hung = new GpuActorsError(
      'DEVICE_LOST',
      "This call ran past the tenant's time limit and could not be stopped, so the service ended the tenant's process " +
        'and freed all that it held. Open the device again, and make the call shorter.',
    );
    for (const session of this.#sessions.values()) {
      session.abandon(this.#hung.has(session) ? hung : error, error);
      session.connection?.end(error);
    }
    setTimeout(() => process.kill(process.pid, 'SIGKILL'), FLUSH_MS);
  }
}
