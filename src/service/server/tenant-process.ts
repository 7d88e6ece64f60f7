import type { ChildProcess } from 'node:child_process';
import type { Socket } from 'node:net';
import { KEEP_ALIVE, systemClock } from '../../base/clock.js';
import type { PlainError } from '../../base/plain-error.js';
import { HEARTBEAT_MS, type FromTenant, type HttpReply } from '../tenant/messages.js';
import type { ProcessUsage, TenantSettings, ToTenant } from '../tenant/messages.js';
import type { RequestReport } from '../tenant/request-log.js';
import { startTenantProgram, type TenantProgram } from './tenant-program.js';

/** How long a new process has to send its first heartbeat. */
const START_MS = 60_000;
/** How long a process that is being closed has to tell its clients why. */
const CLOSE_MS = 1000;

export const STOPPED = { code: 'STOPPED', message: 'The GPU service has stopped. Open the device again later.' };

interface ProcessEvents {
  onReport(report: RequestReport): void;
  /** The process takes no more work. Unless it was asked to end, `failure` completes "its process …". */
  onClose(failure: string | undefined): void;
}

/** The service's end of one child process of a tenant, from its start until it exits. */
export class TenantProcess {
  readonly exited: Promise<void>;
  /** From the latest heartbeat. */
  usage: ProcessUsage | undefined;
  /** Clients' sockets that the process has not taken yet. */
  readonly waitingSockets = new Set<Socket>();
  readonly #child: ChildProcess;
  readonly #events: ProcessEvents;
  readonly #runs = new Map<number, (reply: HttpReply) => void>();
  #nextRun = 0;
  #silentMs = 0;
  /** What its clients are told, once it has been closed. */
  #closedWith: PlainError | undefined;

  constructor(program: TenantProgram, events: ProcessEvents) {
    this.#events = events;
    this.#child = startTenantProgram(program);
    this.#child.on('message', (message: FromTenant) => this.#receive(message));
    this.exited = new Promise((resolve) => {
      const onExit = (how: string): void => (this.#exit(how), resolve());
      this.#child.on('exit', (code, signal) => onExit(`crashed (${signal ?? `status ${code}`})`));
      this.#child.on('error', ({ message }) => this.#child.pid === undefined && onExit(`could not start (${message})`));
    });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** This has to be its first message. */
  configure(settings: TenantSettings): void {
    this.#send({ type: 'configure', settings });
  }

  /** Hands a client's socket over, so that its bytes no longer pass through the service's own process. */
  connect(socket: Socket, headers: Record<string, string | undefined>): void {
    this.waitingSockets.add(socket);
    this.#child.send({ type: 'socket' } satisfies ToTenant, socket, (error) => {
      this.waitingSockets.delete(socket);
      if (error) socket.destroy();
    });
    // Node discards the socket's bytes until the other process has it, and holds this message back until then.
    this.#send({ type: 'connect', headers });
  }

  /** Runs the kernel in the body of a plain HTTP request. */
  run(body: Buffer, traceparent: unknown): Promise<HttpReply> {
    const id = this.#nextRun++;
    this.#send({ type: 'run', id, body, traceparent });
    return new Promise((resolve) => this.#runs.set(id, resolve));
  }

  /** Settles once the process has finished what it was sent, and has exited. */
  stop(): Promise<void> {
    this.#send({ type: 'stop' });
    return this.exited;
  }

  /** Called once in each heartbeat period. It kills a process that has been silent for too long, as a stuck one is. */
  checkHeartbeat(maxSilenceMs: number): void {
    const limitMs = this.usage ? maxSilenceMs : START_MS;
    if ((this.#silentMs += HEARTBEAT_MS) <= limitMs) return;
    this.#fail(`did not answer for ${limitMs} ms`);
    this.#child.kill('SIGKILL');
  }

  /** Has the process give its clients `error` and exit, and kills it if it does not. */
  close(error: PlainError, failure?: string): void {
    if (this.#closedWith) return;
    this.#closedWith = error;
    this.#events.onClose(failure);
    this.#send({ type: 'close', error });
    void this.exited.then(systemClock.after(CLOSE_MS, () => this.#child.kill('SIGKILL'), KEEP_ALIVE));
  }

  #send(message: ToTenant): void {
    // A send fails only if the process is gone, which its exit event reports.
    this.#child.send(message, () => {});
  }

  #fail(failure: string): void {
    const message = `This tenant's process on the GPU service ${failure}, and all that it held is gone. Open the device again.`;
    this.close({ code: 'DEVICE_LOST', message }, failure);
  }

  #receive(message: FromTenant): void {
    this.#silentMs = 0;
    if (message.type === 'heartbeat') {
      this.usage = message.usage;
      if (message.report) this.#events.onReport(message.report);
      if (message.isFinished) this.close(STOPPED);
    } else if (message.type === 'reply') {
      this.#runs.get(message.id)?.(message);
      this.#runs.delete(message.id);
    } else this.#fail(message.failure);
  }

  #exit(how: string): void {
    this.#fail(how);
    const error = this.#closedWith!;
    for (const answer of this.#runs.values()) answer({ body: JSON.stringify({ error }), code: error.code });
    this.#runs.clear();
    for (const socket of this.waitingSockets) socket.destroy();
  }
}
