/** Finds which tokens of a conversation are the model's replies, by what its own template writes with and without each. */
import { DemitensorError, show } from '../../core/errors.js';
import { isRecord } from '../../io/json.js';
import type { ChatMessage, ChatRenderer } from '../text/chat.js';
import type { DataRecord } from './objective.js';

export interface Marked {
  readonly ids: readonly number[];
  /** The ranges of the ids to learn, each from one place up to another. */
  readonly learnt: (readonly [number, number])[];
}

const ROLES = ['system', 'developer', 'user', 'assistant', 'tool'];
/** The template is run for each reply on all that came before it. */
const MOST_MESSAGES = 1024;

function messagesOf(record: DataRecord): ChatMessage[] {
  const given = record.get('messages');
  if (!Array.isArray(given)) throw record.fail(`"messages" must be a list, not ${show(given)}`);
  if (given.length > MOST_MESSAGES)
    throw record.fail(`has more than the limit of ${MOST_MESSAGES} messages`, 'TOO_LARGE');
  return given.map((each: unknown, at) => {
    const entries = isRecord(each) ? Object.entries(each) : [];
    const { role, content, ...rest } = Object.fromEntries(entries.map(([key, value]) => [key.toLowerCase(), value]));
    if (typeof role !== 'string' || typeof content !== 'string')
      throw record.fail(`message ${at + 1} needs the strings "role" and "content", and is ${show(each)}`);
    if (!ROLES.includes(role.toLowerCase()))
      throw record.fail(`message ${at + 1} has the role ${show(role)}, and not one of ${ROLES.join(', ')}`);
    return { ...rest, role: role.toLowerCase(), content };
  });
}

function sharedLength(first: readonly number[], second: readonly number[]): number {
  const at = first.findIndex((id, place) => id !== second[place]);
  return at < 0 ? first.length : at;
}

/** Usually one sequence. A template that writes a reply otherwise once more follows it, as Qwen 3's does, gives that one its own. */
export function markReplies(record: DataRecord, render: ChatRenderer, idsOf: (text: string) => number[]): Marked[] {
  const messages = messagesOf(record);
  const textOf = (count: number, asks: boolean): string => {
    try {
      return render(messages.slice(0, count), { add_generation_prompt: asks, tools: record.get('tools') });
    } catch (error) {
      throw error instanceof DemitensorError ? record.fail(error.message.replace(/^\w+: /, ''), error.code) : error;
    }
  };
  const sequences: (Marked & { text: string })[] = [];
  for (let at = messages.length - 1; at > 0; at--) {
    if (messages[at].role !== 'assistant') continue;
    const text = textOf(at + 1, false);
    const ids = idsOf(text);
    let host = sequences.find((each) => each.text.startsWith(text));
    if (!host) sequences.push((host = { text, ids, learnt: [] }));
    host.learnt.push([sharedLength(idsOf(textOf(at, true)), ids), sharedLength(ids, host.ids)]);
  }
  if (sequences.length === 0)
    throw record.fail('has no reply to learn: a message with the role "assistant", after another');
  return sequences;
}
