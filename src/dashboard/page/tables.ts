import type { Snapshot, Table } from '../model.js';
import type { Browser, Make, PageElement } from './dom.js';

/** Gives the function that draws a snapshot's figures and tables. */
export function tableDrawer({ document }: Browser, make: Make): (snapshot: Snapshot) => void {
  const cards: { body: PageElement; shown?: string }[] = [];

  function tableOf({ columns, rows, firstFigure = Infinity, whenEmpty }: Table): PageElement {
    if (rows.length === 0) return make('p', whenEmpty, 'quiet');
    const cell = (tag: string) => (text: string, column: number) =>
      make(tag, text, column >= firstFigure ? 'figure' : '');
    const body = rows.map((cells) => make('tr', cells.map(cell('td'))));
    return make('table', [make('thead', [make('tr', columns.map(cell('th')))]), make('tbody', body)]);
  }

  function addCard({ title }: Table): (typeof cards)[number] {
    const body = make('div', '', 'rows');
    document.getElementById('tables').append(make('section', [make('h2', title), body]));
    return { body };
  }

  return ({ figures, tables }) => {
    const tiles = figures.map(({ label, value, isBad }) =>
      make('div', [make('dt', label), make('dd', value, isBad ? 'bad' : '')]),
    );
    document.getElementById('figures').replaceChildren(...tiles);
    tables.forEach((table, position) => {
      const card = (cards[position] ??= addCard(table));
      // A table that has not changed keeps the text that someone has selected in it.
      const shown = JSON.stringify(table);
      if (shown !== card.shown) card.body.replaceChildren(tableOf(table));
      card.shown = shown;
    });
  };
}
