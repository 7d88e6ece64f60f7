// The small HTTP server behind both the dashboard and the Prometheus endpoint.

import { createHash, timingSafeEqual } from 'node:crypto';
import { createServer, type IncomingMessage } from 'node:http';
import { GpuActorsError } from '../base/errors.js';
import { bearerTokenOf, isLoopback, listen } from '../service/http.js';
import type { Logger } from '../telemetry/logger.js';
import type { EndpointOptions } from '../telemetry/options.js';

export interface Body {
  readonly type: string;
  readonly body: string;
}

export interface Route {
  /** Whether it needs no token, as is right for a file that is the same for every silo. */
  readonly isPublic?: boolean;
  get(query: URLSearchParams): Body | Promise<Body>;
}

export interface Site {
  /** The name of the option that turns it on. */
  readonly name: string;
  readonly defaultPort: number;
  /** The routes, by path. */
  readonly routes: ReadonlyMap<string, Route>;
}

export const json = (value: object): Body => ({ type: 'application/json', body: JSON.stringify(value) });

const MAX_CONNECTIONS = 128;
/** Requests are limited apart from connections, since one connection can pipeline many. */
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

/** The HTTP status of each error code. Any other is not the request's fault, and gets 503. */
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
  const paths = [...site.routes.keys()].join(', ');
  let requests = 0;
  async function answer(request: IncomingMessage): Promise<Body> {
    if (requests > MAX_REQUESTS) throw new GpuActorsError('OVERLOADED', 'Too many requests are under way. Ask later.');
    if (token === undefined) requireLoopbackName(request, host);
    const [, path, query] = /^([^?]*)\??(.*)$/s.exec(request.url ?? '')!;
    const route = ['GET', 'HEAD'].includes(request.method!) ? site.routes.get(path) : undefined;
    if (!route) throw new GpuActorsError('PROTOCOL_ERROR', `There is no such page. GET one of: ${paths}.`);
    if (!route.isPublic) requireAccess(request, token);
    return route.get(new URLSearchParams(query));
  }
  function refusalFor(error: unknown): Body & { status: number } {
    if (!(error instanceof GpuActorsError))
      logger.error({ err: error }, `A request to the ${site.name} server failed.`);
    const { code, message } =
      error instanceof GpuActorsError ? error : { code: 'DEVICE_ERROR', message: 'The request failed. See the log.' };
    return { status: STATUSES[code] ?? 503, ...json({ error: { source: 'gpu-actors', code, message } }) };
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
  const loopbackOnly = token === undefined ? 'Give a token, or use 127.0.0.1.' : undefined;
  const authority = await listen(server.setTimeout(IDLE_MS), site.name, { host, port, loopbackOnly });
  server.on('error', (err) => logger.warn({ err }, `The ${site.name} server did not accept a connection.`));
  const close = (): void => server.close().closeAllConnections();
  if (ending.aborted) close();
  else ending.addEventListener('abort', close);
  return `http://${authority}`;
}

/** Stops DNS rebinding: a web site can point its own name at 127.0.0.1, and its scripts could then read this server. */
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

function requireAccess(request: IncomingMessage, token: string | undefined): void {
  // Another site's page could not read the answer, but could keep the device busy making it.
  if (['cross-site', 'same-site'].includes(request.headers['sec-fetch-site'] as string))
    throw new GpuActorsError('FORBIDDEN', "Another site's page may not ask for this. Open its address directly.");
  const given = bearerTokenOf(request);
  if (token === undefined || (given !== undefined && timingSafeEqual(digestOf(given), digestOf(token)))) return;
  const problem = given === undefined ? 'This needs a token' : 'Wrong token';
  throw new GpuActorsError('UNAUTHORIZED', `${problem}. Give the one that it was started with.`);
}
