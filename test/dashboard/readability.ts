// Measures of a page, which run in the browser.

/** The texts that are cut off, scrolled away or outside the window's width. */
export function hiddenTexts() {
  const isCut = (element) => {
    const { left, right } = element.getBoundingClientRect();
    if (left < 0 || right > innerWidth) return true;
    for (let box = element; box !== document.body; box = box.parentElement) {
      const overflows = box.scrollWidth > box.clientWidth + 1 || box.scrollHeight > box.clientHeight + 1;
      if (overflows && getComputedStyle(box).overflow !== 'visible') return true;
    }
    return false;
  };
  return [...document.querySelectorAll('td, dt, dd, h2, h3, p, .legend span, .legend b')]
    .filter(isCut)
    .map(({ textContent }) => textContent);
}

/** The texts whose contrast, as WCAG defines it, is under 4.5. The charts' labels have the colour of their container. */
export function faintTexts() {
  const channelsOf = (colour) => colour.match(/[\d.]+/g).map(Number);
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const luminanceOf = (colour) =>
    [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) => sum + weight * linear(channelsOf(colour)[i] / 255), 0);
  const backgroundOf = (element) => {
    const { backgroundColor } = getComputedStyle(element);
    return channelsOf(backgroundColor)[3] === 0 ? backgroundOf(element.parentElement) : backgroundColor;
  };
  const hasText = ({ childNodes }) => [...childNodes].some((node) => node instanceof Text && node.data.trim());
  const inks = [
    ...[...document.body.querySelectorAll('*')].filter(hasText).map((element) => [element]),
    ...[...document.querySelectorAll('.uplot, input')].map((element) => [element]),
    [document.getElementById('key'), '::placeholder'],
  ];
  return inks.flatMap(([element, part]) => {
    const both = [getComputedStyle(element, part).color, backgroundOf(element)].map((each) => luminanceOf(each) + 0.05);
    return Math.max(...both) / Math.min(...both) < 4.5 ? `${element.tagName} ${element.textContent}` : [];
  });
}
