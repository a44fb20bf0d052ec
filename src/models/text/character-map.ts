/**
 * SentencePiece's table of replacements, which XLM-RoBERTa's tokenizer has. The JavaScript library ignores it, and applies NFKC.
 * It holds the size of a trie, that trie of UTF-8 in the layout of darts-clone, and then the replacements, each ending in a 0.
 */

/** A character with the marks that follow it. */
const CLUSTERS = /\r\n|[^\p{Cc}\p{Cf}\p{Zl}\p{Zp}][\p{Grapheme_Extend}\p{Mc}\u200d]*|./gsu;
/** Hugging Face's tokenizers look a cluster up as a whole only if it has fewer bytes than this. */
const LONG_CLUSTER = 6;
const HAS_LEAF = 1 << 8;

/** `stored` is base64 in tokenizer.json, and bytes in GGUF. */
export function characterMap(stored: string | ArrayLike<number>): (text: string) => string {
  const bytes =
    typeof stored === 'string' ? Uint8Array.from(atob(stored), (each) => each.charCodeAt(0)) : Uint8Array.from(stored);
  if (bytes.length === 0) return (text) => text;
  const units = new Int32Array(bytes.buffer, 4, new DataView(bytes.buffer).getUint32(0, true) / 4);
  const replacements = bytes.subarray(4 + units.byteLength);
  const [encoder, decoder] = [new TextEncoder(), new TextDecoder('utf-8', { ignoreBOM: true })];
  const offsetOf = (unit: number): number => (unit >>> 10) << ((unit & 512) >> 6);

  /** What takes the place of the shortest start of some bytes that has a replacement. */
  function find(key: Uint8Array): string | undefined {
    let node = offsetOf(units[0]);
    for (const byte of key) {
      const unit = units[(node ^= byte)];
      if (byte === 0 || (unit & 0x800000ff) !== byte) return undefined;
      node ^= offsetOf(unit);
      if (!(unit & HAS_LEAF)) continue;
      const start = units[node] & 0x7fffffff;
      return decoder.decode(replacements.subarray(start, replacements.indexOf(0, start)));
    }
    return undefined;
  }

  const known = new Map<string, string>();
  function mapCharacter(character: string): string {
    if (!known.has(character)) known.set(character, find(encoder.encode(character)) ?? character);
    return known.get(character)!;
  }

  function mapCluster(cluster: string): string {
    if (cluster.length === 1) return mapCharacter(cluster);
    const key = encoder.encode(cluster);
    return (key.length < LONG_CLUSTER ? find(key) : undefined) ?? Array.from(cluster, mapCharacter).join('');
  }
  return (text) => text.replace(CLUSTERS, mapCluster);
}
