// Comforts only: every page works without this.
'use strict';

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// refresh sets the controls that depend on others.
function refresh() {
  for (const input of all('[data-must-equal]')) {
    one('button', input.form).disabled = input.value.trim() !== input.dataset.mustEqual;
  }
  for (const button of all('[data-needs-two]')) {
    button.disabled = all('[form=compare]:checked').length !== 2;
  }
  for (const select of all('[data-reveals]')) {
    one('[data-revealed]', select.form).hidden = select.selectedOptions[0].defaultSelected;
  }
}

document.addEventListener('input', ({ target }) => {
  refresh();
  // What was checked is no longer what would be sent.
  target.form?.querySelector('#preview')?.replaceChildren();
});

document.addEventListener('click', async ({ target }) => {
  const button = target.closest('button');
  if (button?.dataset.copy) {
    const input = document.getElementById(button.dataset.copy);
    input.select();
    // Only a secure page has a clipboard. Elsewhere the text is selected, to copy by hand.
    const copied = await navigator.clipboard?.writeText(input.value).then(() => true, () => false);
    one('span', button).textContent = copied ? 'Copied' : 'Now press Ctrl+C';
  } else if (button?.hasAttribute('data-theme-toggle')) {
    const root = document.documentElement;
    const dark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
    root.dataset.theme = dark ? 'light' : 'dark';
    document.cookie = `corbel_theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
  }
});

let confirmed = null;

document.addEventListener('submit', (event) => {
  const { target: form, submitter: button } = event;
  if (form.getAttribute('method') !== 'post' || !button) return;
  if (button.hasAttribute('aria-busy')) {
    event.preventDefault();
  } else if (button.dataset.confirm && confirmed !== button) {
    event.preventDefault();
    ask(button, () => form.requestSubmit(confirmed = button));
  } else {
    button.setAttribute('aria-busy', 'true');
    if (button.hasAttribute('data-preview')) {
      event.preventDefault();
      preview(form).finally(() => button.removeAttribute('aria-busy'));
    }
  }
});

function ask(button, proceed) {
  const dialog = one('#confirm');
  one('#question').textContent = button.dataset.confirm;
  one('[value=yes]', dialog).textContent = button.textContent;
  dialog.returnValue = 'no';
  dialog.onclose = () => dialog.returnValue === 'yes' && proceed();
  dialog.showModal();
}

async function load(address, options) {
  const reply = await fetch(address, options);
  return new DOMParser().parseFromString(await reply.text(), 'text/html');
}

// preview shows a dry run in place, so that a file stays chosen.
async function preview(form) {
  const page = await load(form.getAttribute('action'), { method: 'post', body: new FormData(form) }).catch(() => null);
  const outcome = page && one('#preview', page);
  const note = Object.assign(document.createElement('p'), { className: 'callout bad' });
  note.textContent = (page && one('[role=alert]', page)?.textContent) ?? 'The server did not check this. Reload the page, and try again.';
  one('#preview').replaceChildren(...(outcome?.childNodes ?? [note]));
  one('#preview button')?.focus();
}

// follow draws #live again for as long as something in it is changing, and keeps the reader's place.
async function follow() {
  for (let changing; (changing = one('[data-changing]'));) {
    await new Promise((resolve) => setTimeout(resolve, changing.dataset.changing === 'slowly' ? 3000 : 1000));
    if (document.hidden || !getSelection().isCollapsed) continue;
    const next = await load(location.href).then((page) => one('#live', page), () => null);
    const live = one('#live');
    if (live.toggleAttribute('data-stalled', !next)) continue;
    const focused = live.contains(document.activeElement) && document.activeElement.closest('[id]');
    const kept = all('details[open], :checked', live);
    live.replaceWith(next);
    for (const old of kept) {
      Object.assign(document.getElementById(old.id) ?? {}, old.open ? { open: true } : { checked: true });
    }
    const again = focused && document.getElementById(focused.id);
    (again?.querySelector?.('summary') ?? again)?.focus?.({ preventScroll: true });
    refresh();
  }
}

// A page that comes back from the history is no longer sending anything.
addEventListener('pageshow', () => {
  confirmed = null;
  all('[aria-busy]').forEach((button) => button.removeAttribute('aria-busy'));
  refresh();
});

// Reloading must neither send a form again, nor repeat what was done.
const address = new URL(location.href);
if (one('[data-once]') || address.searchParams.has('done')) {
  address.searchParams.delete('done');
  history.replaceState(null, '', address);
}

refresh();
follow();
