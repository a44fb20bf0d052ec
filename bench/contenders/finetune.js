/** Our side of a fine-tuning row. python/finetune_peft.py is its twin. */
import { runtimeInfo } from '../../dist/index.js';
import { finetune } from '../../dist/models/index.js';

const { model, data, out, steps, ...options } = JSON.parse(process.argv[2]);
const [times, losses] = [[], []];
let last;
function onStep({ step, loss }) {
  // The last step also writes a checkpoint.
  if (step > 0 && step <= steps) [times[step - 1], losses[step - 1]] = [performance.now() - last, loss];
  last = performance.now();
}
await finetune(model, data, out, { ...options, steps: steps + 1, force: true, onStep });
console.log(JSON.stringify({ times, losses, version: `demitensor on ${runtimeInfo().backend}` }));
