/** Takes the place of hub.ts in a page or a Worker. chromium.ts serves the files. */
export const modelSource = (model: string): string => new URL(`/models/${model}`, location.href).href;

export const modelFile = async (model: string, name: string): Promise<string> => `${modelSource(model)}/${name}`;
