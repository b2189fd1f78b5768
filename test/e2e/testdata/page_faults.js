// What is wrong with the page that a browser shows, as a list of sentences.
(() => {
  const faults = new Set();
  const visible = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility());
  const shown = (e) => e.outerHTML.slice(0, 120);

  if (document.documentElement.scrollWidth > innerWidth) faults.add(`it is ${document.documentElement.scrollWidth} wide`);
  if (visible('h1').length !== 1) faults.add('it does not have one h1');
  for (const e of visible('input, select, textarea')) {
    if (!e.labels.length && !e.getAttribute('aria-label')) faults.add(`no label: ${shown(e)}`);
  }
  for (const e of visible('a, button')) {
    if (!e.textContent.trim() && !e.getAttribute('aria-label')) faults.add(`no name: ${shown(e)}`);
  }

  // WCAG's contrast, between a text and the first background behind it that is not see-through.
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  const channels = (colour) => {
    canvas.clearRect(0, 0, 1, 1);
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data].map((n) => n / 255);
  };
  const luminance = (rgb) => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) =>
    sum + weight * (rgb[i] <= 0.04045 ? rgb[i] / 12.92 : ((rgb[i] + 0.055) / 1.055) ** 2.4), 0.05);
  for (const e of visible('body *:not(svg *, :disabled)')) {
    if (![...e.childNodes].some((n) => n.nodeType === Node.TEXT_NODE && n.data.trim())) continue;
    let behind = e;
    while (channels(getComputedStyle(behind).backgroundColor)[3] < 1) behind = behind.parentElement;
    const pair = [getComputedStyle(e).color, getComputedStyle(behind).backgroundColor].map((c) => luminance(channels(c)));
    const ratio = Math.max(...pair) / Math.min(...pair);
    if (ratio < 4.5) faults.add(`a contrast of ${ratio.toFixed(2)}: ${shown(e)}`);
  }
  return [...faults].slice(0, 10);
})();
