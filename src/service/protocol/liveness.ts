import type { WebSocket } from 'ws';

const PINGS = 4;
/** Below the idle limits of proxies and address translators. */
const MAX_PING_GAP_MS = 15_000;

/**
 * Pings the other end, and drops the connection once nothing has come from it for `silenceMs`. It counts pings and not
 * time, so a pause of this process is not held against the other. `isExcused` says that this end is not listening.
 */
export function dropWhenSilent(socket: WebSocket, silenceMs: number, isExcused = (): boolean => false): void {
  const gapMs = Math.min(silenceMs / PINGS, MAX_PING_GAP_MS);
  let silentMs = 0;
  const timer = setInterval(() => {
    silentMs = isExcused() ? 0 : silentMs + gapMs;
    if (silentMs > silenceMs) socket.terminate();
    else socket.ping();
  }, gapMs).unref();
  for (const event of ['message', 'ping', 'pong']) socket.on(event, () => (silentMs = 0));
  socket.on('close', () => clearInterval(timer));
}
