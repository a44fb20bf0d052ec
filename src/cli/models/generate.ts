import { text as textOf } from 'node:stream/consumers';
import { loadLanguageModel, type GenerateOptions } from '../../models/language-model.js';
import { STANDARD } from '../input.js';
import { printJson, standardOutput } from '../output.js';
import { loading, type ModelFlags } from './loading.js';

export interface GenerateFlags
  extends ModelFlags, Pick<GenerateOptions, 'maxTokens' | 'stop' | 'temperature' | 'topK' | 'topP' | 'seed'> {
  readonly chat?: boolean;
  readonly system?: string;
  readonly json?: boolean;
}

export async function generate(source: string, argument: string, flags: GenerateFlags): Promise<void> {
  const { chat, system, maxTokens, stop, temperature, topK, topP, seed } = flags;
  const content = argument === STANDARD ? await textOf(process.stdin) : argument;
  const model = await loading(flags, (options) => loadLanguageModel(source, options));
  const messages = [...(system === undefined ? [] : [{ role: 'system', content: system }]), { role: 'user', content }];
  const tokens = model.generate(chat ? messages : content, { maxTokens, stop, temperature, topK, topP, seed });
  if (flags.json) {
    const report = { text: '', tokens: [] as number[] };
    for await (const { id, text } of tokens) {
      report.text += text;
      report.tokens.push(id);
    }
    return printJson(report);
  }
  const [writer, encoder] = [standardOutput().getWriter(), new TextEncoder()];
  for await (const { text } of tokens) await writer.write(encoder.encode(text));
  await writer.write(encoder.encode('\n'));
}
