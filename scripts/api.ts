/** Reports the public API of the built package, with API Extractor. */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, relative, sep } from 'node:path';
import { Extractor, ExtractorConfig, ExtractorLogLevel } from '@microsoft/api-extractor';
import { ENTRIES } from '../test/docs/entries.js';
import { ROOT } from './setup.js';

export const REPORT = join(ROOT, 'api-report.md');

/**
 * One module holds every entry point as a namespace, since the tool takes only one, and they share types. So a type
 * counts as forgotten only if none of them exports it.
 */
function wholeApi(folder: string): string {
  const lines = [...ENTRIES].map(([specifier, file]) => {
    const [name, path] = [basename(specifier), relative(folder, file).replace(/d\.ts$/, 'js')];
    return `import * as ${name} from ${JSON.stringify(path.replaceAll(sep, '/'))};\nexport { ${name} };\n`;
  });
  const path = join(folder, 'index.d.ts');
  writeFileSync(path, lines.join(''));
  return path;
}

/** `problems` has the types that a public signature uses and users cannot name, among others. */
export function reportApi(): { report: string; problems: string[] } {
  const folder = mkdtempSync(join(tmpdir(), 'demitensor-api-'));
  try {
    const main = wholeApi(folder);
    const compilerOptions = { target: 'es2023', module: 'nodenext', strict: true, types: [] };
    const [shown, ignored] = [{ logLevel: ExtractorLogLevel.Error }, { logLevel: ExtractorLogLevel.None }];
    const config = ExtractorConfig.prepare({
      configObjectFullPath: undefined,
      packageJsonFullPath: join(ROOT, 'package.json'),
      configObject: {
        projectFolder: ROOT,
        mainEntryPointFilePath: main,
        newlineKind: 'lf',
        compiler: { overrideTsconfig: { compilerOptions, files: [main] } },
        apiReport: { enabled: true, reportFileName: 'all', reportFolder: folder, reportTempFolder: folder },
        messages: {
          compilerMessageReporting: { default: shown },
          extractorMessageReporting: { default: shown, 'ae-missing-release-tag': ignored, 'ae-undocumented': ignored },
        },
      },
    });
    const problems: string[] = [];
    Extractor.invoke(config, {
      localBuild: true,
      messageCallback(message) {
        message.handled = true;
        if (message.logLevel === ExtractorLogLevel.Error) problems.push(message.formatMessageWithLocation(ROOT));
      },
    });
    // Whether a member has a comment is no part of the API.
    const report = readFileSync(join(folder, 'all.api.md'), 'utf8').replace(
      /^ *\/\/ .*\(undocumented\)\n|^\/\/ @public\n/gm,
      '',
    );
    return { report, problems };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
