import type { Link } from "../kernel/link";

/** A file, or else a variable of the kernel, that waits in the message box. */
export interface Pending {
  name: string;
  file?: File;
}

// Jupyter's server closes the connection on a message of more than 10 MiB.
const PIECE_BYTES = 3_000_000;

/** Sends the files to the kernel, and gives what a message says to have them attached. */
export async function handOver(link: Pick<Link, "act">, attached: Pending[]) {
  const references: { name: string; key?: string }[] = [];
  for (const { name, file } of attached) {
    const key = file && Math.random().toString(36).slice(2);
    for (let start = 0; file && start < file.size; start += PIECE_BYTES) {
      const data = await base64(file.slice(start, start + PIECE_BYTES));
      if (!(await link.act("upload", { key, name, size: file.size, start, data }))) return undefined;
    }
    references.push({ name, key });
  }
  return references;
}

/** A file that was deleted since it was chosen gives nothing, and the kernel then refuses it by name. */
function base64(piece: Blob) {
  return new Promise<string>((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.readAsDataURL(piece);
  });
}

/** The name that is being typed after an `@`, where one begins a word and the caret is at its end. */
export function mentionAt(text: string, caret: number) {
  return /(?:^|[\s(])@([\p{L}\p{N}_]*)$/u.exec(text.slice(0, caret))?.[1];
}
