/** Our side of a generation row. Unlike llama-bench, it also picks each token and makes its text. */
import { configure, runtimeInfo } from '../../dist/index.js';
import { loadLanguageModel, type LanguageModel } from '../../dist/models/index.js';
import { answer } from './serve.js';

export interface GenerationTask {
  readonly path: string;
  readonly backend: string;
  readonly threads: number;
}

let model: LanguageModel;

await answer({
  async prepare({ path, backend, threads }: GenerationTask) {
    configure({ backend, threads });
    model = await loadLanguageModel(path);
    return `demitensor on ${runtimeInfo().backend}`;
  },
  /** The time to the first token, and that of each later one. */
  async time({ prompt, steps }: { prompt: number[]; steps: number }) {
    const moments = [performance.now()];
    const tokens = model.generate(prompt, { maxTokens: steps + 1 });
    while (!(await tokens.next()).done) moments.push(performance.now());
    if (moments.length < steps + 2) throw new Error('the model ended its text too soon');
    return { promptMs: moments[1] - moments[0], stepMs: (moments.at(-1)! - moments[1]) / steps };
  },
});
