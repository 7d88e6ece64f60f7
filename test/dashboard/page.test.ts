import { actor, GpuActorsError, text, u32 } from 'gpu-actors';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { ActorEngine } from '../../src/engine/actor-engine.js';
import { gate } from '../grains/support.js';
import { Cart, eventually, Note, notes, Relay, relays, start, TOKEN } from '../telemetry/fixtures.js';
import { executablePath, launch } from './browser.js';
import { faintTexts, hiddenTexts } from './readability.js';

describe.skipIf(!executablePath)('in Chromium', () => {
  let browser;
  beforeAll(async () => void (browser = await launch()));
  afterAll(() => browser?.close());

  /** With `isPaused`, the page's time moves only by `page.clock`. */
  async function open(url, { isPaused = false, ...options } = {}) {
    const page = await browser.newPage(options);
    if (isPaused) await page.clock.install({ time: 0 }).then(() => page.clock.pauseAt(1e6));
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
    const says = (text, id = 'banner') =>
      eventually(async () => expect((await page.locator(`#${id}`).textContent()).trim()).toMatch(text));
    /** Moves the time on to the next request. */
    const tick = () => page.clock.runFor(1000);
    return { page, requests, errors, card, rowsOf, says, tick };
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

  test('whatever a proxy answers for a silo that is gone, it says so, and recovers with the silo', async () => {
    const first = await start({ dashboard: { port: 0 } });
    const { page, says, tick, rowsOf } = await open(first.dashboardUrl, { isPaused: true });
    await says(/^Live$/);
    await first.stop();
    const answers = [
      { status: 502, json: { message: 'Bad Gateway' } },
      { status: 401, json: { error: { code: 'UNAUTHORIZED', message: 'Sign in' } } },
      { status: 200, json: {} },
      { status: 503, body: 'null' },
      { status: 504, body: '<html>' },
    ];
    for (const answer of answers) {
      await page.route('**/api/*', (route) => route.fulfill(answer));
      await tick();
      await says(RegExp(`^No answer.* ${answer.status}. These figures are \\d s old.$`));
    }
    await page.getByLabel('Key').press('Enter');
    await says(/^No answer/, 'state');

    await page.unrouteAll();
    const second = await start({ dashboard: { port: Number(new URL(first.dashboardUrl).port) } });
    await second.get(Relay, 1).pass({ hops: 0, fails: 0 });
    await tick();
    await says(/^Live$/);
    expect((await rowsOf('Types'))[0][5]).toBe('1');
  });

  test('it is plain from anywhere on the page when the silo is frozen or failing, and each change is announced once', async () => {
    const silo = await start({ dashboard: { port: 0 } });
    const viewport = { width: 390, height: 600 };
    const { page, says, tick, rowsOf } = await open(silo.dashboardUrl, { isPaused: true, viewport });
    await says(/^Live$/);
    await page.getByRole('status').evaluate((status) => {
      window.announced = [];
      const note = (changes) => window.announced.push(...changes.map(() => status.textContent));
      new MutationObserver(note).observe(status, { childList: true, characterData: true, subtree: true });
      scrollTo(0, document.body.scrollHeight);
    });
    async function expectBanner(text) {
      await says(text);
      const { y, height } = await page.locator('#banner').boundingBox();
      expect([(await page.evaluate('scrollY')) > 600, y >= 0, y + height < 600]).toEqual([true, true, true]);
      for (const colorScheme of ['dark', 'light']) {
        await page.emulateMedia({ colorScheme });
        expect(await page.evaluate(faintTexts)).toEqual([]);
      }
    }
    await silo.get(Relay, 1).pass({ hops: 0, fails: 0 });
    await tick();
    await eventually(async () => expect((await rowsOf('Types'))[0][5]).toBe('1'));

    const thaw = gate();
    await page.route('**/api/snapshot', (route) => thaw.then(() => route.continue()));
    await page.clock.runFor(2900);
    await expectBanner(/^No answer.* These figures are 3 s old.$/);
    expect(await page.getByRole('main').getAttribute('class')).toBe('stale');
    await page.clock.runFor(5000);
    await says(/ 8 s old.$/);

    const spy = vi
      .spyOn(ActorEngine.prototype, 'runCalls')
      .mockRejectedValue(new GpuActorsError('DEVICE_LOST', 'Why.'));
    onTestFinished(() => spy.mockRestore());
    await expect(silo.get(Relay, 1).pass({ hops: 0, fails: 0 })).rejects.toThrow('Why.');
    thaw.open();
    await expectBanner(/^The device is lost. Why.$/);
    expect(await page.evaluate('announced')).toEqual([
      'No answer. It may be busy or frozen.',
      'The device is lost. Why.',
    ]);
  });

  test("at any width all of it can be read, dead letters have their keys' spaces, and times are local", async () => {
    const messages = { pay: { args: { to: text(64) } }, credit: { args: { cents: u32 } } };
    const Account = actor('AnAccountWithALongName', { key: text(64), state: {}, timers: ['close'], messages });
    const accounts = Account.implement({
      pay({ send, timers }, { to }) {
        timers.close.set(4e12);
        send(Account, to).credit({ cents: 250 });
      },
      credit() {
        throw new Error('this account is closed, and has taken no payments since then');
      },
      close() {},
    });
    const silo = await start({ actors: [accounts], device: 'auto', dashboard: { port: 0 } });
    for (const to of ['two  spaces', ' edge', '', 'w'.repeat(64), 'a', 'b'])
      await silo.get(Account, 'payer').pay({ to });
    const { page, says, card } = await open(silo.dashboardUrl, { isPaused: true, timezoneId: 'Asia/Tokyo' });
    await page.getByLabel('Key').fill('payer');
    await page.getByLabel('Key').press('Enter');
    await says(/Timer close: 2096-10-02 16:06:40$/, 'state');
    expect(await page.locator('#subtitle').textContent()).toContain(silo.device.info.reason);

    const cells = (column) => card('dead letters').locator(`td[data-column=${column}]`).allInnerTexts();
    expect(await cells('Key')).toEqual(['b', 'a', 'w'.repeat(64), "''", "' edge'", 'two  spaces']);
    expect(await cells('Arguments')).toEqual(Array(6).fill('{ cents: 250 }'));
    expect(await cells('Sender')).toEqual(Array(6).fill('AnAccountWithALongName payer'));
    const [time] = await cells('Time');
    expect(Math.abs(Date.parse(`${time.replace(' ', 'T')}+09:00`) - Date.now())).toBeLessThan(600_000);

    for (const [width, colorScheme] of [
      [1280, 'light'],
      [800, 'light'],
      [390, 'dark'],
    ]) {
      await page.setViewportSize({ width, height: 800 });
      await page.emulateMedia({ colorScheme });
      await eventually(async () => expect(await page.evaluate(hiddenTexts)).toEqual([]));
      expect(await page.evaluate(faintTexts)).toEqual([]);
    }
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

    for (const wrong of ['wrong ü', 'x'.repeat(20_000), `${TOKEN}x`]) {
      await logIn(wrong);
      await page.locator('form').getByRole('alert').getByText('Wrong token').waitFor();
      expect(await page.getByRole('main').isVisible()).toBe(false);
      await page.reload();
    }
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
    expect(await page.locator('h3').textContent()).toContain(`Note ${JSON.stringify(markup)}`);
    await page.reload();
    await lookUp('Relay', '<b>', "is '<b>'. Give a whole number.");
    await lookUp('Cart', 'none', 'There is no Cart with this key.');
    expect(await page.locator('main img').count()).toBe(0);
    expect(await page.evaluate('window.wasRun')).toBeUndefined();
    expect(requests.join()).not.toContain(TOKEN);
  });
});
