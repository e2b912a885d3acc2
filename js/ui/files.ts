// More than any preset file may hold, so the kernel names the limit without receiving a whole model.
const UPLOAD_BYTES = 3_000_000;

/** Asks for a file, and gives its name and its bytes in base 64. */
export function chooseFile(done: (file: { name: string; data: string }) => void) {
  const input = Object.assign(document.createElement("input"), { type: "file" });
  input.addEventListener("change", () => {
    const [file, reader] = [input.files?.[0], new FileReader()];
    if (!file) return;
    reader.onload = () => done({ name: file.name, data: String(reader.result).split(",")[1] ?? "" });
    reader.readAsDataURL(file.slice(0, UPLOAD_BYTES));
  });
  input.click();
}

export function download(text: string, name: string) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

/** Whether it worked. A page that is served without TLS from another machine has no clipboard. */
export async function copy(text: string) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}
