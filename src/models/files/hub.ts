/** Names on the Hugging Face hub, and their URLs. */
import { invalidArgument } from '../../core/arguments.js';
import { environment } from '../../core/host.js';
import { hubEndpoint } from '../../io/bytes/http/credentials.js';
import type { DownloadOptions } from '../options.js';
import { checkRelative } from './folder.js';

export interface HubName {
  readonly repository: string;
  readonly revision: string;
  /** The file of weights, where the name goes on to one. */
  readonly file?: string;
}

const PART = '\\w(?:[\\w.-]{0,94}\\w)?';
const NAME = new RegExp(`^(?:(${PART}/${PART})/(.+\\.(?:gguf|safetensors))|((?:${PART}/)?${PART}))$`, 'i');
export const WEIGHTS_FILE = /\.(gguf|safetensors|safetensors\.index\.json)$/i;

/** `owner/model`, or `owner/model/file.gguf`. */
export function parseHubName(text: string, revision = 'main'): HubName | undefined {
  const [, owner, file, repository = owner] = NAME.exec(text) ?? [];
  if (!repository || /--|\.\./.test(repository) || (!file && WEIGHTS_FILE.test(repository))) return undefined;
  return { repository, revision: checkRelative(text, revision), file };
}

export const urlPath = (name: string): string => name.toWellFormed().split('/').map(encodeURIComponent).join('/');

export function hubUrl(repository: string, revision: string, name: string): URL {
  const address = `${hubEndpoint().replace(/\/+$/, '')}/${repository}/resolve/${encodeURIComponent(revision.toWellFormed())}/${urlPath(name)}`;
  if (URL.canParse(address)) return new URL(address);
  throw invalidArgument(repository, 'HF_ENDPOINT', 'a URL', hubEndpoint());
}

export function isOffline({ offline }: DownloadOptions): boolean {
  return offline ?? /^(1|on|yes|true)$/i.test(environment('HF_HUB_OFFLINE') ?? '');
}
