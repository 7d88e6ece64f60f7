import type { WebSocket } from 'ws';
import { every, systemClock } from '../../base/clock.js';

/** How many pings are sent before silence ends a connection. */
const PINGS = 4;
/** Pings come at least this often, which is within the idle limits of proxies and NAT. */
const MAX_PING_GAP_MS = 15_000;

/**
 * Pings the other end, and drops the connection once nothing has come from it for `silenceMs`. It counts pings and not
 * time, so a pause of this process is not held against the other. `isPaused` says that this end is not reading.
 */
export function dropWhenSilent(socket: WebSocket, silenceMs: number, isPaused = (): boolean => false): void {
  const gapMs = Math.min(silenceMs / PINGS, MAX_PING_GAP_MS);
  let silentMs = 0;
  const stopPinging = every(systemClock, gapMs, () => {
    silentMs = isPaused() ? 0 : silentMs + gapMs;
    if (silentMs > silenceMs) socket.terminate();
    else socket.ping();
  });
  for (const event of ['message', 'ping', 'pong']) socket.on(event, () => (silentMs = 0));
  socket.on('close', stopPinging);
}
