import { BlockList, isIP, isIPv6, type AddressInfo, type Server } from 'node:net';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export const isLoopback = (address: string): boolean =>
  isIP(address) !== 0 && LOOPBACK.check(address, isIPv6(address) ? 'ipv6' : 'ipv4');

/** The host and port of a server that is listening, as a URL has them. */
export const authorityOf = (host: string, server: Server): string =>
  `${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
