// The Markdown that models write, as DOM nodes. HTML stays text, and an image becomes a link.

import { button, el, link } from './dom.js';

const MAX_DEPTH = 12;
const FENCE = /^( *)(`{3,}(?!`)|~{3,}(?!~))([^`]*)$/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const RULE = /^ {0,3}([-*_])( *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const ALIGNMENT = /^:?-+:?$/;

// Each span has a limit on its length, so that marks which are never closed cost little.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>.{1,1000}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<url>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /(?<bare>https?:\/\/(?:[^\s<>()]|\([^\s<>()]{0,200}\)){0,2000}(?:[\w/=]|\([^\s<>()]{0,200}\)))/,
    /\*\*(?<strong>\S.{0,1000}?)(?<!\s)\*\*(?!\*)/,
    /(?<![\w*])\*(?<em>[^\s*](?:[^*]|\*\*){0,500}?)(?<![\s])\*(?![\w*])/,
    /(?<![\p{L}\d_])_(?<underscored>[^\s_][^_]{0,500}?)(?<!\s)_(?![\p{L}\d_])/u,
    /~~(?<del>\S.{0,500}?)~~/,
  ].map((pattern) => pattern.source).join('|'),
  'gsu',
);

/** Shows a text that keeps growing. Only its last blocks are built again. */
export class MarkdownView {
  node = el('div.markdown');
  #settled = 0;
  #open = [];

  update(text) {
    const lines = text.slice(this.#settled).split('\n');
    const found = [...blocks(lines.map((line) => line.replace(/\r$/, '')), 0)];
    for (const block of this.#open) block.node.remove();
    for (const block of found) this.node.append(block.node);
    this.#open = found.slice(-2); // half a line can look like a new block, and then join the one before
    for (const line of lines.slice(0, this.#open[0]?.start ?? 0)) this.#settled += line.length + 1;
  }
}

function* blocks(lines, depth) {
  for (let start = 0; start < lines.length; ) {
    if (!lines[start].trim()) {
      start++;
      continue;
    }
    const [node, end] = readerAt(lines, start, depth)(lines, start, depth);
    yield { node, start };
    start = end;
  }
}

function nested(lines, depth) {
  return Array.from(blocks(lines, depth + 1), (block) => block.node);
}

/** The function that reads the block at a line. Each gives its node and the line after it. */
function readerAt(lines, at, depth) {
  const line = lines[at];
  if (FENCE.test(line)) return fence;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return () => [el('hr'), at + 1];
  if (depth < MAX_DEPTH && QUOTE.test(line)) return quote;
  if (depth < MAX_DEPTH && ITEM.test(line)) return list;
  const hasColumns = line.includes('|') && lines[at + 1]?.includes('|');
  return hasColumns && cells(lines[at + 1]).every((cell) => ALIGNMENT.test(cell)) ? table : paragraph;
}

function endOf(lines, from, belongs) {
  while (from < lines.length && belongs(lines[from], from)) from++;
  return from;
}

const indentOf = (line) => line.length - line.trimStart().length;
const dedent = (line, width) => line.slice(line.startsWith('\t') && width ? 1 : Math.min(width, indentOf(line)));

function paragraph(lines, start, depth) {
  const end = endOf(lines, start + 1, (line, at) => line.trim() && readerAt(lines, at, depth) === paragraph);
  return [el('p', inline(lines.slice(start, end).join('\n').trim())), end];
}

function heading(lines, start) {
  const [, marks, title] = lines[start].match(HEADING);
  return [el(`h${Math.min(marks.length + 1, 6)}`, inline(title)), start + 1];
}

function fence(lines, start) {
  const [, indent, marks, language] = lines[start].match(FENCE);
  const closing = new RegExp(`^ {0,${indent.length + 3}}${marks[0]}{${marks.length},}\\s*$`);
  const end = endOf(lines, start + 1, (line) => !closing.test(line));
  const code = lines.slice(start + 1, end).map((line) => dedent(line, indent.length)).join('\n');
  return [codeBlock(code, language.trim()), end + 1];
}

export function codeBlock(code, language) {
  const copy = button('button', 'Copy', async () => {
    await navigator.clipboard.writeText(code);
    copy.textContent = 'Copied';
    setTimeout(() => (copy.textContent = 'Copy'), 1500);
  });
  copy.hidden = !navigator.clipboard;
  return el('figure', el('figcaption', el('span', language), copy), el('pre', el('code', code)));
}

function quote(lines, start, depth) {
  const end = endOf(lines, start, (line) => QUOTE.test(line));
  return [el('blockquote', nested(lines.slice(start, end).map((line) => line.replace(QUOTE, '')), depth)), end];
}

function list(lines, start, depth) {
  const [, indent, first] = lines[start].match(ITEM);
  const node = first ? Object.assign(el('ol'), { start: Number(first) }) : el('ul');
  const isInside = (line) => !line.trim() || line.startsWith('\t') || indentOf(line) > indent.length + 1;
  let at = start;
  for (let item; (item = lines[at]?.match(ITEM)) && !item[2] === !first && !RULE.test(lines[at]); ) {
    const end = endOf(lines, at + 1, isInside);
    const rest = lines.slice(at + 1, end).map((line) => dedent(line, item[0].length));
    node.append(el('li', nested([lines[at].slice(item[0].length), ...rest], depth)));
    at = end;
  }
  return [node, at];
}

function cells(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, '');
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll('\\|', '|'));
}

function table(lines, start) {
  const side = (cell) => (!cell.endsWith(':') ? '' : cell.startsWith(':') ? '.center' : '.right');
  const sides = cells(lines[start + 1]).map(side);
  const row = (line, tag) => el('tr', cells(line).map((cell, at) => el(tag + (sides[at] ?? ''), inline(cell))));
  const end = endOf(lines, start + 2, (line) => line.includes('|'));
  const body = lines.slice(start + 2, end).map((line) => row(line, 'td'));
  return [el('div.table', el('table', el('thead', row(lines[start], 'th')), el('tbody', body))), end];
}

function inline(text, depth = 0) {
  const nodes = [];
  let at = 0;
  for (const match of depth < MAX_DEPTH ? text.matchAll(INLINE) : []) {
    nodes.push(text.slice(at, match.index), span(match.groups, (inner) => inline(inner, depth + 1)));
    at = match.index + match[0].length;
  }
  return [...nodes, text.slice(at)];
}

function span({ escaped, code, label, url, bare, strong, em, underscored, del }, within) {
  if (escaped) return escaped;
  if (code) return el('code', code);
  if (url) return link(url, label && !label.includes('://') ? within(label) : url); // no label poses as an address
  if (bare) return link(bare, bare);
  return el(strong ? 'strong' : del ? 'del' : 'em', within(strong ?? del ?? em ?? underscored));
}
