/** The files that go with a model's weights. A hub's folder cannot be listed, so they are known by their names. */
import type { ByteSource } from '../../io/bytes/byte-source.js';
import { isRecord } from '../../io/json.js';
import { fileError, quote } from '../../io/messages.js';
import { unlessMissing, type Folder } from '../../models/files/folder.js';

export const TOKENIZER_FILES = [
  'tokenizer.json',
  'tokenizer.model',
  'spiece.model',
  'sentencepiece.bpe.model',
  'spm.model',
  'tiktoken.model',
  'tekken.json',
  'vocab.txt',
  'vocab.json',
];

/** Those at the top of the folder, other than config.json. */
export const USUAL_FILES = [
  ...TOKENIZER_FILES,
  'merges.txt',
  'tokenizer_config.json',
  'special_tokens_map.json',
  'added_tokens.json',
  'chat_template.jinja',
  'chat_template.json',
  'generation_config.json',
  'preprocessor_config.json',
  'video_preprocessor_config.json',
  'processor_config.json',
  'modules.json',
  'sentence_bert_config.json',
  'config_sentence_transformers.json',
];

/** As in `1_Pooling`. A model may choose no other name, so it cannot reach anything else where it is written. */
const MODULE_FOLDER = /^\d{1,3}_[a-z\d]{1,60}$/i;

/** The files of sentence-transformers' modules after the first, each as the names that it may have. */
async function ofModules(folder: Folder): Promise<string[][]> {
  const listed = await folder.json('modules.json');
  return (Array.isArray(listed) ? listed : []).filter(isRecord).flatMap(({ path, type }, at) => {
    const refuse = (problem: string): Error =>
      fileError('UNSUPPORTED_MODEL', folder.pathOf('modules.json'), `${quote(String(path))} ${problem}`);
    if (/\.(Router|Asym)$/.test(String(type)) || (at === 0 && path))
      throw refuse('holds a model of its own; convert that folder');
    if (typeof path !== 'string' || path === '') return [];
    if (!MODULE_FOLDER.test(path)) throw refuse("is not named as a module's folder is, such as 1_Pooling");
    return [[`${path}/config.json`], [`${path}/model.safetensors`, `${path}/pytorch_model.bin`]];
  });
}

/** Lends the files that there are to `task`, by their names in the folder. */
export async function withSideFiles<T>(
  folder: Folder,
  task: (files: ReadonlyMap<string, ByteSource>) => Promise<T>,
): Promise<T> {
  const wanted = [...USUAL_FILES.map((name) => [name]), ...(await ofModules(folder))];
  const files = new Map<string, ByteSource>();
  try {
    for (const names of wanted) {
      for (const name of names) {
        const source = files.get(name) ?? (await folder.open(name).catch(unlessMissing));
        if (!source) continue;
        files.set(name, source);
        break;
      }
    }
    return await task(files);
  } finally {
    await Promise.all(Array.from(files.values(), (source) => source.close?.()));
  }
}
