/** Takes the place of the examples' hub.ts, and of Node's `readFile`, in a page or a Worker. chromium.ts serves the files. */
export const modelFile = async (model: string, name: string): Promise<URL> =>
  new URL(`/models/${model}/${name}`, location.href);

export const readFile = async (url: URL): Promise<string> => (await fetch(url)).text();
