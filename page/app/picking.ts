/** Files that are dropped on the page, or chosen in a dialogue. Of a folder, only its own files count. */
import { find } from './dom.js';

async function filesIn(folder: FileSystemDirectoryEntry): Promise<File[]> {
  const reader = folder.createReader();
  const files: File[] = [];
  for (;;) {
    // It gives a hundred at a time.
    const entries = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (entries.length === 0) return files;
    for (const entry of entries.filter((each): each is FileSystemFileEntry => each.isFile)) {
      files.push(await new Promise<File>((resolve, reject) => entry.file(resolve, reject)));
    }
  }
}

async function droppedFiles({ items }: DataTransfer): Promise<File[]> {
  const lists = Array.from(items, (item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesIn(entry as FileSystemDirectoryEntry) : (item.getAsFile() ?? []);
  });
  return (await Promise.all(lists)).flat();
}

function listenForDrops(onFiles: (files: Promise<File[]>) => void): void {
  const highlight = (on: boolean): void => void document.body.classList.toggle('dragging', on);
  const hasFiles = (event: DragEvent): boolean => event.dataTransfer?.types.includes('Files') ?? false;
  addEventListener('dragover', (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(true);
  });
  addEventListener('dragleave', ({ relatedTarget }) => relatedTarget ?? highlight(false));
  addEventListener('drop', (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(false);
    onFiles(droppedFiles(event.dataTransfer!));
  });
}

export function listenForFiles(onFiles: (files: Promise<File[]>) => void): void {
  listenForDrops(onFiles);
  for (const input of document.querySelectorAll<HTMLInputElement>('input[type=file]')) {
    input.addEventListener('change', () => {
      const files = Array.from(input.files!).filter((file) => file.webkitRelativePath.split('/').length <= 2);
      // Or else choosing the same file again would be no change.
      input.value = '';
      onFiles(Promise.resolve(files));
    });
  }
  for (const button of document.querySelectorAll<HTMLElement>('[data-opens]')) {
    button.addEventListener('click', () => find(`#${button.dataset.opens}`).click());
  }
}
