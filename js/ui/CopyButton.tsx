import { useEffect, useState } from "preact/hooks";
import { useView } from "../kernel/view";
import { Button } from "./Button";
import { copy } from "./files";

export function CopyButton({ name, text }: { name: string; text: string }) {
  const { link } = useView();
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    const timer = copied ? setTimeout(() => setCopied(false), 1500) : undefined;
    return () => clearTimeout(timer);
  }, [copied]);

  async function press() {
    if (await copy(text)) setCopied(true);
    else link.say("This browser does not allow copying here. Select the text to copy it.", true);
  }

  return (
    <Button icon={copied ? "check" : "copy"} name={name} hint={copied ? "Copied" : name} onPress={press} />
  );
}
