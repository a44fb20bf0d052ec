/** The page, used as a person would use it. Most is in Chromium, since Firefox runs with no driver. */
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { after, describe, it, type TestContext } from 'node:test';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import type { Page } from 'playwright-core';
import { launchChromium } from '../scripts/chromium.js';
import { times } from '../src/core/numbers.js';
import { randn, tensor } from '../src/index.js';
import { succeeds } from '../test/cli/command.js';
import { build, bytesOf, folderWith, INDEX, shardedModel, SHARDS, writeSparse, type Raw } from '../test/io/files.js';
import { buildGguf, F32, Q8_0, q8Block, q8Values, splitKeys, string, UNKNOWN } from '../test/io/gguf-files.js';
import { saved } from '../test/io/tensors.js';
import { inFirefox } from './support/firefox.js';

const tool = (name: string) => ['--import', 'tsx', fileURLToPath(new URL(`../page/tools/${name}`, import.meta.url))];

const site = folderWith();
const [browser] = await Promise.all([
  launchChromium(),
  promisify(execFile)(process.execPath, [...tool('write.ts'), site]),
]);
after(() => browser.close());
const context = await browser.newContext();

/** A static host that sends no policy of its own, and has the page under a sub-path. */
const PATH = '/some/where/';
const requests: string[] = [];
const host = createServer(({ url }, response) => {
  requests.push(url!);
  response.setHeader('content-type', 'text/html').end(url === PATH ? readFileSync(join(site, 'index.html')) : '');
}).listen(0, '127.0.0.1');
await once(host, 'listening');
after(() => host.close().closeAllConnections());
const origin = `http://127.0.0.1:${(host.address() as AddressInfo).port}`;

/** Makes each Worker count the bytes that it reads of any Blob. It is text, since tsx would add helpers to a function. */
const COUNTER = `
self.bytesRead = 0;
for (const method of ['arrayBuffer', 'bytes', 'text', 'stream']) {
  const original = Blob.prototype[method];
  Blob.prototype[method] = function () { self.bytesRead += this.size; return original.call(this); };
}`;
const COUNTING = `Blob = new Proxy(Blob, {
  construct: (Original, [parts, options]) =>
    new Original(options?.type === 'text/javascript' ? [${JSON.stringify(COUNTER)}, ...parts] : parts, options),
});`;
const bytesRead = (page: Page) => page.workers().at(-1)!.evaluate<number>('self.bytesRead');

/** The test fails on any uncaught error, and on any breach of the policy unless it `expects` them. */
async function visit(t: TestContext, { url = origin + PATH, expects = /^$/, formats = 'f16' } = {}) {
  const page = await context.newPage();
  const complaints: string[] = [];
  page.on('pageerror', ({ message }) => complaints.push(message));
  page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(
      complaints.filter((complaint) => !expects.test(complaint)),
      [],
    );
  });
  await page.addInitScript(COUNTING);
  await page.goto(url);
  // Each Worker compiles its kernels anew, which for the usual formats is most of a test's time.
  if (formats)
    await page.evaluate(`document.forms.formats[0].value = '${formats}', document.forms.formats.requestSubmit()`);
  return page;
}

type Files = Record<string, string | Uint8Array>;

const settled = (page: Page) => page.waitForFunction(() => !document.querySelector('[aria-busy]'));
const press = (page: Page, name: string) => page.getByRole('button', { name }).click();
const listed = (page: Page) => page.locator('#tensors .name').allTextContents();
const textOf = (page: Page, selector: string) => page.locator(selector).textContent();
const problem = async (page: Page) => (await page.getByRole('alert').first().textContent())!;

async function choose(page: Page, files: Files) {
  const folder = folderWith(files);
  await page.setInputFiles(
    '#files',
    Object.keys(files).map((name) => join(folder, name)),
  );
  await settled(page);
  return folder;
}

/** As the system drops them, so that folders work too. */
async function drop(page: Page, files: string[]) {
  const session = await context.newCDPSession(page);
  const drag = { x: 300, y: 300, data: { items: [], files, dragOperationsMask: 1 } };
  for (const type of ['dragEnter', 'dragOver', 'drop'] as const)
    await session.send('Input.dispatchDragEvent', { type, ...drag });
  await page.locator('#view h1').waitFor();
}

async function pick(page: Page, position: number) {
  await page.locator('[role=option]').nth(position).click();
  await settled(page);
}

/** Without the headings. */
async function cellsOf(page: Page, selector: string) {
  const table = page.locator(`${selector} table`).first();
  return table.evaluate(({ rows }: HTMLTableElement) =>
    Array.from(rows, ({ cells }) => Array.from(cells, (cell) => cell.textContent)).slice(1),
  );
}

async function setFormats(page: Page, formats: string) {
  await page.getByLabel('Formats').fill(formats);
  await press(page, 'Apply');
}

/** Work that went on would read more between two counts. A cancelled one ends with the piece that it has. */
async function assertIdleAfter(page: Page, cancel: () => Promise<void>) {
  await cancel();
  let [before, now] = [-1, await bytesRead(page)];
  for (let tries = 0; tries < 10 && now !== before; tries++) {
    await page.waitForTimeout(300);
    [before, now] = [now, await bytesRead(page)];
  }
  assert.equal(now, before);
  assert.ok(now < 2 ** 33, `${now} bytes were read`);
}

const floats = (name: string, shape: number[], values: number[]): Raw => [
  name,
  'F32',
  shape,
  Float32Array.from(values),
];
const SMALL = { 'small.safetensors': build([floats('w', [2, 2], [1, 2, 3, 4])]) };

const EMBEDDINGS = await saved(randn([300, 64], { seed: 1 }).add(0.5), { format: 'npy' });

/** The table without its speeds, and the advice. */
async function recallPrinted(folder: string, metric: string) {
  const [, table, , advice] = (await succeeds(folder, `search a.npy --recall --metric ${metric}`)).trim().split('\n\n');
  const rows = table.split('\n').slice(1, 10);
  return [rows.map((row) => row.split(/ {2,}/).slice(0, 4)), advice];
}

const recallShown = async (page: Page) => [
  (await cellsOf(page, '.recall')).map((cells) => cells.slice(0, 4)),
  await textOf(page, '.recall .picks'),
];

describe('the page', () => {
  it('gives the figures and the report of `demitensor compare`', async (t) => {
    const page = await visit(t, { formats: '' });
    const weights = randn([40, 256], { seed: 1 }).mul(0.02).toFloat32Array();
    const model = build([
      ['dense.weight', 'F32', [40, 256], weights],
      floats('dense.bias', [3], [0.1, 1e5, -1e-9]),
      ['steps', 'I32', [1], Int32Array.of(7)],
      ['fp8.weight', 'F8_E4M3', [4, 32], Uint8Array.from({ length: 128 }, (_, at) => at % 100)],
      floats('fp8.weight_scale_inv', [2, 2], [0.3, 0.7, 1.1, 5]),
    ]);
    const config = '{"quantization_config": {"weight_block_size": [2, 16]}}';
    const folder = await choose(page, { 'model.safetensors': model, 'config.json': config });
    const [whole, one] = await Promise.all(
      ['--html report.html', '--tensor fp8.weight'].map((flags) =>
        succeeds(folder, `compare model.safetensors ${flags}`),
      ),
    );
    const assertShows = async (printed: string) => {
      const shown = (await cellsOf(page, '.costs')).map((cells) => cells.filter(Boolean));
      const lines = printed.split('\n\n')[1].split('\n').slice(1);
      assert.equal(lines.length, 13);
      assert.deepEqual(
        shown,
        lines.map((line) => line.split(/ {2,}/)),
      );
    };
    await assertShows(whole);
    const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Save as a report')]);
    assert.equal(await text(await download.createReadStream()), readFileSync(join(folder, 'report.html'), 'utf8'));
    await pick(page, 3);
    await assertShows(one);
  });

  it('gives the recall and the advice of `search --recall` for embeddings, by keyboard, on a phone', async (t) => {
    const page = await visit(t);
    await page.setViewportSize({ width: 320, height: 640 });
    const folder = await choose(page, { 'a.npy': EMBEDDINGS });
    assert.deepEqual(await recallShown(page), await recallPrinted(folder, 'cosine'));
    await page.getByLabel('nearest by').press('End');
    await settled(page);
    assert.deepEqual(await recallShown(page), await recallPrinted(folder, 'euclidean'));
    assert.equal(await page.locator('.recall circle').count(), 9);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);

    await pick(page, 0);
    await page.getByRole('button', { name: 'Search its rows' }).press('Enter');
    await settled(page);
    assert.deepEqual(await recallShown(page), await recallPrinted(folder, 'cosine'));
  });

  it('gives the same in Firefox, and moves through the list by its keys, in a frame as wide as a phone', async () => {
    const files = { '/page.html': readFileSync(join(site, 'index.html')), '/a.npy': EMBEDDINGS };
    const shown = await inFirefox(files).evaluate(`(async () => {
      const frame = Object.assign(document.createElement('iframe'), { src: '/page.html', width: 320, height: 640 });
      await new Promise((resolve) => ((frame.onload = resolve), document.documentElement.append(frame)));
      const { document: page, DataTransfer, File, Event, KeyboardEvent } = frame.contentWindow;
      const found = async (selector) => {
        while (!page.querySelector(selector)) await new Promise((resolve) => setTimeout(resolve, 20));
        return page.querySelector(selector);
      };
      const [transfer, input] = [new DataTransfer(), page.querySelector('#files')];
      transfer.items.add(new File([await (await fetch('/a.npy')).arrayBuffer()], 'a.npy'));
      input.files = transfer.files;
      input.dispatchEvent(new Event('change', { bubbles: true }));
      const rows = [...(await found('.recall table')).rows].slice(1).map(({ cells }) => [...cells].slice(0, 4).map((cell) => cell.textContent));
      const recall = [rows, page.querySelector('.recall .picks').textContent];
      await found('.costs table');
      const overflows = page.documentElement.scrollWidth > 320;
      page.querySelector('#tensors').dispatchEvent(new KeyboardEvent('keydown', { key: 'End', bubbles: true }));
      await found('.statistics dd');
      return { recall, overflows, picked: page.querySelector('#view h1').textContent };
    })()`);
    const recall = await recallPrinted(folderWith({ 'a.npy': EMBEDDINGS }), 'cosine');
    assert.deepEqual(shown, { recall, overflows: false, picked: 'array' });
  });

  it("shows a tensor's statistics, values from anywhere in it, and its cost in the formats asked for", async (t) => {
    const page = await visit(t, { formats: 'bf16' });
    const counting = times(600, (at) => at);
    await choose(page, {
      'in.safetensors': build([
        floats('cube', [2, 10, 30], counting),
        floats('odd', [10], [0, 0, 2049, -2049, NaN, Infinity, 0, 0, 0, 0]),
        ['id', 'I64', [], BigInt64Array.of(2n ** 62n + 1n)],
        floats('empty', [0, 4], []),
      ]),
    });
    await pick(page, 0);
    await page.getByLabel('from row').fill('18');
    await page.getByLabel('from column').fill('1000');
    await settled(page);
    assert.deepEqual(await cellsOf(page, '.values'), [
      ['1, 8', '569'],
      ['1, 9', '599'],
    ]);

    await setFormats(page, 'f17');
    assert.match(
      await page.getByLabel('Formats').evaluate((input: HTMLInputElement) => input.validationMessage),
      /^Use one of/,
    );
    await setFormats(page, 'FP16');
    await pick(page, 1);
    // Of eight finite values, two are ±2049, which float16 makes ±2048.
    const statistics = ['-2049', '2049', '0', '1025', '6', '1', '1'];
    assert.deepEqual(await page.locator('.statistics dd').allTextContents(), statistics);
    const costs = ['float16', '20 B', '0.0488%', 'best', '50.0%', '1', '1.00e+0', '0', '0'];
    assert.deepEqual(await cellsOf(page, '.costs'), [costs]);
    assert.deepEqual((await cellsOf(page, '.values'))[0].slice(3, 7), ['2049', '-2049', 'NaN', 'Infinity']);

    await pick(page, 2);
    assert.deepEqual(await cellsOf(page, '.values'), [['0', '4611686018427387905']]);
    await pick(page, 3);
    assert.equal(await textOf(page, '.summary'), 'float32 [0, 4], 0 values, 0 B');
  });

  it('keeps markup in names, metadata, ids and messages as text', async (t) => {
    const page = await visit(t);
    const name = `"'><img src=x onerror=alert(1)><u>&amp;`;
    const assertInert = async () => assert.equal(await page.locator('img, u, [onerror]').count(), 0);
    const tensors = [floats(name, [2], [0.1, 0.3]), floats('right\u202eleft', [1], [1])];
    await choose(page, { [`${name}.safetensors`]: build(tensors, { [name]: `</dd></script>${name}` }) });
    assert.deepEqual(await listed(page), [name, 'right\\u202eleft']);
    assert.equal(await page.locator('[role=option]').first().getAttribute('title'), name);
    assert.equal(await textOf(page, '#view h1'), `${name}.safetensors`);
    assert.deepEqual(await page.locator('.metadata dl > *').allTextContents(), [name, `</dd></script>${name}`]);
    assert.ok((await cellsOf(page, '.costs'))[0].at(-1)!.endsWith(name));
    await assertInert();
    await pick(page, 0);
    assert.equal(await textOf(page, '#view h1'), name);
    await assertInert();

    await choose(page, { 'rows.jsonl': JSON.stringify({ id: name, vector: [1, 2] }) });
    await pick(page, 0);
    assert.deepEqual(await cellsOf(page, '.values'), [[`0 (${name})`, '1', '2']]);
    await choose(page, { [`${name}.gguf`]: 'GGUF' });
    assert.ok((await problem(page)).startsWith(`${name}.gguf: `));
    await assertInert();
  });

  it('opens each kind of file, with the options that some need', async (t) => {
    const page = await visit(t);
    const matrix = { m: tensor([[1.5, -2]]) };
    const firstRow = async () => {
      await pick(page, 0);
      return (await cellsOf(page, '.values'))[0].slice(1).map(Number);
    };
    for (const [name, contents] of Object.entries({
      'a.npy': await saved(matrix, { format: 'npy' }),
      'a.npz': await saved(matrix, { format: 'npz', compress: true }),
      'a.xml': await saved(matrix, { format: 'cereal-xml' }),
      'a.csv': 'x,y\n1.5,-2\n',
      'a.json': '[[1.5, -2]]',
    })) {
      await choose(page, { [name]: contents });
      assert.deepEqual(await firstRow(), [1.5, -2], name);
    }

    await choose(page, { 'a.raw': bytesOf(Uint16Array.of(0x3fc0, 0xc000)) });
    await page.getByRole('textbox', { name: 'dtype', exact: true }).fill('bf16');
    await page.getByRole('textbox', { name: 'shape' }).fill('-1x2');
    await press(page, 'Open with these');
    assert.deepEqual(await firstRow(), [1.5, -2]);

    const gguf = buildGguf(
      [['general.name', string('tiny')]],
      [
        ['q', Q8_0, [1, 32], q8Block(-3)],
        ['opaque', UNKNOWN, [32], new Uint8Array(18)],
      ],
    );
    await choose(page, { 'a.gguf': gguf });
    assert.equal(await textOf(page, '.metadata dd'), 'tiny');
    assert.deepEqual(await firstRow(), q8Values(-3).slice(0, 8));
    await pick(page, 1);
    assert.match(await problem(page), /"opaque".*not read/);
  });

  it('takes shards with or without their index, a folder, and the parts of a GGUF model', async (t) => {
    const page = await visit(t);
    const folder = shardedModel();
    const some = (...names: string[]) =>
      Object.fromEntries(names.map((name) => [name, readFileSync(join(folder, name))]));
    await drop(page, [folder]);
    assert.deepEqual(await listed(page), ['c', 'b', 'a']);
    assert.equal(await textOf(page, '.summary'), 'safetensors in 2 shards, 3 tensors, 4 values, 13 B');

    await choose(page, some(INDEX, SHARDS[0]));
    assert.match(
      await problem(page),
      /"model-00002-of-00002.safetensors", which was not chosen; choose the index with/,
    );
    await page.setInputFiles('#folder', folder);
    await page.getByRole('alert').waitFor({ state: 'detached' });
    await pick(page, 2);
    assert.deepEqual(await cellsOf(page, '.values'), [['0', '4']]);
    await choose(page, some(SHARDS[1], SHARDS[0]));
    assert.deepEqual([await textOf(page, '#view h1'), await listed(page)], ['model.safetensors', ['c', 'b', 'a']]);

    const part = (at: number) => buildGguf(splitKeys(at, 2, 2), [[`t${at}`, F32, [1], Float32Array.of(at)]]);
    await choose(page, { 'm-00002-of-00002.gguf': part(1), 'm-00001-of-00002.gguf': part(0) });
    assert.deepEqual(await listed(page), ['t0', 't1']);
  });

  it('says what is wrong with a file, and then opens the next', async (t) => {
    const page = await visit(t);
    const whole = SMALL['small.safetensors'];
    const cases: [Files, RegExp][] = [
      [{ 'cut.safetensors': whole.subarray(0, -1) }, /^cut.safetensors: .*truncated/],
      [{ 'empty.safetensors': '' }, /^empty.safetensors: .*empty/],
      [{ 'model.safetensors': 'version https://git-lfs.github.com/spec/v1\n' }, /Git LFS/],
      [{ [SHARDS[0]]: whole, [SHARDS[1]]: whole }, /"w" is in two shards/],
    ];
    for (const [files, message] of cases) {
      await choose(page, files);
      assert.match(await problem(page), message);
    }
    await choose(page, SMALL);
    assert.deepEqual([await listed(page), await page.getByRole('alert').count()], [['w'], 0]);
  });

  it('offers a choice among several models, and passes over hidden files and companions', async (t) => {
    const page = await visit(t);
    const one = (name) => build([floats(name, [1], [1])]);
    const offered = () => page.locator('.choices button').allTextContents();
    await choose(page, { [SHARDS[0]]: one('a'), [SHARDS[1]]: one('b'), 'adapter_model.safetensors': one('c') });
    assert.deepEqual(await offered(), ['adapter_model.safetensors', 'model-*-of-00002.safetensors']);
    await press(page, 'model-*-of');
    await settled(page);
    assert.deepEqual([await listed(page), await offered()], [['a', 'b'], []]);

    await choose(page, { 'a.csv': '1,2', 'b.safetensors': one('b') });
    assert.deepEqual(await offered(), ['a.csv', 'b.safetensors']);
    await choose(page, { '.DS_Store': 'x', '._a.csv': 'x', 'a.csv': '1,2', 'README.md': 'x', 'tokenizer.json': '{}' });
    assert.equal(await textOf(page, '#view h1'), 'a.csv');
  });

  it('says how much of a model is open, and saves the report that is on show', async (t) => {
    const page = await visit(t);
    const shard = (at) => [`m-0000${at}-of-00003.safetensors`, build([floats(`w${at}`, [1], [0.1])])];
    await choose(page, Object.fromEntries([shard(2)]));
    assert.match((await textOf(page, '#view h1'))!, /\(only 1 of 3 shards\)$/);
    await choose(page, Object.fromEntries([shard(1), shard(3)]));
    const report = async (clicking) => {
      const [download] = await Promise.all([page.waitForEvent('download'), clicking]);
      return text(await download.createReadStream());
    };
    const first = await report(press(page, 'Save as a report'));
    assert.match(first, /<h1>m.safetensors \(only 2 of 3 shards\)/);
    const meanwhile = `document.forms.formats[0].value = 'bf16,e4m3', document.forms.formats.requestSubmit(),
      document.querySelector('.save').click()`;
    assert.equal(await report(page.evaluate(meanwhile)), first);
  });

  it('keeps the model and its results after a wrong file, or an Apply that changes nothing', async (t) => {
    const page = await visit(t);
    await choose(page, SMALL);
    const table = (await page.locator('.costs table').first().elementHandle())!;
    await choose(page, { 'notes.gguf': 'hello' });
    assert.match(await problem(page), /^notes.gguf/);
    await press(page, 'Apply');
    await settled(page);
    assert.ok(await table.isVisible());
    await pick(page, 0);
    assert.deepEqual((await cellsOf(page, '.values'))[1], ['1', '3', '4']);
  });

  it("shows a lone tensor's values at once, in sight beside long ids", async (t) => {
    const page = await visit(t);
    await page.setViewportSize({ width: 390, height: 800 });
    await choose(page, { 'a.jsonl': JSON.stringify({ id: `https://example.org/${'a'.repeat(90)}`, vector: [7, 8] }) });
    const { x, width } = (await page.getByRole('cell', { name: '7', exact: true }).boundingBox())!;
    assert.ok(x + width < 390);
  });

  it('gives advice that can be followed on the page', async (t) => {
    const page = await visit(t);
    await choose(page, { 'a.csv': 'x,y\n1,2\n3,\n' });
    assert.match(await problem(page), /"missing[^"]*" in "Reading options"/);
    await page.getByRole('combobox', { name: 'missing' }).selectOption('skip');
    await press(page, 'Open with these');
    await settled(page);
    assert.deepEqual(await cellsOf(page, '.values'), [['0', '1', '2']]);

    const folder = await choose(page, SMALL);
    writeFileSync(join(folder, 'small.safetensors'), build([floats('w', [2, 3], [1, 2, 3, 4, 5, 6])]));
    utimesSync(join(folder, 'small.safetensors'), 1, 1);
    await pick(page, 0);
    assert.match(await problem(page), /changed or moved since it was chosen/);
  });

  it('keeps the focus as its buttons go, and has labels with a contrast of 4.5', async (t) => {
    const page = await visit(t, { formats: 'f16,bf16,e4m3,e5m2,q8_0,q4_0' });
    const hasFocus = (selector) => page.locator(selector).evaluate((element) => element.matches(':focus-within'));
    await page.getByRole('button', { name: 'Choose files' }).focus();
    const many = times(2001, (at): Raw => [`n${at}`, 'I32', [1], Int32Array.of(at)]);
    await choose(page, {
      'a.safetensors': build([['w', 'F32', [4, 32], randn([128], { seed: 1 }).toFloat32Array()], ...many]),
    });
    assert.ok(await hasFocus('#view'));
    await page.getByRole('button', { name: 'Measure every tensor' }).press('Enter');
    await settled(page);
    assert.ok(await hasFocus('.costs'));

    // As WCAG 2 defines it.
    const luminance = (colour) =>
      colour
        .match(/\d+/g)
        .slice(0, 3)
        .map((part) => part / 255)
        .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4))
        .reduce((total, part, at) => total + part * [0.2126, 0.7152, 0.0722][at], 0);
    for (const colorScheme of ['light', 'dark'] as const) {
      await page.emulateMedia({ colorScheme });
      const paper = luminance(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
      const inks = await page
        .locator('[class*=colour]')
        .evaluateAll((all) => all.map((each) => getComputedStyle(each).color));
      assert.ok(new Set(inks).size > 1);
      for (const ink of inks.map(luminance))
        assert.ok((Math.max(ink, paper) + 0.05) / (Math.min(ink, paper) + 0.05) >= 4.5);
    }
  });

  it('lists 20,000 tensors with a few elements, and works by keyboard', async (t) => {
    const page = await visit(t);
    const many = times(20_000, (at): Raw => [`layer.${at}.count`, 'I32', [1], Int32Array.of(at)]);
    const folder = folderWith({ 'many.safetensors': build(many) });
    const chooser = page.waitForEvent('filechooser');
    await page.getByRole('button', { name: 'Choose files' }).press('Enter');
    await (await chooser).setFiles(join(folder, 'many.safetensors'));
    await page.getByRole('listbox').press('End');
    assert.equal(await textOf(page, '#view h1'), 'layer.19999.count');
    const shown = await listed(page);
    assert.ok(shown.length < 40 && shown.at(-1) === 'layer.19999.count');

    await page.getByLabel('Filter').fill('INT32 .1234');
    assert.equal(await textOf(page, '#count'), '11 of 20,000 tensors');
    for (const key of ['Enter', 'ArrowDown']) await page.keyboard.press(key);
    await settled(page);
    assert.deepEqual(await cellsOf(page, '.values'), [['0', '12340']]);
  });

  it('reads little of a file of 8 GiB, and stops reading when another tensor is picked', async (t) => {
    const page = await visit(t);
    const size = 2 ** 33;
    const header = {
      huge: { dtype: 'F32', shape: [2 ** 21, 1024], data_offsets: [0, size] },
      last: { dtype: 'F32', shape: [1], data_offsets: [size, size + 4] },
    };
    const path = writeSparse(join(folderWith(), 'huge.safetensors'), header, size + 4, [
      [size - 4, Float32Array.of(7, 9)],
    ]);
    await drop(page, [path]);
    await pick(page, 1);
    assert.deepEqual(await cellsOf(page, '.values'), [['0', '9']]);
    const headers = await bytesRead(page);
    assert.ok(headers > 100 && headers < 10_000, `${headers} bytes were read`);

    await page.locator('[role=option]').first().click();
    await page.getByLabel('from column').fill('1023');
    await page.getByLabel('from row').fill(String(2 ** 21 - 1));
    await page.getByRole('cell', { name: '7', exact: true }).waitFor();
    await page.getByText(/B of 8.59 GB/).waitFor();
    await assertIdleAfter(page, () => pick(page, 1));

    await press(page, 'The whole file');
    await press(page, 'Measure every tensor');
    await page.getByText(/B of 8.59 GB/).waitFor();
    await assertIdleAfter(page, () => press(page, 'Stop'));
  });

  it('asks its host for nothing but itself, and may not connect, even from the Worker', async (t) => {
    requests.length = 0;
    const page = await visit(t, { expects: /Content Security Policy/ });
    const sent: string[] = [];
    page.on('request', (request) => sent.push(request.url()));
    await choose(page, SMALL);
    await pick(page, 0);
    assert.deepEqual(
      sent.filter((url) => !url.startsWith('blob:')),
      [],
    );
    const attempt = `fetch('${origin}/upload', { method: 'POST', body: 'x' }).then(() => 'sent', () => 'refused')`;
    assert.deepEqual([await page.evaluate(attempt), await page.workers()[0].evaluate(attempt)], ['refused', 'refused']);
    assert.deepEqual(requests, [PATH]);
  });

  it('works from a disk, in the dark, on a narrow screen', async (t) => {
    assert.deepEqual(readdirSync(site), ['index.html']);
    const page = await visit(t, { url: pathToFileURL(join(site, 'index.html')).href });
    await page.setViewportSize({ width: 320, height: 640 });
    await choose(page, { [`${'long'.repeat(30)}.safetensors`]: build([floats('long'.repeat(99), [2], [0.1, 0.3])]) });
    const width = () => page.evaluate(() => document.documentElement.scrollWidth);
    assert.equal(await width(), 320);
    await pick(page, 0);
    assert.deepEqual([await width(), await page.locator('.errors circle').count()], [320, 1]);
    const red = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
    assert.ok((await red()) > 200);
    await page.emulateMedia({ colorScheme: 'dark' });
    assert.ok((await red()) < 50);
  });

  it('is served by `npm run page`', async (t) => {
    const server = spawn(process.execPath, [...tool('serve.ts'), '0'], { stdio: ['ignore', 'pipe', 'inherit'] });
    t.after(() => server.kill());
    const [said] = await Promise.race([once(server.stdout, 'data'), once(server, 'exit')]);
    const page = await visit(t, { url: /http:\S+/.exec(String(said))![0] });
    await choose(page, SMALL);
    assert.deepEqual(await listed(page), ['w']);
  });
});
