// The small HTTP server behind both the dashboard and the Prometheus endpoint.

import { createHash, timingSafeEqual } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import type { Logger } from '../telemetry/logger.js';
import type { EndpointOptions } from '../telemetry/options.js';
import { authorityOf, isLoopback } from './address.js';

export interface Content {
  readonly type: string;
  readonly body: string;
}

export interface Route {
  /** It is the same for every silo, so it needs no token. */
  readonly isPublic?: boolean;
  get(query: URLSearchParams): Content | Promise<Content>;
}

export interface Site {
  /** The name of its option. */
  readonly name: string;
  readonly defaultPort: number;
  /** By path. */
  readonly routes: ReadonlyMap<string, Route>;
}

export const json = (value: object): Content => ({ type: 'application/json', body: JSON.stringify(value) });

const MAX_CONNECTIONS = 128;
/** One connection can carry many requests at once. */
const MAX_REQUESTS = 128;
const TIMEOUTS = { headersTimeout: 10_000, requestTimeout: 10_000, connectionsCheckingInterval: 2500 };
const IDLE_MS = 30_000;

const HEADERS = {
  'Cache-Control': 'no-store',
  'Content-Security-Policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'Cross-Origin-Resource-Policy': 'same-origin',
  'Referrer-Policy': 'no-referrer',
  'X-Content-Type-Options': 'nosniff',
};

/** Any other error is the silo's trouble. */
const STATUSES: Record<string, number> = {
  INVALID_ARGUMENT: 400,
  LIMIT_EXCEEDED: 400,
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  UNKNOWN_ACTOR: 404,
  PROTOCOL_ERROR: 404,
  OVERLOADED: 429,
};

/** Serves a site until `ending` fires, and gives its URL, with no path. */
export async function serve(
  site: Site,
  options: EndpointOptions,
  ending: AbortSignal,
  logger: Logger,
): Promise<string> {
  const { host = '127.0.0.1', port = site.defaultPort, token } = options;
  const cannot = ({ message }: Error): never => {
    throw invalidArgument(`${site.name}: cannot listen on ${host}, port ${port} (${message}). Give another of either.`);
  };
  // It is the address that counts, whatever its name suggests.
  const { address } = await lookup(host).catch(cannot);
  if (token === undefined && !isLoopback(address))
    throw invalidArgument(`${site.name}: ${host} is reachable from other machines. Give a token, or use 127.0.0.1.`);

  let requests = 0;
  async function answer(request: IncomingMessage): Promise<Content> {
    if (requests > MAX_REQUESTS) throw new GpuActorsError('OVERLOADED', 'Too many requests are under way. Ask later.');
    if (token === undefined) requireLoopbackName(request, host);
    const [, path, query] = /^([^?]*)\??(.*)$/s.exec(request.url ?? '')!;
    const route = ['GET', 'HEAD'].includes(request.method!) ? site.routes.get(path) : undefined;
    if (!route)
      throw new GpuActorsError(
        'PROTOCOL_ERROR',
        `There is no such page. GET one of: ${[...site.routes.keys()].join(', ')}.`,
      );
    if (!route.isPublic) requireAccess(request, token);
    return route.get(new URLSearchParams(query));
  }
  function refusalFor(error: unknown): Content & { status: number } {
    if (!(error instanceof GpuActorsError))
      logger.error({ err: error }, `A request to the ${site.name} server failed.`);
    const { code, message } =
      error instanceof GpuActorsError ? error : { code: 'DEVICE_ERROR', message: 'The request failed. See the log.' };
    return { status: STATUSES[code] ?? 503, ...json({ error: { code, message } }) };
  }

  const server = createServer(TIMEOUTS, (request, response) => {
    requests++;
    response.on('close', () => requests--);
    void answer(request)
      .then((content) => ({ status: 200, ...content }), refusalFor)
      .then(({ status, type, body }) => {
        const challenge = status === 401 && { 'WWW-Authenticate': 'Bearer' };
        response.writeHead(status, { ...HEADERS, ...challenge, 'Content-Type': type }).end(body);
      });
  });
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.setTimeout(IDLE_MS).listen(port, address), 'listening').catch(cannot);
  server.on('error', (err) => logger.warn({ err }, `The ${site.name} server did not accept a connection.`));
  const url = `http://${authorityOf(host, server)}`;
  const close = (): void => server.close().closeAllConnections();
  if (ending.aborted) close();
  else ending.addEventListener('abort', close);
  return url;
}

/** A web site can point its own name at 127.0.0.1, and its scripts could then read all this as their own. */
function requireLoopbackName({ headers }: IncomingMessage, ownHost: string): void {
  const name = (headers.host ?? '')
    .replace(/:\d+$/, '')
    .replace(/^\[(.*)\]$/, '$1')
    .toLowerCase();
  if (name === 'localhost' || name === ownHost.toLowerCase() || isLoopback(name)) return;
  throw new GpuActorsError(
    'FORBIDDEN',
    'With no token, this answers only to a loopback name. Use localhost, or set one.',
  );
}

const digestOf = (token: string): Buffer => createHash('sha256').update(token).digest();

function requireAccess({ headers }: IncomingMessage, token: string | undefined): void {
  // Another site's page could not read the answer, but could keep the device busy making it.
  if (['cross-site', 'same-site'].includes(headers['sec-fetch-site'] as string))
    throw new GpuActorsError('FORBIDDEN', "Another site's page may not ask for this. Open its address directly.");
  const given = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
  if (token === undefined || (given !== undefined && timingSafeEqual(digestOf(given), digestOf(token)))) return;
  const problem = given === undefined ? 'This needs a token' : 'That token is wrong';
  throw new GpuActorsError('UNAUTHORIZED', `${problem}. Give the one that it was started with.`);
}
