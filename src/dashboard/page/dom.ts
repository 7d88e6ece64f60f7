// The parts of a browser that the page uses, with types of its own. TypeScript's would apply to the whole project.

import type uPlot from 'uplot';
import type { Cell } from '../model.js';

export interface PageElement {
  textContent: string;
  className: string;
  hidden: boolean;
  value: string;
  readonly clientWidth: number;
  readonly scrollWidth: number;
  readonly dataset: Record<string, string>;
  readonly style: { minWidth: string };
  append(...children: PageElement[]): void;
  replaceChildren(...children: PageElement[]): void;
  addEventListener(type: string, listener: (event: Event) => void): void;
}

export interface Browser {
  readonly document: {
    title: string;
    readonly hidden: boolean;
    getElementById(id: string): PageElement;
    createElement(tag: string): PageElement;
    addEventListener(type: string, listener: () => void): void;
  };
  readonly sessionStorage: { getItem(key: string): string | null; setItem(key: string, value: string): void };
  readonly uPlot: new (options: uPlot.Options, data: uPlot.AlignedData, parent: PageElement) => uPlot;
  addEventListener(type: string, listener: () => void): void;
  getComputedStyle(element: unknown): { readonly color: string };
}

/** What all the parts of the page use. */
export type Page = ReturnType<typeof pageOf>;

export function pageOf(browser: Browser) {
  const { document } = browser;
  const at = (id: string): PageElement => document.getElementById(id);
  return {
    browser,
    at,
    /** Makes an element. Whatever a string holds, it becomes text and never markup. */
    make(tag: string, content: string | PageElement[], className = ''): PageElement {
      const element = Object.assign(document.createElement(tag), { className });
      if (typeof content === 'string') element.textContent = content;
      else element.append(...content);
      return element;
    },
    /** Text that is set again, even to the same, loses its selection and is read out again by a screen reader. */
    setText(id: string, text: string): void {
      if (at(id).textContent !== text) at(id).textContent = text;
    },
    /** A time is in the browser's zone, as those of the charts are. */
    textOf(cell: Cell): string {
      if (typeof cell === 'string') return cell;
      const time = new Date(cell.timeMs);
      const [month, day] = [time.getMonth() + 1, time.getDate()].map((part) => String(part).padStart(2, '0'));
      return `${time.getFullYear()}-${month}-${day} ${time.toTimeString().slice(0, 8)}`;
    },
    onSubmit(id: string, action: () => void): void {
      at(id).addEventListener('submit', (event) => (event.preventDefault(), action()));
    },
  };
}
