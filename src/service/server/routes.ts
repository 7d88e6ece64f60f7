import { STATUS_CODES, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { GpuActorsError } from '../../base/errors.js';
import { MAX_JSON_BYTES, PATHS, RESUME_HEADER } from '../protocol/terms.js';
import { quotaExceeded } from '../quota/meter.js';
import type { Lodging } from './lodging.js';
import { relay } from './relay.js';
import { digestOf } from './tenants.js';

/** What the routes need of a service. */
export interface Directory {
  readonly isDraining: boolean;
  find(tokenHash: string): Lodging | undefined;
}

/** Any other error is the request's own fault. */
const STATUSES: Record<string, number> = {
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  QUOTA_EXCEEDED: 429,
  DEVICE_ERROR: 500,
  DEVICE_LOST: 503,
  STOPPED: 503,
};

/** The token is not among them. */
const HANDSHAKE_HEADERS = ['upgrade', 'sec-websocket-key', 'sec-websocket-version', RESUME_HEADER];

class Refusal extends GpuActorsError {
  readonly status: number;

  constructor(status: number, code: string, message: string) {
    super(code, message);
    this.status = status;
  }
}

function answerFor(error: unknown): { status: number; body: string } {
  const { code, message } =
    error instanceof GpuActorsError ? error : { code: 'DEVICE_ERROR', message: 'The GPU service failed. Try again.' };
  const status = error instanceof Refusal ? error.status : (STATUSES[code] ?? 400);
  return { status, body: JSON.stringify({ error: { code, message } }) };
}

const routeOf = ({ method, url = '' }: IncomingMessage): string =>
  `${method === 'HEAD' ? 'GET' : method} ${url.split('?', 1)[0]}`;

const noSuchRoute = (): Refusal =>
  new Refusal(
    404,
    'PROTOCOL_ERROR',
    `This GPU service speaks version 1. Use one of: ${Object.values(PATHS).join(', ')}.`,
  );

function requireOpen({ isDraining }: Directory): void {
  if (isDraining) throw new GpuActorsError('STOPPED', 'The GPU service is stopping. Try again later.');
}

function authenticate(directory: Directory, { headers }: IncomingMessage): Lodging {
  const token = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
  // The time that a look-up takes can tell of a hash at most, which is no help in finding a token.
  const lodging = token === undefined ? undefined : directory.find(digestOf(token));
  if (lodging) return lodging;
  const problem = token === undefined ? 'needs a token' : 'does not know this token';
  throw new GpuActorsError('UNAUTHORIZED', `The GPU service ${problem}. Send the one that its operator gave you.`);
}

/** Hands a client's WebSocket request over to its tenant's process. */
export async function upgrade(directory: Directory, request: IncomingMessage, socket: Socket): Promise<void> {
  socket.on('error', () => socket.destroy());
  try {
    if (routeOf(request) !== `GET ${PATHS.connect}`) throw noSuchRoute();
    authenticate(directory, request).requireRoom();
    const plain = 'encrypted' in socket ? await relay(socket) : socket;
    const headers = Object.fromEntries(HANDSHAKE_HEADERS.map((name) => [name, request.headers[name] as string]));
    try {
      // Either may have changed in the meantime.
      requireOpen(directory);
      authenticate(directory, request).connect(plain, headers);
    } catch (error) {
      refuse(plain, error);
    }
  } catch (error) {
    refuse(socket, error);
  }
}

function refuse(socket: Socket, error: unknown): void {
  const { status, body } = answerFor(error);
  const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, 'Connection: close', 'Content-Type: application/json'];
  const lines = [...head, `Content-Length: ${Buffer.byteLength(body)}`, '', body];
  socket.end(lines.join('\r\n'), () => socket.destroy());
}

export async function respond(directory: Directory, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { status, body } = await answer(directory, request).catch(answerFor);
  response.statusCode = status;
  response.setHeader('Content-Type', 'application/json');
  if (status === 401) response.setHeader('WWW-Authenticate', 'Bearer');
  // What is left of a refused body is not worth reading.
  if (status !== 200 && !request.complete) response.setHeader('Connection', 'close');
  response.end(`${body}\n`);
}

async function answer(directory: Directory, request: IncomingMessage): Promise<{ status: number; body: string }> {
  const ok = (value: object) => ({ status: 200, body: JSON.stringify(value) });
  switch (routeOf(request)) {
    case 'GET /healthz':
      return ok({ status: 'alive' });
    case 'GET /readyz':
      requireOpen(directory);
      return ok({ status: 'ready' });
    case `GET ${PATHS.usage}`: {
      const lodging = authenticate(directory, request);
      return ok({ quota: lodging.quota, usage: { ...lodging.usage(), pid: undefined } });
    }
    case `POST ${PATHS.run}`:
      return run(directory, request);
    default:
      throw noSuchRoute();
  }
}

async function run(directory: Directory, request: IncomingMessage): Promise<{ status: number; body: string }> {
  const lodging = authenticate(directory, request);
  const { openDevices, requestBytes } = lodging.quota;
  if (lodging.requests >= openDevices)
    throw quotaExceeded(
      `This tenant has ${openDevices} requests under way, which is its quota's openDevices. Wait for one.`,
    );
  lodging.requests++;
  try {
    const sent = await bodyOf(request, Math.min(requestBytes, MAX_JSON_BYTES));
    requireOpen(directory);
    const { body, code } = await authenticate(directory, request).run(sent, request.headers.traceparent);
    return { status: code === undefined ? 200 : (STATUSES[code] ?? 400), body };
  } finally {
    lodging.requests--;
  }
}

async function bodyOf(request: IncomingMessage, maxBytes: number): Promise<Buffer> {
  const tooLarge = () =>
    new Refusal(413, 'QUOTA_EXCEEDED', `A request may have ${maxBytes} bytes. Send less, or use ${PATHS.connect}.`);
  if (Number(request.headers['content-length']) > maxBytes) throw tooLarge();
  const chunks: Buffer[] = [];
  let byteLength = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    if ((byteLength += chunk.length) > maxBytes) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
