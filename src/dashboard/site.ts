import { GpuActorsError, invalidArgument } from '../base/errors.js';
import type { DashboardContent, Snapshot } from './model.js';
import { json, type Route, type Site } from './endpoint.js';
import { recordHistory } from './history.js';
import { HTML, ICON } from './page/html.js';
import { SCRIPT } from './page/script.js';
import { STYLE } from './page/style.js';

const asset = (type: string, body: string): Route => ({
  isPublic: true,
  get: () => ({ type: `${type}; charset=utf-8`, body }),
});

/** The dashboard's routes. The page itself holds no data, which it fetches with the token. */
export async function dashboardSite(content: DashboardContent, ending: AbortSignal): Promise<Site> {
  const { UPLOT_SCRIPT: uplotScript, UPLOT_STYLE: uplotStyle } = await import('./page/uplot.js');
  const charts = recordHistory(content, ending);
  const { title, subtitle, lookup } = content;

  async function snapshot(): Promise<Snapshot> {
    return { title, subtitle, lookupTypes: lookup?.types ?? [], ...(await content.details()), ...charts() };
  }
  const routes = new Map<string, Route>([
    ['/', asset('text/html', HTML)],
    ['/icon.svg', asset('image/svg+xml', ICON)],
    ['/page.css', asset('text/css', `${uplotStyle}\n${STYLE}`)],
    ['/page.js', asset('text/javascript', `${uplotScript}\n${SCRIPT}`)],
    ['/api/snapshot', { get: async () => json(await snapshot()) }],
  ]);
  if (lookup) routes.set('/api/state', lookupRoute(lookup));
  return { name: 'dashboard', defaultPort: 7080, routes };
}

/** Finds an actor's state. Each look-up compiles a query and sweeps a type's slots, so there is one at a time. */
function lookupRoute(lookup: NonNullable<DashboardContent['lookup']>): Route {
  let isBusy = false;
  return {
    async get(query) {
      const [type, key] = [query.get('type'), query.get('key')];
      if (type === null || key === null) throw invalidArgument('A look-up lacks its type or its key. Give both.');
      if (isBusy) throw new GpuActorsError('OVERLOADED', 'Another look-up is under way. Try again.');
      isBusy = true;
      return json(await lookup.stateOf(type, key).finally(() => (isBusy = false)));
    },
  };
}
