import type { Estimate } from "./types";

/** Each label's share of the table as a bar, with its interval across the bar's end. */
export function Shares({ estimate: { sentence, shares } }: { estimate: Estimate }) {
  const most = Math.max(...shares.map(({ high }) => high), 0.01);
  const percent = (share: number) => `${(100 * share) / most}%`;
  return (
    <section class="lw-shares" aria-label="Shares">
      <p class="lw-help">{sentence}</p>
      {shares.length > 0 && (
        <section class="lw-scroll" tabIndex={0} aria-label="The share of each label">
          <table class="lw-plain">
            <tbody>
              {shares.map(({ label, share, low, high, text, interval }) => (
                <tr key={label}>
                  <th scope="row">{label}</th>
                  <td>
                    <span class="lw-share" aria-hidden="true">
                      <i style={{ width: percent(share) }} />
                      <i style={{ left: percent(low), width: percent(high - low) }} />
                    </span>
                  </td>
                  <td>
                    <b>{text}</b> <span class="lw-help">{interval}</span>
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        </section>
      )}
    </section>
  );
}
