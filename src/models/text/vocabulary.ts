/**
 * Gives the library's model its tokens and merges after it is made. Its own way makes several objects for each, which takes
 * tens of megabytes for a language model.
 */
import { times } from '../../core/numbers.js';
import { isRecord } from '../../io/json.js';

/** A merge is two tokens, apart or with a space between them. */
type Merge = string | readonly [string, string];

/** What tokenizer.json holds as `model`. A Map may stand for its object of ids. */
interface ModelDefinition {
  readonly vocab: Readonly<Record<string, number>> | Map<string, number>;
  readonly merges?: readonly Merge[];
  readonly unk_token?: string;
}

/** A token of a word that is being merged. */
interface Piece {
  readonly token: string;
  readonly bias: number;
  readonly next: Piece;
  score?: number;
}

/** The library's. */
export interface Model {
  tokens_to_ids: Map<string, number>;
  vocab: string[];
  unk_token_id?: number;
  add_node?(queue: { push(piece: Piece): void }, piece: Piece): void;
}

const hasTable = (definition: unknown): definition is ModelDefinition =>
  isRecord(definition) && (isRecord(definition.vocab) || definition.vocab instanceof Map);

/** What to make the library's model from. */
export function emptied(definition: unknown): unknown {
  if (!hasTable(definition)) return definition;
  return { ...definition, vocab: {}, ...(Array.isArray(definition.merges) && { merges: [] }) };
}

/** The rank of the merge of two tokens, from a hash table of their ids. Of merges that are the same, the last counts. */
function ranksOf(
  merges: readonly Merge[],
  ids: ReadonlyMap<string, number>,
): (left: string, right: string) => number | undefined {
  // llama.cpp allows a merge of what is no token.
  const others = new Map<string, number>();
  const idOf = (token: string): number | undefined => ids.get(token) ?? others.get(token);
  const pairs = new Int32Array(2 * merges.length);
  const shift = Math.clz32(2 * merges.length + 1);
  const ranks = new Int32Array(2 ** (32 - shift)).fill(-1);
  // Unknown to whoever wrote the file, so that none can make them all collide.
  const [first, second] = times(2, () => (Math.random() * 2 ** 32) | 1);
  const placeOf = (left: number, right: number): number => {
    const mixed = Math.imul(left, first) + right;
    let place = Math.imul(mixed ^ (mixed >>> 16), second) >>> shift;
    while (ranks[place] >= 0 && (pairs[2 * ranks[place]] !== left || pairs[2 * ranks[place] + 1] !== right))
      place = (place + 1) % ranks.length;
    return place;
  };
  merges.forEach((merge, rank) => {
    const halves = typeof merge === 'string' ? merge.split(' ', 2) : merge;
    for (const side of [0, 1]) {
      if (idOf(halves[side]) === undefined) others.set(halves[side], ~others.size);
      pairs[2 * rank + side] = idOf(halves[side])!;
    }
    ranks[placeOf(pairs[2 * rank], pairs[2 * rank + 1])] = rank;
  });
  return (left, right) => {
    const [leftId, rightId] = [idOf(left), idOf(right)];
    const rank = leftId === undefined || rightId === undefined ? -1 : ranks[placeOf(leftId, rightId)];
    return rank < 0 ? undefined : rank;
  };
}

const merging =
  (rankOf: ReturnType<typeof ranksOf>): Model['add_node'] =>
  (queue, piece) => {
    const rank = rankOf(piece.token, piece.next.token);
    if (rank === undefined) return;
    piece.score = rank + piece.bias;
    queue.push(piece);
  };

function mapOf(vocab: ModelDefinition['vocab']): Map<string, number> {
  if (vocab instanceof Map) return vocab;
  const ids = new Map<string, number>();
  for (const token of Object.keys(vocab)) ids.set(token, vocab[token]);
  return ids;
}

/** Fills a model that was made from the `emptied` definition, and so has only the added tokens. */
export function fill(model: Model, definition: unknown): void {
  if (!hasTable(definition)) return;
  const ids = mapOf(definition.vocab);
  const tokens = new Array<string>(ids.size);
  ids.forEach((id, token) => (tokens[id] = token));
  model.unk_token_id = ids.get(definition.unk_token!);
  model.tokens_to_ids.forEach((id, token) => ids.set(token, id));
  model.tokens_to_ids = ids;
  model.vocab = Object.assign(tokens, model.vocab);
  if (model.add_node) model.add_node = merging(ranksOf(definition.merges!, ids));
}
