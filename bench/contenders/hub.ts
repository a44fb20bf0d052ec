/** Where contenders find a model's files, which are downloaded once. */
import { Snapshot } from '../../src/models/files/hub-cache.js';

export async function modelFile(repository: string, name: string): Promise<string> {
  return (await Snapshot.open({ repository, revision: 'main' }, {})).pathOf(name);
}

export const modelSource = (model: string): string => model;

/** The folder of what transformers.js needs to run MiniLM. */
export async function onnxFolder(): Promise<string> {
  const snapshot = await Snapshot.open({ repository: 'Xenova/all-MiniLM-L6-v2', revision: 'main' }, {});
  const names = [
    'config.json',
    'tokenizer.json',
    'tokenizer_config.json',
    'onnx/model.onnx',
    'onnx/model_quantized.onnx',
  ];
  for (const name of names) await snapshot.pathOf(name);
  return snapshot.folder;
}
