import type { Link } from "../kernel/link";

/** A file that waits in the message box. `panel` names the panel whose kernel has it. */
export interface Pending {
  name: string;
  key: string;
  panel?: string;
}

// Jupyter's server closes the connection on a message of more than 10 MiB.
const PIECE_BYTES = 3_000_000;

/** Rejects with the reason, if the browser or the kernel cannot read the file. */
export async function upload(link: Pick<Link, "request">, key: string, file: File) {
  for (let start = 0; start === 0 || start < file.size; start += PIECE_BYTES) {
    // A folder's size may be 0, and an empty slice of it could be read.
    const data = await base64(file.size ? file.slice(start, start + PIECE_BYTES) : file, file.name);
    await link.request("upload", { key, name: file.name, size: file.size, start, data });
  }
}

/** The browser hands over a folder as a file that cannot be read, like one that was deleted since. */
function base64(piece: Blob, name: string) {
  return new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    const advice = "Attach a folder's files, or name a variable that holds its Path after an @.";
    reader.onerror = () => reject(new Error(`${name} is a folder, or cannot be read. ${advice}`));
    reader.readAsDataURL(piece);
  });
}

/** The name that is being typed after an `@`, where one begins a word and the caret is at its end. */
export function mentionAt(text: string, caret: number) {
  return /(?:^|[\s(])@([\p{L}\p{N}_]*)$/u.exec(text.slice(0, caret))?.[1];
}
