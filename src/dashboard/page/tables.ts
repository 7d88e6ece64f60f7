import type { Cell, Snapshot, Table } from '../model.js';
import type { Page, PageElement } from './dom.js';

/** Gives the function that draws a snapshot's figures and tables. */
export function tableDrawer({ browser, at, make, textOf }: Page): (snapshot: Snapshot) => void {
  /** Text of up to this many characters is never wrapped. */
  const UNBROKEN = 22;
  let cards: { body: PageElement; table?: PageElement; shown?: string }[] = [];
  let shownTitles = '';

  function tableOf({ columns, rows, firstFigure = Infinity, faults = [] }: Table): PageElement {
    const classOf = (column: number): string => (column >= firstFigure ? 'figure' : '');
    function cellOf(cell: Cell, column: number): PageElement {
      const text = textOf(cell);
      const isBad = faults.includes(columns[column]) && /[1-9]/.test(text);
      const element = make('td', text, `${classOf(column)}${isBad ? ' bad' : ''}`);
      element.dataset.column = columns[column];
      if (text.length > UNBROKEN) element.style.minWidth = `${UNBROKEN}ch`;
      else element.className += ' short';
      return element;
    }
    const heads = columns.map((name, column) => make('th', name, classOf(column)));
    const body = rows.map((cells) => make('tr', cells.map(cellOf)));
    return make('table', [make('thead', [make('tr', heads)]), make('tbody', body)]);
  }

  /** Stacks a table's rows if its columns do not fit side by side. */
  function fit({ body, table }: (typeof cards)[number]): void {
    if (!table) return;
    table.className = '';
    if (table.scrollWidth > body.clientWidth) table.className = 'stacked';
  }
  browser.addEventListener('resize', () => cards.forEach(fit));

  return ({ figures, tables }) => {
    const tiles = figures.map(({ label, value, isBad }) =>
      make('div', [make('dt', label), make('dd', value, isBad ? 'bad' : '')]),
    );
    at('figures').replaceChildren(...tiles);
    // The same address may come back as another kind of server.
    if (shownTitles !== (shownTitles = tables.map(({ title }) => title).join())) {
      cards = tables.map(() => ({ body: make('div', '') }));
      at('tables').replaceChildren(
        ...tables.map(({ title }, i) => make('section', [make('h2', title), cards[i].body])),
      );
    }
    tables.forEach((table, position) => {
      const card = cards[position];
      // A table that has not changed keeps the text that someone has selected in it.
      if (card.shown === (card.shown = JSON.stringify(table))) return;
      card.table = table.rows.length > 0 ? tableOf(table) : undefined;
      card.body.replaceChildren(card.table ?? make('p', table.whenEmpty, 'quiet'));
      fit(card);
    });
  };
}
