/** The headless browsers of the peer tests and the benchmark. */
import { execFileSync } from 'node:child_process';
import { chromium, firefox, type Browser } from 'playwright-core';

const onPath = (program: string): string => execFileSync('which', [program], { encoding: 'utf8' }).trim();

/** Starts the program that `CHROMIUM` names, or the `chromium` on the PATH. */
export function launchChromium(args: readonly string[] = []): Promise<Browser> {
  const executablePath = process.env.CHROMIUM ?? onPath('chromium');
  return chromium.launch({ executablePath, args: ['--disable-quic', ...args] });
}

/** Starts the program that `FIREFOX` names, or the `firefox-esr` on the PATH. It can reach no host by name. */
export function launchFirefox(): Promise<Browser> {
  const executablePath = process.env.FIREFOX ?? onPath('firefox-esr');
  // This channel drives a stock Firefox, through WebDriver BiDi.
  return firefox.launch({ channel: 'moz-firefox', executablePath, firefoxUserPrefs: { 'network.dns.disabled': true } });
}
