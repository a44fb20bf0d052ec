import { messageOf } from '../../src/core/errors.js';
import { printable } from '../../src/io/messages.js';
import { markup, type Markup } from '../../src/reports/markup.js';
import { SETTINGS_TITLE, type Settings } from '../protocol.js';
import { Connection } from './connection.js';
import { find } from './dom.js';
import { listenForSettings } from './forms.js';
import { listenForFiles } from './picking.js';
import { Task } from './task.js';
import { Workspace } from './workspace.js';

const TITLE = document.title;

const welcome = find('#welcome');
const settingsPanel = find<HTMLDetailsElement>('#settings');
const workspace = new Workspace();
let files: Promise<File[]>;
let settings: Settings;
let choices: readonly string[] = [];
let choice: string | undefined;

function offer(names: readonly string[]): Markup {
  choices = names;
  const buttons = names.map((name, at) => markup`<button type="button" data-choice="${String(at)}">${name}</button>`);
  return markup`<p>These files are not one model. Which should open?</p><div class="choices">${buttons}</div>`;
}

/** The model that is open stays, with its results, until the next has opened. */
const opening = new Task('opening', 'Open it again', async (watch) => {
  const connection = new Connection();
  settingsPanel.hidden = false;
  try {
    const opened = await connection.call('open', { files: await files, choice, settings }, watch);
    if ('choices' in opened) {
      connection.close();
      return offer(opened.choices);
    }
    document.title = `${printable(opened.name)} · ${TITLE}`;
    welcome.hidden = true;
    settingsPanel.open = false;
    workspace.open({ listing: opened, connection });
    return markup``;
  } catch (error) {
    connection.close();
    settingsPanel.open ||= messageOf(error).includes(SETTINGS_TITLE);
    throw error;
  }
});
welcome.before(opening.element);

opening.element.addEventListener('click', ({ target }) => {
  const at = (target as HTMLElement).dataset.choice;
  if (at === undefined) return;
  choice = choices[Number(at)];
  void opening.start();
});

const clearSettings = listenForSettings((given) => {
  settings = given;
  void opening.start();
});

listenForFiles((given) => {
  [files, settings, choice] = [given, {}, undefined];
  clearSettings();
  settingsPanel.open = false;
  void opening.start();
});
