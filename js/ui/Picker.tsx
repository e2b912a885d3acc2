import { Icon } from "./Icon";

interface Props {
  id?: string;
  name: string;
  value: string;
  choices: { key: string; label: string; group: string }[];
  onPick: (key: string) => void;
}

/** A native list, whose options stand under the headings of their groups. */
export function Picker({ id, name, value, choices, onPick }: Props) {
  const options = (group: string) =>
    choices
      .filter((choice) => choice.group === group)
      .map(({ key, label }) => (
        <option key={key} value={key} selected={key === value}>
          {label}
        </option>
      ));
  const groups = [...new Set(choices.map((choice) => choice.group))];
  return (
    <span class="lw-picker">
      <select id={id} aria-label={name} value={value} onChange={(event) => onPick(event.currentTarget.value)}>
        {groups.map((group) =>
          group ? (
            <optgroup key={group} label={group}>
              {options(group)}
            </optgroup>
          ) : (
            options(group)
          ),
        )}
      </select>
      <Icon name="down" />
    </span>
  );
}
