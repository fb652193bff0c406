// Connects the page's controls to the chat.

import { Chat, parse } from './chat.js';
import { drawLog } from './view.js';

const $ = (id) => document.getElementById(id);
const STORAGE_KEY = `pai-chat:${location.pathname}`;

let chat = new Chat(changed, parse(sessionStorage.getItem(STORAGE_KEY) ?? '{}'));
let timer = null;
let nextDraw = 0;

/** Drawing gets at most a fifth of the time, so the page stays responsive under a very long answer. */
function changed() {
  timer ??= setTimeout(() => {
    const start = performance.now();
    timer = null;
    draw();
    nextDraw = start + Math.max(30, 5 * (performance.now() - start));
  }, nextDraw - performance.now());
}

function draw() {
  const scroller = $('scroller');
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  drawLog($('log'), chat);
  $('welcome').hidden = chat.messages.length > 0;
  $('send').hidden = chat.busy;
  $('stop').hidden = !chat.busy;
  $('problem').hidden = chat.busy || !chat.error;
  $('problem-text').textContent = chat.error;
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

$('composer').onsubmit = (event) => {
  event.preventDefault();
  if (chat.busy || !$('prompt').value.trim()) return;
  chat.send($('prompt').value);
  $('prompt').value = '';
  $('prompt').focus();
  $('scroller').scrollTop = $('scroller').scrollHeight;
};
$('prompt').onkeydown = (event) => {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $('composer').requestSubmit();
};
$('stop').onclick = () => chat.stop();
$('retry').onclick = () => chat.busy || chat.retry();
$('model').onchange = () => (chat.model = $('model').value);
$('new').onclick = () => {
  chat.stop();
  chat = new Chat(changed, { model: chat.model });
  $('log').replaceChildren();
  $('prompt').focus();
  draw();
};
$('theme').onclick = () => {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  localStorage.setItem('pai-theme', (localStorage.getItem('pai-theme') ?? system) === 'dark' ? 'light' : 'dark');
  applyTheme();
};
addEventListener('keydown', (event) => event.key === 'Escape' && !event.isComposing && chat.stop());
addEventListener('pagehide', () => {
  sessionStorage.removeItem(STORAGE_KEY); // if the chat is too large to keep, an older state must not come back
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(chat));
});

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem('pai-theme') ?? '';
}

applyTheme();
draw();

const { name, description, models } = await (await fetch('api/configure')).json();
document.title = $('name').textContent = name ?? 'Chat';
$('description').textContent = description ?? '';
$('model').append(...models.map((label) => new Option(label, label)));
$('model').value = chat.model = models.includes(chat.model) ? chat.model : models[0];
$('model').disabled = models.length === 1;
