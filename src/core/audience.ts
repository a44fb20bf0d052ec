/** Who reads the messages. Advice names what that reader can change: an option, a flag, or a control on the page. */

export interface Audience {
  readonly kind: 'program' | 'command' | 'page';
  /** How this reader sets the library's option `name`, and to `value` if there is one. */
  option(name: string, value?: string | number | boolean): string;
}

let audience: Audience = {
  kind: 'program',
  option: (name, value) =>
    `the option ${name}${value === undefined ? '' : `: ${typeof value === 'string' ? `'${value}'` : value}`}`,
};

/** The command and the page each have a process or a Worker to themselves, and call this as they start. */
export function setAudience(next: Audience): void {
  audience = next;
}

/** An option of the library's, in a message. */
export function option(name: string, value?: string | number | boolean): string {
  return audience.option(name, value);
}

/** Advice that differs by more than an option's name. Whoever has no wording of their own gets a program's. */
export function advise(wordings: { program: string; command?: string; page?: string }): string {
  return wordings[audience.kind] ?? wordings.program;
}
