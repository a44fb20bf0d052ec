/** Rows as JSON: records one after another, an array of them, or an object that holds such an array. */
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import type { Envelope, FormatReader } from '../format.js';
import { IdsNotFound } from '../ids.js';
import { hasLongInteger, isRecord, parseExactly, parseWithNonFinite } from '../json.js';
import type { ReaderOptions } from '../options.js';
import { JsonCursor } from './json-cursor.js';
import { metadataIn, withoutMember } from './json-envelope.js';
import { hasField, isIndexed, isNumbers, likeliest, showsFailure, VECTOR_KEY, vectorsIn } from './json-paths.js';
import type { List } from './json-lists.js';
import { Records } from './json-records.js';
import { MOST_RECORD_CHARACTERS, TextWindow } from './window.js';

/** Keys under which NumPy's and pandas' users describe an array. They are no sign of vectors by their ids. */
const PART_KEY = /^(shape|columns|index)$/;

/** An object may prove to be a record itself, so its lists are also held as text, up to this. */
const MOST_LIST_CHARACTERS = MOST_RECORD_CHARACTERS / 4;

/** Reads the one object that a file is, member by member. */
class Wrapper {
  readonly #cursor: JsonCursor;
  readonly #records: Records;
  readonly #options: ReaderOptions;
  /** The path of the array that the rows came from. */
  #list?: readonly string[];
  /** Or that of the object, for records by their ids. */
  #keyed: readonly string[] = [];
  #keptCharacters = 0;

  constructor(cursor: JsonCursor, records: Records, options: ReaderOptions) {
    this.#cursor = cursor;
    this.#records = records;
    this.#options = options;
  }

  /** Gives what stands around the rows, if anything does. */
  async read(): Promise<Envelope | undefined> {
    const rest = (await this.#readObject([])) ?? '{}';
    if (this.#records.isEmpty) {
      // With no rows inside it, it is one record itself.
      this.#cursor.source = rest;
      return void this.#records.add(parseWithNonFinite(rest), this.#options);
    }
    const members = this.#records.lists.ofRows.reduce(
      (left, { path }) => withoutMember(left, path),
      parseExactly(rest) as Envelope['members'],
    );
    return Object.keys(members).length > 0 ? { members, path: this.#list ?? this.#keyed } : undefined;
  }

  /** Gives the JSON of the members that were neither rows nor ids, or nothing if it had only those. */
  async #readObject(path: readonly string[]): Promise<string | undefined> {
    const [cursor, records] = [this.#cursor, this.#records];
    const rest: string[] = [];
    // Until another kind of member comes, this may be vectors by their ids.
    let byId: [id: string, vector: unknown[]][] | undefined = path.length > 0 || this.#options.field ? undefined : [];
    let plainKeys = 0;
    // Or records by their ids, from the second such member on.
    let keyed: [id: string, record: unknown, source?: string][] | undefined = [];
    let isEmpty = true;
    await cursor.eachMember(async (key) => {
      isEmpty = false;
      const mark = await cursor.peek();
      if (keyed && keyed.length > 1) return this.#addKeyed([[key, await cursor.value()]]);
      if (byId && !records.isEmpty) return this.#addById([[key, await cursor.value()]]);
      const inner = mark === '[' ? await cursor.peekPast(1) : '';
      let text: string | undefined;
      if (mark === '{') text = await this.#readObject([...path, key]);
      else if (mark === '[' && this.#holdsIds([...path, key], inner)) await this.#readIds(key);
      else if (['[', '{', '"'].includes(inner)) text = await this.#readList([...path, key]);
      else {
        const value = await cursor.value();
        text = cursor.source;
        if (byId && isNumbers(value) && value.length === (byId[0]?.[1] ?? value).length) {
          byId.push([key, value]);
          if (!VECTOR_KEY.test(key) && !PART_KEY.test(key) && ++plainKeys === 2) return this.#addById(byId);
        }
        if (Array.isArray(value)) await this.#keepShortList([...path, key], text);
        this.#keptCharacters += text.length;
      }
      if (byId?.at(-1)?.[0] !== key) byId = undefined;
      const member =
        keyed && mark === '{' && text && records.isEmpty && !VECTOR_KEY.test(key)
          ? parseWithNonFinite(text)
          : undefined;
      if (!this.#holdsVector(member)) keyed = undefined;
      else if (keyed!.push([key, member, text]) === 2) return this.#addKeyed(keyed!);
      if (text === undefined) return;
      rest.push(`${JSON.stringify(key)}:${text}`);
      if ((this.#keptCharacters += key.length + 1) <= MOST_RECORD_CHARACTERS) return;
      throw cursor.fail(
        `has more than the limit of ${MOST_RECORD_CHARACTERS} characters outside its rows`,
        'TOO_LARGE',
      );
    });
    if (keyed?.length === 1 && path.length === 0 && this.#options.field) await this.#addKeyed(keyed);
    // The first members were kept before they proved to be rows.
    const isKeyed = keyed !== undefined && keyed.length > 0 && !records.isEmpty;
    if (isKeyed) this.#keyed = path;
    if (isKeyed || (byId && !records.isEmpty) || (rest.length === 0 && !isEmpty)) return undefined;
    return `{${rest.join(',')}}`;
  }

  async #addById(members: readonly [id: string, vector: unknown][]): Promise<void> {
    const records = this.#records;
    records.names.ids = 'id';
    for (const [id, vector] of members) records.addVector(vector, id);
    if (records.rows.full) await records.rows.flush();
  }

  #holdsVector(member: unknown): boolean {
    const { field } = this.#options;
    if (field !== undefined) return hasField(member, field);
    const [path, second] = likeliest(vectorsIn(member).map((each) => ['', ...each]));
    return path !== undefined && !second && (path.length === 1 || VECTOR_KEY.test(path.at(-1)!));
  }

  async #addKeyed(members: readonly [id: string, record: unknown, source?: string][]): Promise<void> {
    for (const [id, record, source] of members) {
      // It has the digits of long integers.
      this.#cursor.source = source ?? this.#cursor.source;
      this.#records.add(record, this.#options, id);
    }
    if (this.#records.rows.full) await this.#records.rows.flush();
  }

  #holdsIds(path: readonly string[], first: string): boolean {
    const { id } = this.#options;
    if (['[', '{', ']'].includes(first) || this.#records.names.ids !== undefined) return false;
    return id === undefined ? /^_?ids?$/i.test(path.at(-1)!) : id === path.join('.');
  }

  async #readIds(key: string): Promise<void> {
    const records = this.#records;
    records.names.ids = key;
    await this.#cursor.eachItem(async () => {
      records.addId(await this.#cursor.value());
      if (records.rows.full) await records.rows.flush();
    });
  }

  async #keepShortList(path: readonly string[], text: string): Promise<void> {
    const list = this.#records.lists.start(path);
    if (!list) return;
    for (const item of parseExactly(text) as unknown[]) await list.add(item);
    list.isInRecord = true;
    await list.items.flush();
  }

  /** Takes the array's items as rows if the first is one. Otherwise it keeps them, and gives their JSON if that is short. */
  async #readList(path: readonly string[]): Promise<string | undefined> {
    const [cursor, records, name] = [this.#cursor, this.#records, path.join('.')];
    const named = this.#options.field === name;
    const field = named ? undefined : this.#options.field;
    let wanted: boolean | undefined;
    // Failed records show nothing of what the list is.
    const waiting: [item: unknown, source: string][] = [];
    let list: List | undefined;
    let [sources, characters]: [string[] | undefined, number] = [[], this.#keptCharacters];
    const keepWaiting = async (): Promise<void> => {
      for (const [item, source] of waiting.splice(0)) {
        await (list ??= records.lists.start(path))?.add(hasLongInteger(item) ? parseExactly(source) : item);
        if ((characters += source.length + 1) > MOST_LIST_CHARACTERS) sources = undefined;
        sources?.push(source);
      }
    };
    await cursor.eachItem(async () => {
      const item = await cursor.value();
      waiting.push([item, cursor.source]);
      if (wanted === undefined && showsFailure(item) && vectorsIn(item).length === 0) return;
      if (wanted === undefined) {
        wanted = named || (field === undefined ? vectorsIn(item, path).length > 0 : hasField(item, field));
        if (wanted && this.#list !== undefined) {
          throw cursor.fail(
            `has several lists of vectors, ${show([this.#list.join('.'), name])}; choose with ${option('field')}`,
          );
        }
        if (wanted) this.#list = path;
        if (wanted && !isRecord(item)) records.names.tensor = path.at(-1);
      }
      if (!wanted) return keepWaiting();
      for (const [each, source] of waiting.splice(0)) {
        const before = records.rows.count;
        cursor.source = source;
        records.add(each, isRecord(each) && !isIndexed(each) ? { field, id: this.#options.id } : {});
        records.lists.addRecord(records.rows.count - before);
      }
      if (records.rows.full) await records.rows.flush();
    });
    await keepWaiting();
    await list?.items.flush();
    if (wanted || !sources) return undefined;
    if (list) list.isInRecord = true;
    this.#keptCharacters = characters;
    return `[${sources.join(',')}]`;
  }
}

/** Either kind of file reads under either name. `lines` only settles what a file of one line means. */
export function jsonReader(lines: boolean): FormatReader {
  return {
    async read(source, context) {
      const options = { field: context.jsonField, ...context.options };
      const cursor = new JsonCursor(new TextWindow(source, context));
      const records = new Records(source.name, cursor, context);
      const readRecord = async (): Promise<void> => {
        records.add(await cursor.value(), options);
        if (records.rows.full) await records.rows.flush();
      };
      const first = await cursor.preview();
      const mark = await cursor.peek();
      const followed = first !== undefined && (await cursor.peekPast(first.length)) !== '';
      const oneLine = lines && first !== undefined && !first.includes('\n') && !/^\[\s*\{/.test(first);
      let envelope: Envelope | undefined;
      if (followed || oneLine || (mark !== '[' && mark !== '{'))
        while ((await cursor.peek()) !== '') await readRecord();
      else if (mark === '[') await cursor.eachItem(readRecord);
      else envelope = await new Wrapper(cursor, records, options).read();
      if ((await cursor.peek()) !== '') throw cursor.fail('has more after the end of the JSON value');
      if (options.id !== undefined && records.names.ids === undefined) {
        throw new IdsNotFound(source.name, `has no ids under ${show(options.id)}`);
      }
      const contents = await records.finish(source.name);
      return envelope ? { ...contents, metadata: metadataIn(envelope), envelope } : contents;
    },
  };
}
