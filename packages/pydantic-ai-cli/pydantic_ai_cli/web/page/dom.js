// The only ways in which the page makes nodes. A string always becomes text, never HTML.

/** An element such as `el('p.note', 'text', child)`. A child may be a list. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(' ');
  for (const child of children.flat()) node.append(child);
  return node;
}

export function button(selector, label, onclick) {
  return Object.assign(el(selector, label), { type: 'button', onclick });
}

/** A link to a web page or a mail address. Any other address is shown as text. */
export function link(url, ...label) {
  if (!/^(https?:\/\/|mailto:)/i.test(url)) return el('span', ...label, ` (${url})`);
  return Object.assign(el('a', ...label), { href: url, title: url, target: '_blank', rel: 'noopener noreferrer' });
}
