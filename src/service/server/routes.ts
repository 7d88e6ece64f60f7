// The GPU service's HTTP routes, and the upgrade to a WebSocket.

import { IncomingMessage, STATUS_CODES, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { GpuActorsError } from '../../base/errors.js';
import type { Lifecycle } from '../../base/lifecycle.js';
import { bearerTokenOf } from '../http.js';
import { MAX_JSON_BYTES, PATHS, RESUME_HEADER } from '../protocol/definitions.js';
import { quotaExceeded } from '../quota/meter.js';
import { relay } from './relay.js';
import type { TenantSupervisor } from './supervisor.js';
import { digestOf } from './tenants.js';

/** What the routes need of a service. */
interface RoutedService {
  readonly lifecycle: Lifecycle;
  readonly byTokenHash: ReadonlyMap<string, TenantSupervisor>;
}

type Reply = { status: number; body: string };

const MAX_WAITING_SOCKETS = 64;
const FAILED = 'The GPU service failed. Try again.';
const NO_ROUTE = `This GPU service speaks version 1. Use one of: ${Object.values(PATHS).join(', ')}.`;

/** The HTTP status of each error code. Any other is the request's own fault, and gets 400. */
const STATUSES: Record<string, number> = {
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  QUOTA_EXCEEDED: 429,
  DEVICE_ERROR: 500,
  DEVICE_LOST: 503,
  STOPPED: 503,
};

/** The headers that a tenant's process gets. The token is not among them. */
const HANDSHAKE_HEADERS = ['upgrade', 'sec-websocket-key', 'sec-websocket-version', RESUME_HEADER];

/** For an error whose status is not its code's usual one. */
const withStatus = (status: number, error: GpuActorsError): GpuActorsError => Object.assign(error, { status });

function replyTo(error: unknown): Reply {
  const known = error instanceof GpuActorsError ? error : new GpuActorsError('DEVICE_ERROR', FAILED);
  const { code, message, status = STATUSES[code] ?? 400 } = known as GpuActorsError & { status?: number };
  return { status, body: JSON.stringify({ error: { code, message } }) };
}

const routeOf = ({ method, url = '' }: IncomingMessage): string =>
  `${method === 'HEAD' ? 'GET' : method} ${url.split('?', 1)[0]}`;

const noSuchRoute = (): GpuActorsError => withStatus(404, new GpuActorsError('PROTOCOL_ERROR', NO_ROUTE));

function requireRunning({ lifecycle }: RoutedService): void {
  if (!lifecycle.isRunning) throw new GpuActorsError('STOPPED', 'The GPU service is stopping. Try again later.');
}

function authenticate(service: RoutedService, request: IncomingMessage): TenantSupervisor {
  const token = bearerTokenOf(request);
  // Timing the look-up can reveal a hash at most, which is no help in finding a token.
  const supervisor = token === undefined ? undefined : service.byTokenHash.get(digestOf(token));
  if (supervisor) return supervisor;
  const problem = token === undefined ? 'needs a token' : 'does not know this token';
  throw new GpuActorsError('UNAUTHORIZED', `The GPU service ${problem}. Send the one that its operator gave you.`);
}

/**
 * A request that counts as an upgrade only on the WebSocket's route. Node would otherwise take any that offers one out
 * of HTTP's hands, and Java's client offers `h2c` with each. Node sets and then reads `upgrade` to decide.
 */
export class ServiceRequest extends IncomingMessage {
  declare private offersUpgrade: boolean;

  get upgrade(): boolean {
    return this.offersUpgrade && routeOf(this) === `GET ${PATHS.connect}`;
  }

  set upgrade(isOffered: boolean) {
    this.offersUpgrade = isOffered;
  }
}

/** Hands a client's WebSocket request over to its tenant's process. */
export async function upgrade(service: RoutedService, request: IncomingMessage, socket: Socket): Promise<void> {
  socket.on('error', () => socket.destroy());
  let plain = socket;
  try {
    if (authenticate(service, request).waitingSockets >= MAX_WAITING_SOCKETS)
      throw quotaExceeded(`This tenant has ${MAX_WAITING_SOCKETS} connections waiting already. Try again later.`);
    if ('encrypted' in socket) plain = await relay(socket);
    const headers = Object.fromEntries(HANDSHAKE_HEADERS.map((name) => [name, request.headers[name] as string]));
    // The service may have begun to stop, or the token have been revoked, while the relay was set up.
    requireRunning(service);
    authenticate(service, request).useProcess().connect(plain, headers);
  } catch (error) {
    refuse(plain, error);
  }
}

function refuse(socket: Socket, error: unknown): void {
  const { status, body } = replyTo(error);
  const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, 'Connection: close', 'Content-Type: application/json'];
  const lines = [...head, `Content-Length: ${Buffer.byteLength(body)}`, '', body];
  socket.end(lines.join('\r\n'), () => socket.destroy());
}

export async function respond(service: RoutedService, response: ServerResponse): Promise<void> {
  const { status, body } = await answer(service, response.req).catch(replyTo);
  response.statusCode = status;
  response.setHeader('Content-Type', 'application/json');
  if (status === 401) response.setHeader('WWW-Authenticate', 'Bearer');
  // Closing saves reading the rest of a refused request's body.
  if (status !== 200 && !response.req.complete) response.setHeader('Connection', 'close');
  response.end(`${body}\n`);
}

async function answer(service: RoutedService, request: IncomingMessage): Promise<Reply> {
  const ok = (value: object) => ({ status: 200, body: JSON.stringify(value) });
  switch (routeOf(request)) {
    case 'GET /healthz':
      return ok({ status: 'alive' });
    case 'GET /readyz':
      requireRunning(service);
      return ok({ status: 'ready' });
    case `GET ${PATHS.usage}`: {
      const supervisor = authenticate(service, request);
      return ok({ quota: supervisor.quota, usage: { ...supervisor.usage(), pid: undefined } });
    }
    case `POST ${PATHS.run}`:
      return run(service, request);
    default:
      throw noSuchRoute();
  }
}

async function run(service: RoutedService, request: IncomingMessage): Promise<Reply> {
  const supervisor = authenticate(service, request);
  const { openDevices, requestBytes } = supervisor.quota;
  if (supervisor.httpRequests >= openDevices)
    throw quotaExceeded(
      `This tenant has ${openDevices} requests under way, which is its quota's openDevices. Wait for one.`,
    );
  supervisor.httpRequests++;
  try {
    const sent = await bodyOf(request, Math.min(requestBytes, MAX_JSON_BYTES));
    requireRunning(service);
    const { body, code } = await authenticate(service, request).useProcess().run(sent, request.headers.traceparent);
    return { status: code === undefined ? 200 : (STATUSES[code] ?? 400), body };
  } finally {
    supervisor.httpRequests--;
  }
}

async function bodyOf(request: IncomingMessage, maxBytes: number): Promise<Buffer> {
  const tooLarge = () =>
    withStatus(413, quotaExceeded(`A request may have ${maxBytes} bytes. Send less, or use ${PATHS.connect}.`));
  if (Number(request.headers['content-length']) > maxBytes) throw tooLarge();
  const chunks: Buffer[] = [];
  let byteLength = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    if ((byteLength += chunk.length) > maxBytes) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
