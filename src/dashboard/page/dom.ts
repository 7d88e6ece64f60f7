// Types for the parts of a browser that the page uses. TypeScript's own DOM types would apply to the whole project.

import type uPlot from 'uplot';

export interface PageElement {
  textContent: string;
  className: string;
  hidden: boolean;
  value: string;
  readonly clientWidth: number;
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
  };
  readonly sessionStorage: { getItem(key: string): string | null; setItem(key: string, value: string): void };
  readonly uPlot: new (options: uPlot.Options, data: uPlot.AlignedData, parent: PageElement) => uPlot;
  addEventListener(type: string, listener: () => void): void;
}

/** Makes an element. Whatever a string holds, it becomes text and never markup. */
export type Make = (tag: string, content: string | PageElement[], className?: string) => PageElement;
