import type { isToken } from '../../telemetry/options.js';
import type { Page } from './dom.js';

/** What came of a request: the server's value, the server's own error, or why there was no answer from it. */
export interface Outcome<T> {
  readonly value?: T;
  readonly error?: string;
  readonly silence?: string;
  /** The server wants a token, and the form for that is now shown. */
  readonly isLocked?: boolean;
}

/** Asks for a path whose value always has `field`. */
export type Ask = <T>(path: string, field: keyof T & string) => Promise<Outcome<T>>;

/** Gives the function that asks the server, and runs the form for its token. `onToken` is called with each new one. */
export function requester(
  { browser, at, setText, onSubmit }: Page,
  canBeToken: typeof isToken,
  onToken: () => void,
): Ask {
  const TIMEOUT_MS = 15_000;
  const WRONG = 'Wrong token. Give the one that it was started with.';
  const { sessionStorage } = browser;
  const stored = sessionStorage.getItem('token');
  let token = canBeToken(stored) ? stored : undefined;

  onSubmit('login', () => {
    const given = at('token').value.trim();
    at('token').value = '';
    // What cannot be a token is never sent, since it may be too long for a header, or have characters that none can hold.
    setText('refusal', canBeToken(given) ? '' : WRONG);
    if (!canBeToken(given)) return;
    token = given;
    onToken();
  });

  const ask: Ask = async (path, field) => {
    const sent = token;
    const headers: Record<string, string> = sent ? { Authorization: `Bearer ${sent}` } : {};
    const response = await fetch(path, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => undefined);
    const body = (await response?.json().catch(() => undefined)) as Record<string, unknown> | undefined;
    if (sent !== token) return ask(path, field);
    if (!response) return { silence: 'No answer. It may have stopped.' };
    if (response.ok && body?.[field] !== undefined) {
      if (sent) sessionStorage.setItem('token', sent);
      at('login').hidden = true;
      return { value: body as never };
    }
    // A proxy answers for a server that is gone, in any form. Only the server's own errors name their source.
    const { source, code, message } = (body?.error ?? {}) as Record<string, string>;
    if (source !== 'gpu-actors') return { silence: `No answer. Something else replied, with HTTP ${response.status}.` };
    if (code !== 'UNAUTHORIZED') return { error: message };
    if (sent) setText('refusal', WRONG);
    token = undefined;
    sessionStorage.setItem('token', '');
    at('login').hidden = false;
    return { error: message, isLocked: true };
  };
  return ask;
}
