import { printable } from '../../src/io/messages.js';
import { markup } from '../../src/reports/markup.js';
import { messageOf } from '../../src/support/errors.js';
import type { Settings } from '../protocol.js';
import { Connection } from './connection.js';
import { find } from './dom.js';
import { listenForSettings } from './forms.js';
import { listenForFiles } from './picking.js';
import { Task } from './task.js';
import { Workspace } from './workspace.js';

const TITLE = document.title;
/** Messages name an option by the command's flag. */
const NAMES_AN_OPTION = /[ (]--[a-z]/;

const welcome = find('#welcome');
const settingsPanel = find<HTMLDetailsElement>('#settings');
const workspace = new Workspace();
let files: Promise<File[]>;
let settings: Settings;
let connection: Connection | undefined;

const opening = new Task('opening', 'Open it again', async (watch) => {
  workspace.close();
  connection?.close();
  const own = (connection = new Connection());
  document.title = TITLE;
  welcome.hidden = settingsPanel.hidden = false;
  try {
    const listing = await own.call('open', { files: await files, settings }, watch);
    document.title = `${printable(listing.name)} · ${TITLE}`;
    welcome.hidden = true;
    settingsPanel.open = false;
    workspace.open({ listing, connection: own });
    return markup``;
  } catch (error) {
    own.close();
    settingsPanel.open ||= NAMES_AN_OPTION.test(messageOf(error));
    throw error;
  }
});
welcome.prepend(opening.element);

const clearSettings = listenForSettings((given) => {
  settings = given;
  void opening.start();
});

listenForFiles((given) => {
  [files, settings] = [given, {}];
  clearSettings();
  settingsPanel.open = false;
  void opening.start();
});
