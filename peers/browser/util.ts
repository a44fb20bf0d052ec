/** Stands in for `node:util`, in the messages of failures. */
export function inspect(value: unknown): string {
  const readable = (_key: string, part: unknown) =>
    ['number', 'bigint'].includes(typeof part) || part instanceof RegExp || part instanceof Error ? String(part) : part;
  return String(JSON.stringify(value, readable)).slice(0, 400);
}
