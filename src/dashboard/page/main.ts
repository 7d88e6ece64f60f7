import type { isToken } from '../../telemetry/options.js';
import type { formatFigure } from '../format.js';
import type { Snapshot } from '../model.js';
import type { chartDrawer } from './charts.js';
import type { Browser, pageOf } from './dom.js';
import type { lookupDrawer } from './lookup.js';
import type { requester } from './requests.js';
import type { statusLine } from './status.js';
import type { tableDrawer } from './tables.js';

/** The page's other functions, which it is given since it can import nothing. */
export interface Parts {
  readonly isToken: typeof isToken;
  readonly formatFigure: typeof formatFigure;
  readonly chartDrawer: typeof chartDrawer;
  readonly pageOf: typeof pageOf;
  readonly lookupDrawer: typeof lookupDrawer;
  readonly requester: typeof requester;
  readonly statusLine: typeof statusLine;
  readonly tableDrawer: typeof tableDrawer;
}

/** Asks for a snapshot every second while the page is in view, and draws it. */
export function runPage(browser: Browser, parts: Parts): void {
  const REFRESH_MS = 1000;
  const page = parts.pageOf(browser);
  const { at, setText } = page;
  const status = parts.statusLine(page);
  const ask = parts.requester(page, parts.isToken, refresh);
  const drawers = [parts.lookupDrawer(page, ask), parts.tableDrawer(page), parts.chartDrawer(page, parts.formatFigure)];
  let [isAsking, isDue] = [false, false];

  function draw(snapshot: Snapshot): void {
    at('content').hidden = false;
    setText('title', snapshot.title);
    setText('subtitle', snapshot.subtitle);
    for (const drawer of drawers) drawer(snapshot);
    status.answered(snapshot.title, snapshot.problems);
  }

  async function update(): Promise<void> {
    status.asked();
    const { value, error, silence, isLocked } = await ask<Snapshot>('api/snapshot', 'figures');
    if (value) return draw(value);
    if (isLocked) at('content').hidden = true;
    status.failed((error ?? silence)!, isLocked);
  }

  /** There is one request at a time. One that falls due meanwhile follows at once. */
  function refresh(): void {
    if (browser.document.hidden || (isDue = isAsking)) return;
    isAsking = true;
    void update()
      .catch((error: unknown) => status.failed(`The page cannot show the answer (${String(error)}). Reload it.`))
      .then(() => ((isAsking = false), isDue && refresh()));
  }

  setText('zone', `Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}, the zone of this browser.`);
  browser.document.addEventListener('visibilitychange', refresh);
  setInterval(refresh, REFRESH_MS);
  refresh();
}
