import type { Page } from './dom.js';

/** The line that says whether the figures can be believed. When they cannot, it is a banner that stays in view. */
export function statusLine({ browser, at, setText }: Page) {
  const [CHECK_MS, STALE_MS, PATIENCE_MS] = [250, 2500, 1250];
  let answeredMs: number | undefined;
  let askedMs: number | undefined;
  let problems: readonly string[] = [];
  let failure: string | undefined;
  let isLocked = false;
  let name = '';

  function state(): [className: string, text: string] {
    if (isLocked) return ['', ''];
    if (failure) return ['stale', failure];
    // A tab that was hidden has old figures too, with nothing wrong.
    const isLate = askedMs !== undefined && Date.now() - askedMs > PATIENCE_MS;
    if (answeredMs === undefined) return isLate ? ['stale', 'No answer yet.'] : ['', ''];
    if (Date.now() - answeredMs > STALE_MS)
      return ['stale', isLate ? 'No answer. It may be busy or frozen.' : 'Updating.'];
    return problems.length > 0 ? ['failing', problems.join('\n')] : ['live', 'Live'];
  }

  function ageText(seconds: number): string {
    if (seconds < 120) return `${seconds} s`;
    return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
  }

  function show(): void {
    const [className, text] = state();
    const isOld = className === 'stale' && answeredMs !== undefined;
    at('banner').className = className;
    at('content').className = isOld ? 'stale' : '';
    setText('status', text);
    // The age is outside the status, which a screen reader would otherwise read out every second.
    setText('age', isOld ? `These figures are ${ageText(Math.round((Date.now() - answeredMs!) / 1000))} old.` : '');
    const warning = className === 'stale' ? 'Stale' : className === 'failing' ? 'Failing' : '';
    browser.document.title = [!browser.document.hidden && warning, name, 'gpu-actors'].filter(Boolean).join(' · ');
  }
  setInterval(show, CHECK_MS);

  return {
    asked(): void {
      askedMs ??= Date.now();
      show();
    },
    answered(title: string, reported: readonly string[]): void {
      [name, problems, answeredMs, askedMs, failure, isLocked] = [
        title,
        reported,
        Date.now(),
        undefined,
        undefined,
        false,
      ];
      show();
    },
    failed(why: string, needsToken = false): void {
      [failure, isLocked, askedMs] = [why, needsToken, undefined];
      show();
    },
  };
}
