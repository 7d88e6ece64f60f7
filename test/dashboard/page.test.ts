import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { gate } from '../grains/support.js';
import { Cart, eventually, Note, notes, Relay, relays, start, TOKEN } from '../telemetry/fixtures.js';
import { executablePath, launch } from './browser.js';

describe.skipIf(!executablePath)('in Chromium', () => {
  let browser;
  beforeAll(async () => void (browser = await launch()));
  afterAll(() => browser?.close());

  async function open(url) {
    const page = await browser.newPage();
    onTestFinished(() => page.close());
    const [requests, errors] = [[], []];
    page.on('request', (request) => requests.push(request.url()));
    page.on('pageerror', ({ message }) => errors.push(message));
    page.on('console', (entry) => entry.type() === 'error' && errors.push(entry.text()));
    await page.goto(url);
    const card = (title) => page.locator('section', { has: page.getByRole('heading', { name: title }) });
    const rowsOf = (title) =>
      card(title)
        .locator('tbody tr')
        .evaluateAll((rows) => rows.map(({ cells }) => Array.from(cells, (cell) => cell.textContent)));
    return { page, requests, errors, card, rowsOf };
  }

  /** The first line of each chart is blue, and nothing else in it is. */
  const bluePixels = (canvas) => {
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((blue, at) => at % 4 === 2 && blue > 230 && data[at - 2] < 80).length;
  };

  test('it draws live charts and tables, with nothing from the network, and says when the silo is gone', async () => {
    const silo = await start({ dashboard: { port: 0 } });
    const { page, requests, errors, card, rowsOf } = await open(silo.dashboardUrl);
    await eventually(async () =>
      expect((await rowsOf('Types'))[0]?.slice(0, 4)).toEqual(['Relay', 'actor', 'u32', '0']),
    );
    await silo
      .many(
        Relay,
        Uint32Array.from({ length: 1200 }, (_, i) => i),
      )
      .pass({ hops: 0, fails: 0 });
    await eventually(async () => {
      await silo.get(Relay, 0).pass({ hops: 0, fails: 0 });
      expect((await rowsOf('Types'))[0][3]).toBe('1,200');
      expect(await card('Rate').locator('li').first().textContent()).toMatch(/^calls[1-9][\d.]*k?\/s$/);
      expect(await card('Latency').locator('li').first().textContent()).toMatch(/^single p50[\d.]+ [µm]?s$/);
      for (const title of ['Rate', 'Latency', 'Memory'])
        expect(await card(title).locator('canvas').evaluate(bluePixels)).toBeGreaterThan(0);
    });
    expect((await rowsOf('Silos'))[0][2]).toBe(`cpu:0 · ${silo.device.info.name}`);
    expect(requests.filter((url) => !url.startsWith(silo.dashboardUrl))).toEqual([]);
    expect(errors).toEqual([]);

    await silo.stop();
    await eventually(async () => expect(await page.getByRole('status').textContent()).toMatch(/^No answer/));
  });

  test('a slow answer is never shown under another key', async () => {
    const silo = await start({ dashboard: { port: 0 } });
    for (const key of ['1', '2']) await silo.get(Cart, key).add(`item ${key}`);
    const { page } = await open(silo.dashboardUrl);
    const [asked, answers] = [[], { 1: gate(), 2: gate() }];
    await page.route('**/api/state?*', async (route) => {
      asked.push(route.request().url().at(-1));
      await answers[asked.at(-1)];
      await route.continue();
    });
    const shown = () => page.locator('pre').textContent();
    await page.getByLabel('Type').selectOption('Cart');
    for (const key of ['1', '2']) {
      await page.getByLabel('Key').fill(key);
      await page.getByLabel('Key').press('Enter');
    }
    answers[1].open();
    await eventually(() => expect(asked).toEqual(['1', '2']));
    expect(await shown()).toBe('Looking…');
    answers[2].open();
    await eventually(async () => expect(await shown()).toBe("{ items: [ 'item 2' ] }"));
    await page.getByLabel('Key').fill('3');
    expect(await shown()).toBe('');
  });

  test("it asks for its token, and users' keys, messages and state stay text", async () => {
    const silo = await start({ actors: [relays, notes, Cart], dashboard: { port: 0, token: TOKEN } });
    const markup = '<img src=x onerror="window.wasRun=true">';
    await silo.get(Note, markup).write({ body: markup });
    await silo.get(Note, markup).bounce();
    const { page, requests, rowsOf } = await open(silo.dashboardUrl);
    async function logIn(token) {
      await page.getByLabel('Token').fill(token);
      await page.getByRole('button', { name: 'Open' }).click();
    }
    async function lookUp(type, key, expected) {
      await page.getByLabel('Type').selectOption(type);
      await page.getByLabel('Key').fill(key);
      await page.getByRole('button', { name: 'Look up' }).click();
      await eventually(async () => expect(await page.locator('pre').textContent()).toContain(expected));
    }

    await logIn('wrong ü');
    await page.getByText('That token is wrong').waitFor();
    expect(await page.getByRole('main').isVisible()).toBe(false);
    await logIn(TOKEN);
    await lookUp('Note', markup, `body: '${markup}'`);
    expect((await rowsOf('dead letters'))[0].slice(1)).toEqual([
      'Note.refuse',
      markup,
      '{}',
      `Note ${markup}`,
      'HANDLER_THREW',
      markup,
    ]);
    await lookUp('Relay', '<b>', "is '<b>'. Give a whole number.");
    await lookUp('Cart', 'none', 'There is no Cart with this key.');
    expect(await page.locator('main img').count()).toBe(0);
    expect(await page.evaluate('window.wasRun')).toBeUndefined();
    expect(requests.join()).not.toContain(TOKEN);
  });
});
