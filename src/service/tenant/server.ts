import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { WebSocketServer, type WebSocket } from 'ws';
import { every, KEEP_ALIVE, systemClock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import { revivedError } from '../../base/plain-error.js';
import { MAX_JSON_BYTES, RESUME_HEADER, type Fields, type Greeting } from '../protocol/definitions.js';
import { encodeFrame } from '../protocol/encode.js';
import { parseHead } from '../protocol/frames.js';
import { Connection } from './connection.js';
import { failProcess, tellService, TenantContext } from './context.js';
import { HEAP_BYTES, HEARTBEAT_MS, type TenantSettings, type ToTenant } from './messages.js';
import { Session } from './session.js';

/** Room for Node, a driver and the compiler, beside what the quota accounts for. */
const OVERHEAD_BYTES = HEAP_BYTES + 2 ** 30;
/** How long the last messages to clients get to leave before the process exits. */
const FLUSH_MS = 50;

const STOPPING = 'The GPU service is stopping, and did not run this. Open the device again later.';

/** Serves one tenant's connections, in its own process. */
export class TenantServer {
  readonly #context: TenantContext;
  readonly #sockets = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: MAX_JSON_BYTES });
  readonly #sessions = new Map<unknown, Session>();
  /** The session that all plain HTTP requests use. */
  #httpSession: Session | undefined;
  /** The socket that the next 'connect' message is about. */
  #newSocket: Socket | undefined;
  #heartbeatAtMs = systemClock.monotonicMs();

  constructor(settings: TenantSettings) {
    this.#context = new TenantContext(settings);
    every(systemClock, HEARTBEAT_MS, () => this.#heartbeat(), KEEP_ALIVE);
  }

  receive(message: ToTenant, socket: Socket | undefined): void {
    if (message.type === 'configure') this.#context.configure(message.settings);
    else if (message.type === 'run') this.#runOverHttp(message);
    else if (message.type === 'stop') this.#context.refusal = new GpuActorsError('STOPPED', STOPPING);
    else if (message.type === 'close') this.#close(revivedError(message.error));
    else if (message.type === 'socket') this.#newSocket = socket?.on('error', () => {});
    else this.#upgrade(message.headers);
  }

  #upgrade(headers: Record<string, string | undefined>): void {
    const stream = this.#newSocket;
    this.#newSocket = undefined;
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
      if (this.#context.refusal) throw this.#context.refusal;
      const session = resumed === undefined ? this.#newSession() : this.#resume(resumed);
      const { description: device, settings } = this.#context;
      const { graceMs, hangMs, quota } = settings;
      const silenceMs = graceMs + Math.max(hangMs, quota.runTimeMs);
      const greeting: Greeting = { session: session.id, device, graceMs, silenceMs };
      new Connection(socket, stream, session, this.#context).send({ greeting });
    } catch (error) {
      socket.send(encodeFrame({ end: error }).text);
      socket.close();
    }
  }

  #newSession(): Session {
    const session = new Session(this.#context);
    this.#sessions.set(session.id, session);
    return session;
  }

  #resume(id: string): Session {
    const session = this.#sessions.get(id);
    if (session?.isRunning) return session;
    const { graceMs, lastFailure } = this.#context.settings;
    const causes = [`it was out of reach for ${graceMs} ms`, 'the service was restarted'];
    if (lastFailure) causes.unshift(`this tenant's process ${lastFailure}`);
    throw new GpuActorsError(
      'DEVICE_LOST',
      `The GPU service has freed all that this client held, because ${causes.join(', or ')}. Open the device again.`,
    );
  }

  #runOverHttp({ id, body, traceparent }: Extract<ToTenant, { type: 'run' }>): void {
    const send = ({ value, error }: Fields): void => {
      const { code, message, reason } = (error ?? {}) as Partial<GpuActorsError>;
      const { text } = encodeFrame(error ? { error: { code, message, reason } } : (value as Fields), true);
      tellService({ type: 'reply', id, body: text, code });
    };
    try {
      const refusal = this.#context.refusal ?? this.#context.meter.admit(body.length);
      if (refusal) throw refusal;
      const head = { ...parseHead(body), op: 'run', traceparent };
      if (!this.#httpSession?.isRunning) this.#httpSession = this.#newSession();
      this.#httpSession.submit({ head, parts: [], byteLength: body.length }, { send, room: () => undefined });
    } catch (error) {
      send({ error });
    }
  }

  /** Reports to the service, and checks the process's memory and each session's time. */
  #heartbeat(): void {
    const { meter, kernels, requests, settings, refusal } = this.#context;
    const nowMs = systemClock.monotonicMs();
    const blockedMs = nowMs - this.#heartbeatAtMs - HEARTBEAT_MS;
    this.#heartbeatAtMs = nowMs;
    for (const session of this.#sessions.values()) {
      session.checkTime(blockedMs);
      if (!session.isOver) continue;
      this.#sessions.delete(session.id);
      void session.stop().then(() => this.#context.collectSoon());
    }
    const usage = { ...meter.usage(), compiledKernels: kernels.compiled };
    const isFinished = refusal !== undefined && [...this.#sessions.values()].every(({ isQuiet }) => isQuiet);
    tellService({ type: 'heartbeat', usage, report: requests?.take(), isFinished });
    const { memoryBytes, requestBytes } = settings.quota;
    if (process.memoryUsage.rss() > 2 * Math.max(memoryBytes, usage.memoryBytes) + 4 * requestBytes + OVERHEAD_BYTES)
      failProcess("took too much of the server's memory");
  }

  /** Gives every client the error, and exits. */
  #close(error: GpuActorsError): void {
    for (const session of this.#sessions.values()) session.close(error);
    systemClock.after(FLUSH_MS, () => process.kill(process.pid, 'SIGKILL'));
  }
}
