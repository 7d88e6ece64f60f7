import type { Snapshot } from '../model.js';
import type { formatFigure } from '../format.js';
import type { chartDrawer } from './charts.js';
import type { Browser, Make } from './dom.js';
import type { tableDrawer } from './tables.js';

/** Asks for a snapshot every second, and for an actor's state or a token when there is need. */
export async function runPage(
  browser: Browser,
  format: typeof formatFigure,
  charts: typeof chartDrawer,
  tables: typeof tableDrawer,
): Promise<never> {
  const [REFRESH_MS, TIMEOUT_MS] = [1000, 15_000];
  const { document, sessionStorage } = browser;
  const at = (id: string) => document.getElementById(id);
  const make: Make = (tag, content, className = '') => {
    const element = Object.assign(document.createElement(tag), { className });
    if (typeof content === 'string') element.textContent = content;
    else element.append(...content);
    return element;
  };
  const [drawCharts, drawTables] = [charts(browser, make, format), tables(browser, make)];
  const onSubmit = (id: string, action: () => Promise<void>): void =>
    at(id).addEventListener('submit', (event) => (event.preventDefault(), void action()));
  let lookupTypes = '';

  async function ask<T>(path: string): Promise<Partial<T> & { error?: { code?: string; message: string } }> {
    const token = sessionStorage.getItem('token');
    const headers: Record<string, string> = token ? { Authorization: `Bearer ${token}` } : {};
    try {
      return await (await fetch(path, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) })).json();
    } catch {
      return { error: { message: 'No answer. It may have stopped.' } } as never;
    }
  }

  function draw(snapshot: Snapshot): void {
    document.title = `${snapshot.title} · gpu-actors`;
    at('title').textContent = snapshot.title;
    at('subtitle').textContent = snapshot.subtitle;
    at('lookup').hidden = snapshot.lookupTypes.length === 0;
    if (lookupTypes !== (lookupTypes = JSON.stringify(snapshot.lookupTypes)))
      at('type').replaceChildren(
        ...snapshot.lookupTypes.map((value) => Object.assign(make('option', value), { value })),
      );
    drawTables(snapshot);
    drawCharts(snapshot);
  }

  async function refresh(): Promise<void> {
    const { error, ...snapshot } = await ask<Snapshot>('api/snapshot');
    const isLocked = error?.code === 'UNAUTHORIZED';
    at('login').hidden = !isLocked;
    if (isLocked || !error) at('content').hidden = isLocked;
    Object.assign(at('status'), { textContent: error?.message ?? 'Live', className: error ? 'bad' : 'live' });
    if (!error) draw(snapshot as Snapshot);
  }

  onSubmit('login', () => {
    // A header cannot hold other characters, and no token has any.
    const token = at('token').value.trim();
    sessionStorage.setItem('token', token.replace(/[^!-~]/g, '?'));
    at('token').value = '';
    return refresh();
  });
  // What is shown always belongs to the type and key above it, so each edit or look-up makes earlier answers stale.
  let latest = 0;
  let underWay: Promise<void> | undefined;
  const reset = (textContent: string): number => (
    Object.assign(at('state'), { textContent, className: 'quiet' }),
    ++latest
  );
  at('lookup-form').addEventListener('input', () => reset(''));
  onSubmit('lookup-form', () => {
    const [type, key, number] = [at('type').value, at('key').value, reset('Looking…')];
    // The silo takes one look-up at a time.
    return (underWay = Promise.resolve(underWay).then(() => lookUp(type, key, () => number === latest)));
  });

  async function lookUp(type: string, key: string, isWanted: () => boolean): Promise<void> {
    if (!isWanted()) return;
    const { error, state } = await ask<{ state: string | null }>(`api/state?${new URLSearchParams({ type, key })}`);
    if (!isWanted()) return;
    const textContent = error?.message ?? state ?? `There is no ${type} with this key.`;
    Object.assign(at('state'), { textContent, className: error ? 'bad' : state ? '' : 'quiet' });
  }

  for (;;) {
    if (!document.hidden) await refresh();
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}
