/** The one file of an index that is ever replaced. It has the settings, and lists the other files. */
import { DemitensorError, show } from '../../core/errors.js';
import type { ByteSource } from '../../io/bytes/byte-source.js';
import { readBytes } from '../../io/bytes/source.js';
import { isRecord, isSizes, parseJsonObject } from '../../io/json.js';
import { fileError, quote } from '../../io/messages.js';
import { checkVersion } from '../../io/versions.js';
import type { StoredFile } from '../rows/segment.js';
import { readSettings, SETTING_NAMES, type Settings } from '../settings.js';

export const MANIFEST = 'manifest.json';
const FORMAT = 'demitensor.index';
const VERSION = 1;
const MOST_BYTES = 1 << 24;

/** No other name is ever opened or removed. */
export const OWN_FILE = /^(segment|deleted)-[\da-f]{12}\.safetensors$/;

/** A name is never used twice, so neither a reader nor a web cache can take one file for another. */
export const newFileName = (kind: 'segment' | 'deleted'): string =>
  `${kind}-${crypto.randomUUID().slice(-12)}.safetensors`;

export interface ListedSegment extends StoredFile {
  readonly deleted?: StoredFile;
}

export interface Manifest {
  readonly settings: Settings;
  readonly segments: readonly ListedSegment[];
}

export const filesOf = ({ segments }: Manifest): StoredFile[] =>
  segments.flatMap((segment) => (segment.deleted ? [segment, segment.deleted] : [segment]));

export function manifestText({ settings, segments }: Manifest): string {
  return `${JSON.stringify({ format: FORMAT, version: VERSION, ...settings, segments })}\n`;
}

function isListed(entry: unknown, mayHaveDeleted: boolean): boolean {
  if (!isRecord(entry)) return false;
  const { name, bytes, crc32, deleted, ...rest } = entry;
  const isFile = typeof name === 'string' && OWN_FILE.test(name) && isSizes([bytes, crc32]);
  return (
    isFile && Object.keys(rest).length === 0 && (deleted === undefined || (mayHaveDeleted && isListed(deleted, false)))
  );
}

export async function readManifest(source: ByteSource): Promise<Manifest> {
  const { name, byteLength } = source;
  const damaged = (problem: string): Error => fileError('INVALID_FILE', name, `is damaged: ${problem}`);
  if (byteLength > MOST_BYTES) throw fileError('TOO_LARGE', name, `is over a manifest's limit of ${MOST_BYTES} bytes`);
  const fields = parseJsonObject(await readBytes(source, 0, byteLength), name, 'the manifest');
  const { format, version, segments, ...settings } = Object.fromEntries(fields);
  if (format !== FORMAT)
    throw fileError('UNSUPPORTED_FORMAT', name, 'is not the manifest of an index; use another folder');
  checkVersion(name, 'the index', version, VERSION);

  const unknown = Object.keys(settings).find((key) => !SETTING_NAMES.some((known) => known === key));
  if (unknown !== undefined) throw damaged(`it has the unknown field ${quote(unknown)}`);
  const missing = SETTING_NAMES.find((key) => key !== 'model' && (settings[key] ?? null) === null);
  if (missing) throw damaged(`it lacks ${quote(missing)}`);
  if (!Array.isArray(segments) || !segments.every((entry) => isListed(entry, true)))
    throw damaged(`its segments must each be a name of the index's own, a size and a checksum, not ${show(segments)}`);
  if (new Set(segments.map((entry) => entry.name)).size < segments.length) throw damaged('it lists a segment twice');
  try {
    return { settings: readSettings('its settings', settings), segments };
  } catch (error) {
    throw error instanceof DemitensorError ? damaged(error.message) : error;
  }
}
