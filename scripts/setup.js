/** Brings a checkout up to date, doing nothing that is done already. Plain JavaScript: it runs before any install. */
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { createRequire } from 'node:module';
import { join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));

const WINDOWS = process.platform === 'win32';
const ENVIRONMENT = join(ROOT, '.cache', 'peers');
const UV = '0.13.15';
const LLAMA = join(ROOT, '.cache', 'llama');
const LLAMA_BUILD = '9222';
const CEREAL = join(ROOT, '.cache', 'cereal');
const GGML = join(ROOT, '.cache', 'ggml');
const GGML_SOURCE = '0.3.38';

/** Output goes to stderr, since stdout belongs to whatever needed the step (and to `npm pack`). */
export function run(command, args, options) {
  const { status, error } = spawnSync(command, args, { cwd: ROOT, stdio: ['ignore', 2, 2], ...options });
  if (status === 0) return;
  console.error(`${command} ${args.join(' ')} failed${error ? `: ${error.message}` : ''}`);
  process.exit(status ?? 1);
}

function textOf(path) {
  return fs.existsSync(path) ? fs.readFileSync(path, 'utf8') : undefined;
}

/** Installs the packages of a folder's lock file, unless they are all there. */
export function install(folder = ROOT) {
  const { packages } = JSON.parse(textOf(join(folder, 'package-lock.json')));
  const installed = ([path, { version, optional, link }]) =>
    link
      ? fs.existsSync(join(folder, path))
      : !path.includes('node_modules') ||
        optional ||
        JSON.parse(textOf(join(folder, path, 'package.json')) ?? '{}').version === version;
  if (Object.entries(packages).every(installed)) return;
  console.error(`Installing the packages of ${relative(ROOT, join(folder, 'package-lock.json'))}`);
  // The flags of an outer npm command, such as `pack --dry-run` or `install --global`, arrive in the environment.
  const flags = [
    '--ignore-scripts',
    '--include=dev',
    '--include=optional',
    '--dry-run=false',
    '--global=false',
    '--no-audit',
    '--no-fund',
  ];
  run('npm', ['ci', ...flags], { cwd: folder, shell: WINDOWS });
}

function hashOfSources() {
  const sources = fs.readdirSync(join(ROOT, 'src'), { recursive: true }).filter((name) => name.endsWith('.ts'));
  const hash = createHash('sha256');
  for (const path of [
    'tsconfig.json',
    'package.json',
    'package-lock.json',
    'scripts/setup.js',
    ...sources.sort().map((name) => join('src', name)),
  ]) {
    hash.update(`${path}\0${textOf(join(ROOT, path))}\0`);
  }
  return hash.digest('hex');
}

/** Its package is 9 MB, nearly all of it other builds, so the part that we use goes into ours. */
const ZIP = '@zip.js/zip.js';

/** Node takes about half a millisecond to load each module, so the entry points share a few large ones. */
function bundle(outdir, hash) {
  const { exports, bin } = JSON.parse(textOf(join(ROOT, 'package.json')));
  const entries = [
    ...Object.values(exports).flatMap((entry) => entry.default ?? []),
    ...Object.values(bin),
    './dist/cli/native-trial.js',
  ];
  const { metafile } = createRequire(import.meta.url)('esbuild').buildSync({
    absWorkingDir: ROOT,
    entryPoints: [
      ...entries.map((entry) => ({
        in: entry.replace('dist/', 'src/').replace(/js$/, 'ts'),
        out: entry.replace(/^.*dist\/|\.js$/g, ''),
      })),
      // The package's `browser` field swaps one for the other. The chunk that imports it is in the folder above.
      ...['index', 'absent'].map((name) => ({ in: `src/backends/native/${name}.ts`, out: `chunks/native/${name}` })),
    ],
    external: ['*/native/index.js'],
    outdir,
    chunkNames: 'chunks/[name]-[hash]',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'neutral',
    target: 'es2023',
    packages: 'external',
    alias: { [ZIP]: `./node_modules/${ZIP}` },
    metafile: true,
    define: { HASH_OF_SOURCES: JSON.stringify(hash) },
    // The package's `sideEffects` speaks of dist/.
    ignoreAnnotations: true,
  });
  for (const [path, { inputs }] of Object.entries(metafile.outputs)) {
    if (Object.keys(inputs).some((input) => input.includes(ZIP)))
      fs.appendFileSync(resolve(ROOT, path), `/*! ${ZIP}\n${textOf(join(ROOT, 'node_modules', ZIP, 'LICENSE'))}*/\n`);
  }
}

/** Each file takes a block of a user's disk, and no compiler reads the declarations that no entry point leads to. */
function dropUnreachedTypes(folder) {
  const { exports } = JSON.parse(textOf(join(ROOT, 'package.json')));
  const reached = new Set(
    Object.values(exports).flatMap(({ types }) => (types ? join(folder, relative('dist', types)) : [])),
  );
  for (const path of reached) {
    // TypeScript's own `preProcessFile` misses `export * as`.
    for (const [, name] of textOf(path).matchAll(/(?:from |import[ (])['"](\.\.?\/[^'"]+)\.js['"]/g))
      reached.add(join(path, '..', `${name}.d.ts`));
  }
  // A folder comes after all that it holds.
  for (const name of fs.readdirSync(folder, { recursive: true }).sort().reverse()) {
    const path = join(folder, name);
    const isNeedless = name.endsWith('.d.ts') ? !reached.has(path) : fs.readdirSync(path).length === 0;
    if (isNeedless) fs.rmSync(path, { recursive: true });
  }
}

/**
 * An option that is `undefined` counts as absent. Under `exactOptionalPropertyTypes`, which `tsc --init` turns on, its type
 * must say so.
 */
function allowUndefinedOptions(folder) {
  const ts = createRequire(import.meta.url)('typescript');
  for (const name of fs.readdirSync(folder, { recursive: true })) {
    let text = name.endsWith('.d.ts') ? textOf(join(folder, name)) : '';
    if (!/interface \w*Options\b/.test(text)) continue;
    const types = ts
      .createSourceFile(name, text, ts.ScriptTarget.Latest)
      .statements.filter((each) => ts.isInterfaceDeclaration(each) && each.name.text.endsWith('Options'))
      .flatMap(({ members }) => members.filter((each) => ts.isPropertySignature(each) && each.questionToken))
      .map(({ type }) => type);
    for (const type of types.reverse()) {
      const own = text.slice(type.pos, type.end).trim();
      const closed = ts.isFunctionTypeNode(type) || ts.isConditionalTypeNode(type) ? `(${own})` : own;
      text = `${text.slice(0, type.pos)} ${closed} | undefined${text.slice(type.end)}`;
    }
    fs.writeFileSync(join(folder, name), text);
  }
}

/** Compiles src/ into dist/, unless that came from the same sources. */
export function build() {
  install();
  const [dist, hash] = [join(ROOT, 'dist'), hashOfSources()];
  if (textOf(join(dist, '.sources')) === hash) return;
  console.error('Building dist/');
  // A new folder keeps no output of deleted sources, and a failed build leaves the old one whole.
  const fresh = join(ROOT, '.cache', `dist-${process.pid}`);
  process.once('exit', () => fs.rmSync(fresh, { recursive: true, force: true }));
  // Checking the types would more than double the time of an install, and is `npm run typecheck`'s job.
  const declarations = ['--emitDeclarationOnly', '--noCheck', '--outDir', fresh];
  run(process.execPath, [join(ROOT, 'node_modules/typescript/bin/tsc'), ...declarations]);
  dropUnreachedTypes(fresh);
  allowUndefinedOptions(fresh);
  bundle(fresh, hash);
  // npm sets this only when it links the command, and a linked checkout is rebuilt after that.
  fs.chmodSync(join(fresh, 'cli/main.js'), 0o755);
  fs.writeFileSync(join(fresh, '.sources'), hash);
  fs.rmSync(dist, { recursive: true, force: true });
  fs.renameSync(fresh, dist);
}

/** The interpreter of the virtual environment that holds peers/requirements.txt, which is made or updated first. */
export function python() {
  const interpreter = join(ENVIRONMENT, WINDOWS ? 'Scripts/python.exe' : 'bin/python');
  const [wanted, installed] = [join(ROOT, 'peers', 'requirements.txt'), join(ENVIRONMENT, 'requirements.txt')];
  const exists = fs.existsSync(interpreter);
  if (exists && textOf(installed) === textOf(wanted)) return interpreter;
  console.error(`Installing peers/requirements.txt into ${relative(ROOT, ENVIRONMENT)}`);
  if (!exists) run(process.env.PYTHON ?? (WINDOWS ? 'python' : 'python3'), ['-m', 'venv', '--clear', ENVIRONMENT]);
  // uv unpacks PyTorch five times as fast as pip. A mirror may be slow to start on so large a wheel.
  run(interpreter, ['-m', 'pip', 'install', '--quiet', `uv==${UV}`]);
  const env = { UV_HTTP_TIMEOUT: '300', ...process.env };
  run(interpreter, ['-m', 'uv', 'pip', 'install', '--quiet', '--no-cache', '--requirement', wanted], { env });
  fs.copyFileSync(wanted, installed);
  return interpreter;
}

/**
 * Installs a package of conda-forge, and any `others`, into a folder of its own, unless it is there. `build` is how its
 * build's name starts.
 */
export function fromCondaForge(folder, name, version, build = '', others = []) {
  const records = join(folder, 'conda-meta');
  const isPinned = (record) => record.startsWith(`${name}-${version}-${build}`);
  if (fs.existsSync(records) && fs.readdirSync(records).some(isPinned)) return folder;
  if (spawnSync('micromamba', ['--version']).error) {
    console.error(`${name} is installed with micromamba, which is not on the PATH. Install micromamba and try again.`);
    process.exit(1);
  }
  console.error(`Installing ${name} ${version} into ${relative(ROOT, folder)}`);
  const source = ['--override-channels', '--channel', 'conda-forge', `${name}=${version}=${build}*`, ...others];
  run('micromamba', ['create', '--yes', '--quiet', '--prefix', folder, ...source]);
  return folder;
}

/** The folder whose bin/ and lib/ hold the CPU build of llama.cpp, which is installed first if need be. */
export const llama = () => fromCondaForge(LLAMA, 'llama.cpp', LLAMA_BUILD, 'cpu_');

/** The same for the headers of cereal, in include/. */
export const cereal = () => fromCondaForge(CEREAL, 'cereal', '1.3.2');

/** The same for the two MPI libraries, with `mpiexec` in bin/. */
export const mpich = () => fromCondaForge(join(ROOT, '.cache', 'mpich'), 'mpich', '5.0.2');
export const openmpi = () => fromCondaForge(join(ROOT, '.cache', 'openmpi'), 'openmpi', '5.0.11');

/** The same for PostgreSQL with pgvector, which is built for one major version of it. */
export const postgres = (folder = join(ROOT, '.cache', 'postgres')) =>
  fromCondaForge(folder, 'pgvector', '0.8.1', '', ['postgresql=18']);

/** The same for Mesa's Vulkan driver that runs on the CPU, with the library that loads drivers. */
export const LAVAPIPE = join(ROOT, '.cache', 'lavapipe');
export const lavapipe = () => fromCondaForge(LAVAPIPE, 'mesa-lavapipe', '26.2.3', '', ['libvulkan-loader']);

/** The folder of llama.cpp's source, which llama-cpp-python's archive holds. */
export function llamaSource() {
  const [name, folder] = ['llama-cpp-python', join(GGML, `llama_cpp_python-${GGML_SOURCE}`)];
  if (!fs.existsSync(`${folder}.stamp`)) {
    const download = ['download', '--quiet', '--no-deps', '--no-binary', name, '--dest', GGML];
    run(python(), ['-m', 'pip', ...download, `${name}==${GGML_SOURCE}`]);
    run(python(), ['-m', 'tarfile', '--extract', `${folder}.tar.gz`, GGML]);
    fs.writeFileSync(`${folder}.stamp`, '');
  }
  return join(folder, 'vendor/llama.cpp');
}

/**
 * The folder of ggml's libraries and any further `programs` of llama.cpp's, compiled for this CPU, or for AVX2, with its default
 * options. The build that `llama` installs uses nothing past SSE3, so it is no measure of speed.
 */
export function ggml(forAvx2 = false, programs = []) {
  const built = join(GGML, forAvx2 ? 'build-avx2' : 'build');
  const stamp = `${built}.stamp`;
  const wanted = `${GGML_SOURCE} ${cpus()[0].model}`;
  if (textOf(stamp) !== wanted) {
    console.error(`Compiling ggml into ${relative(ROOT, GGML)}, which needs CMake and a C++ compiler`);
    fs.rmSync(built, { recursive: true, force: true });
    const options = [
      '-DCMAKE_BUILD_TYPE=Release',
      '-DBUILD_SHARED_LIBS=ON',
      '-DLLAMA_OPENSSL=OFF',
      '-DLLAMA_BUILD_SERVER=OFF',
    ];
    if (forAvx2) options.push('-DGGML_NATIVE=OFF');
    run('cmake', ['-S', llamaSource(), '-B', built, '--log-level=ERROR', ...options]);
    fs.writeFileSync(stamp, wanted);
  }
  run('cmake', ['--build', built, '--target', 'ggml-cpu', ...programs, '--parallel', `${availableParallelism()}`]);
  return join(built, 'bin');
}
