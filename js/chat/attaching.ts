import type { Link } from "../kernel/link";

/** A file that waits in the message box. `panel` names the panel whose kernel has it. */
export interface Pending {
  name: string;
  key: string;
  panel?: string;
}

// Jupyter's server closes the connection on a message of more than 10 MiB.
const PIECE_BYTES = 3_000_000;

/** Rejects with the kernel's reason, if it cannot read the file. */
export async function upload(link: Pick<Link, "request">, key: string, file: File) {
  for (let start = 0; start === 0 || start < file.size; start += PIECE_BYTES) {
    const data = await base64(file.slice(start, start + PIECE_BYTES));
    await link.request("upload", { key, name: file.name, size: file.size, start, data });
  }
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
