import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { invalidArgument } from '../../base/errors.js';
import { authorityOf, isLoopback } from '../../dashboard/address.js';
import type { ServiceOptions } from './types.js';

/** A client that has not shown a token holds nothing for longer than this. */
const HEADERS_MS = 10_000;
const MAX_CONNECTIONS = 10_000;

type Where = Pick<ServiceOptions, 'host' | 'port' | 'tls' | 'behindProxy'>;

/** `prepare` adds the handlers. */
export async function listen(where: Where, prepare: (server: Server) => void, headersMs = HEADERS_MS) {
  const { host = '127.0.0.1', port = 7070, tls, behindProxy } = where;
  const cannot = (cause: Error): never => {
    throw invalidArgument(
      `Cannot listen on ${host}, port ${port} (${cause.message}). Check them, and any certificate.`,
    );
  };
  if (typeof host !== 'string' || host === '') throw invalidArgument('The host is empty. Give a name or an address.');
  if (tls !== undefined && !(tls?.cert && tls.key))
    throw invalidArgument('TLS needs both a cert and a key. Give them.');
  // It is the address that counts, whatever its name suggests.
  const { address } = await lookup(host).catch(cannot);
  if (!tls && behindProxy !== true && !isLoopback(address)) {
    throw invalidArgument(
      `${host} is reachable from other machines, so tokens would travel in the clear. Give a TLS certificate and ` +
        'key, or say that the service is behind a proxy that ends TLS (--behind-proxy).',
    );
  }
  const timeouts = {
    headersTimeout: headersMs,
    requestTimeout: 6 * headersMs,
    connectionsCheckingInterval: headersMs / 4,
  };
  try {
    const server = tls
      ? createSecureServer({ ...timeouts, cert: tls.cert, key: tls.key, handshakeTimeout: headersMs })
      : createServer(timeouts);
    server.maxConnections = MAX_CONNECTIONS;
    prepare(server);
    await once(server.listen(port, address), 'listening');
    return { server, url: `${tls ? 'https' : 'http'}://${authorityOf(host, server)}` };
  } catch (cause) {
    return cannot(cause as Error);
  }
}
