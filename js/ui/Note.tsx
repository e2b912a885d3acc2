import type { ComponentChildren } from "preact";
import { Button } from "./Button";

export function Note({ children, onDismiss }: { children: ComponentChildren; onDismiss: () => void }) {
  return (
    <div class="lw-card lw-note" role="note">
      <div>{children}</div>
      <Button icon="close" name="Dismiss" onPress={onDismiss} />
    </div>
  );
}
