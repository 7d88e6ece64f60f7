// Opens a WebSocket to a GPU service.

import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { WebSocket } from 'ws';
import { KEEP_ALIVE, systemClock } from '../../base/clock.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { decodeHead } from '../protocol/decode.js';
import { parseHead } from '../protocol/frames.js';
import { PATHS, protocolError, RESUME_HEADER, type Greeting } from '../protocol/definitions.js';

/** Long enough for the service to start a process on a busy machine. */
const HANDSHAKE_MS = 30_000;
const MAX_REFUSAL_BYTES = 4096;

export interface Address {
  /** The service's URL, as errors show it. */
  readonly name: string;
  readonly token: string;
}

/** A WebSocket on which the service has sent its greeting. `stream` is what it runs on. */
export interface OpenSocket {
  readonly address: Address;
  readonly socket: WebSocket;
  readonly stream: Socket;
  readonly greeting: Greeting;
}

/** Checks a service's URL and token. No error shows the token, or a part of a URL in which one might have been put. */
export function addressOf(name: string, token: unknown = process.env.GPU_ACTORS_TOKEN): Address {
  const url = URL.canParse(name) ? new URL(name) : undefined;
  if (!url || url.username || url.password || url.search || url.hash) {
    throw invalidArgument(
      "The device's URL is malformed, or has a user, a query or a fragment. Give one such as https://gpu-box:7070, " +
        'and pass the token as `token` or in GPU_ACTORS_TOKEN.',
    );
  }
  const base = url.href.replace(/\/$/, '');
  if (token === undefined || token === '')
    throw new GpuActorsError('UNAUTHORIZED', `${base} needs a token. Pass it as \`token\`, or set GPU_ACTORS_TOKEN.`);
  if (typeof token !== 'string' || !/^[!-~]+$/.test(token))
    throw invalidArgument('The token is not ASCII text without spaces. Check it for a line break.');
  return { name: base, token };
}

/** WebSocket masking only protects proxies from web pages. A mask of zeros saves a pass over all the data. */
export const SOCKET_OPTIONS = { perMessageDeflate: false, generateMask: (mask: Buffer): void => void mask.fill(0) };

/** Opens a session, or resumes one. It rejects with the service's error, or `DEVICE_NOT_FOUND` if none answered. */
export function dial(address: Address, session?: string): Promise<OpenSocket> {
  const { name, token } = address;
  return new Promise<OpenSocket>((resolve, reject) => {
    const headers = { authorization: `Bearer ${token}`, ...(session && { [RESUME_HEADER]: session }) };
    const socket = new WebSocket(name + PATHS.connect, { ...SOCKET_OPTIONS, headers, maxPayload: 2 ** 29 });
    const onSilence = (): void => unreachable(`no answer in ${HANDSHAKE_MS} ms`);
    const cancelTimer = systemClock.after(HANDSHAKE_MS, onSilence, KEEP_ALIVE);
    let stream: Socket;

    function fail(error: Error): void {
      cancelTimer();
      reject(error);
      socket.terminate();
    }
    function unreachable(why: string, cause?: Error): void {
      const message = `No GPU service could be reached at ${name} (${why}). Check the address, and that it is running.`;
      fail(new GpuActorsError('DEVICE_NOT_FOUND', message, { cause }));
    }

    socket.on('upgrade', (response) => (stream = response.socket));
    socket.on('error', (cause: NodeJS.ErrnoException) => unreachable(cause.message || String(cause.code), cause));
    socket.on('close', () => unreachable('the connection was closed'));
    socket.on('unexpected-response', (_, response) => {
      void refusalIn(response).then((error) => (error ? fail(error) : unreachable(`HTTP ${response.statusCode}`)));
    });
    socket.once('message', (text: Buffer) => {
      try {
        const { greeting, end } = decodeHead({ head: parseHead(text), parts: [] });
        if (!greeting) throw end instanceof GpuActorsError ? end : protocolError(`${name} sent no greeting`);
        cancelTimer();
        resolve({ address, socket, stream, greeting: greeting as Greeting });
      } catch (error) {
        fail(error as Error);
      }
    });
  });
}

/** Reads the error in a refused upgrade. It gives nothing for an answer that is not a service's, such as a proxy's. */
async function refusalIn(response: IncomingMessage): Promise<GpuActorsError | undefined> {
  try {
    let body = '';
    for await (const chunk of response) if ((body += chunk).length > MAX_REFUSAL_BYTES) return undefined;
    const { code, message } = JSON.parse(body).error;
    return typeof code === 'string' && typeof message === 'string' ? new GpuActorsError(code, message) : undefined;
  } catch {
    return undefined;
  }
}
