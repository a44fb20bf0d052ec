/** Turns a conversation into a prompt, by the model's own template. */
import { invalidArgument } from '../../core/arguments.js';
import { DemitensorError, messageOf } from '../../core/errors.js';
import { isRecord } from '../../io/json.js';
import { printable } from '../../io/messages.js';

/** One turn of a conversation. */
export interface ChatMessage {
  /** Such as `system`, `user` or `assistant`. */
  readonly role: string;
  /** What was said. */
  readonly content: string;
}

export interface ChatTemplate {
  readonly source?: string;
  /** Such as `bos_token`. */
  readonly tokens: Readonly<Record<string, string | undefined>>;
}

export type ChatRenderer = (messages: readonly unknown[], variables?: object) => string;

/** A template is Jinja, which is interpreted, and can reach nothing but what it is given. */
export async function chatRenderer(operation: string, { source, tokens }: ChatTemplate): Promise<ChatRenderer> {
  const { Template } = await import('@huggingface/jinja');
  let template: InstanceType<typeof Template> | undefined;
  return (messages, variables) => {
    for (const message of messages)
      if (!isRecord(message) || typeof message.role !== 'string' || typeof message.content !== 'string')
        throw invalidArgument(operation, 'each message', 'an object with the strings role and content', message);
    if (source === undefined)
      throw new DemitensorError(
        'UNSUPPORTED_MODEL',
        `${operation}: this model has no chat template; give it plain text`,
      );
    try {
      return (template ??= new Template(source)).render({
        ...tokens,
        add_generation_prompt: true,
        ...variables,
        messages,
      });
    } catch (cause) {
      throw new DemitensorError(
        'INVALID_ARGUMENT',
        printable(`${operation}: the model's chat template failed: ${messageOf(cause)}`),
        { cause },
      );
    }
  };
}
