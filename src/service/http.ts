// What the GPU service's HTTP server shares with the dashboard's.

import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { BlockList, isIP, isIPv6, type AddressInfo, type Server } from 'node:net';
import { invalidArgument } from '../base/errors.js';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export const isLoopback = (address: string): boolean =>
  isIP(address) !== 0 && LOOPBACK.check(address, isIPv6(address) ? 'ipv6' : 'ipv4');

export const bearerTokenOf = ({ headers }: IncomingMessage): string | undefined =>
  /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];

/**
 * Starts a server listening, and gives its `host:port` for a URL. `name` is what errors call it. `loopbackOnly` is
 * given for a server that other machines must not reach, and tells the user what to do about that.
 */
export async function listen(
  server: Server,
  name: string,
  { host = '127.0.0.1', port, loopbackOnly }: { host?: string; port: number; loopbackOnly: string | undefined },
): Promise<string> {
  const fail = ({ message }: Error): never => {
    throw invalidArgument(`${name}: cannot listen on ${host}, port ${port} (${message}). Give another of either.`);
  };
  // The address decides, since a name such as localhost may resolve to anything.
  const { address } = await lookup(host).catch(fail);
  if (loopbackOnly && !isLoopback(address))
    throw invalidArgument(`${name}: ${host} is reachable from other machines. ${loopbackOnly}`);
  await once(server.listen(port, address), 'listening').catch(fail);
  return `${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
}
