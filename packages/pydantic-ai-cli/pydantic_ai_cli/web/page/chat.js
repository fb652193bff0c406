// The conversation, and the Vercel AI SDK's UI message stream that extends it. Nothing here draws.

const INTERRUPTED = 'The call gave no result. It may or may not have taken effect.';
const UNFINISHED = ['input-streaming', 'input-available', 'approval-responded'];

const newId = () => crypto.getRandomValues(new Uint32Array(4)).join('-');
const isAsking = (part) => part.state === 'approval-requested';
export const isCall = (part) => part.type === 'dynamic-tool';

/** Keeps the digits of long integers, such as the id in a call that the user is to approve. */
export function parse(json) {
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  const revive = (key, value, context) => (isRounded(value) && JSON.rawJSON ? JSON.rawJSON(context.source) : value);
  return JSON.parse(json, revive);
}

export class Chat {
  error = '';
  #request = null;
  #texts = new Map();
  #changed;

  constructor(changed, { id = newId(), messages = [], model } = {}) {
    Object.assign(this, { id, messages, model });
    this.#changed = changed;
    this.#closeParts();
  }

  get busy() {
    return this.#request !== null;
  }

  get #parts() {
    return this.messages.at(-1)?.parts ?? [];
  }

  toJSON() {
    return { id: this.id, messages: this.messages, model: this.model };
  }

  /** Whether a sub-agent's call inside this one is waiting for the user. */
  waitsInside(call) {
    return this.#parts.some((part) => isAsking(part) && part.toolCallId.startsWith(`${call.toolCallId}/`));
  }

  send(text) {
    for (const part of this.#parts) {
      if (part.state?.startsWith('approval-')) part.state = 'output-denied';
    }
    this.messages.push({ id: newId(), role: 'user', parts: [{ type: 'text', text }] });
    this.#ask();
  }

  /** The run goes on once each of its waiting calls has a decision. */
  decide(part, approved) {
    part.approval.approved = approved;
    part.state = 'approval-responded';
    if (this.#parts.some(isAsking)) this.#changed();
    else this.#ask();
  }

  /** Ask again for the step that failed. Calls that were made are kept, so none runs twice. */
  retry() {
    const step = this.#parts.findLastIndex((part) => part.type === 'step-start');
    if (step >= 0 && !this.#parts.slice(step).some(isCall)) this.#parts.length = step;
    this.#ask();
  }

  stop() {
    this.#request?.abort();
  }

  async #ask() {
    const messages = this.messages.filter((message) => message.parts.length);
    const body = JSON.stringify({ ...this.toJSON(), messages });
    if (this.messages.at(-1).role === 'user') this.messages.push({ id: newId(), role: 'assistant', parts: [] });
    const { signal } = (this.#request = new AbortController());
    this.error = '';
    this.#changed();
    try {
      const headers = { 'content-type': 'application/json' };
      const response = await fetch('api/chat', { method: 'POST', headers, body, signal });
      if (!response.ok) throw new Error(await response.text());
      for await (const chunk of chunksOf(response)) {
        this.#apply(chunk);
        this.#changed();
      }
    } catch (error) {
      if (signal.aborted) this.#parts.push({ type: 'data-note', data: 'Stopped' });
      else this.error = error instanceof TypeError ? 'The connection to the server failed.' : error.message;
    }
    this.#closeParts();
    this.#request = null;
    this.#changed();
  }

  #apply(chunk) {
    const { type, id, toolCallId, toolName, providerExecuted, providerMetadata } = chunk;
    const add = (part) => this.#parts.push(part);
    const updateCall = (fields) => {
      const call = this.#parts.findLast((part) => part.toolCallId === toolCallId);
      if (call) Object.assign(call, fields);
    };
    switch (type) {
      case 'start-step':
        return add({ type: 'step-start' });
      case 'text-start':
      case 'reasoning-start':
        this.#texts.set(id, { type: type.split('-')[0], text: '', state: 'streaming' });
        return add(this.#texts.get(id));
      case 'text-delta':
      case 'reasoning-delta':
        return (this.#texts.get(id).text += chunk.delta);
      case 'text-end':
      case 'reasoning-end':
        return Object.assign(this.#texts.get(id), { state: 'done', providerMetadata });
      case 'tool-input-start':
        return add({ type: 'dynamic-tool', state: 'input-streaming', toolCallId, toolName, providerExecuted });
      case 'tool-input-available':
      case 'tool-input-error': // its result follows, and says what was wrong
        return updateCall({ state: 'input-available', input: chunk.input, callProviderMetadata: providerMetadata });
      case 'tool-approval-request':
        return updateCall({ state: 'approval-requested', approval: { id: chunk.approvalId } });
      case 'tool-output-available':
        return updateCall({ state: 'output-available', output: chunk.output });
      case 'tool-output-error':
        return updateCall({ state: 'output-error', errorText: chunk.errorText });
      case 'tool-output-denied':
        return updateCall({ state: 'output-denied' });
      case 'error':
        return (this.error = `${chunk.errorText} The server's log has the details.`);
      case 'finish':
        return chunk.finishReason === 'length' && add({ type: 'data-note', data: 'Cut off by the token limit' });
      default:
        if (type === 'file' || type === 'source-url' || type.startsWith('data-')) add(chunk);
    }
  }

  /** No more is coming, so nothing may look as if it were under way. */
  #closeParts() {
    const deciding = this.#parts.some(isAsking);
    for (const part of this.#parts) {
      if (part.state === 'streaming') part.state = 'done';
      if (UNFINISHED.includes(part.state) && !(deciding && part.approval)) {
        Object.assign(part, { state: 'output-error', errorText: INTERRUPTED });
      }
    }
  }
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let piece; !(piece = await reader.read()).done; ) {
    const lines = piece.value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      if (line === 'data: [DONE]') return;
      if (line.startsWith('data: ')) yield parse(line.slice('data: '.length));
    }
  }
  throw new Error('The answer broke off.');
}
