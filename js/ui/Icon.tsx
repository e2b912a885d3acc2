// Strokes on a grid of 16 by 16.
const PATHS = {
  check: "M3 8.5l3.2 3.2L13 4.5",
  changed: "M3 6h10M3 10h10M11 2.5l-6 11",
  cut: "M2 5h12M2 8h7M2 11h3M8 11h.5M11 11h.5M13.7 11h.3",
  clip: "M13 7.5l-5 5a3 3 0 01-4.3-4.3l5.2-5.2a2 2 0 012.9 2.9l-5.2 5.2a1 1 0 01-1.4-1.4L10 5",
  clock: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3.2l2 1.3",
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M6 5.5h7.5V14H6zM3 11V2.5h7.5",
  denied: "M8 2a6 6 0 100 12A6 6 0 008 2zM3.8 3.8l8.4 8.4",
  down: "M4 6l4 4 4-4",
  edit: "M2.5 13.5l.7-3.2L11 2.5 13.5 5l-7.8 7.8zM9.5 4l2.5 2.5",
  eject: "M8 3l5 6H3zM3 12.5h10",
  export: "M8 2.5V10M5 7l3 3 3-3M3 13h10",
  grow: "M9.5 2.5h4v4M13.5 2.5L9 7M6.5 13.5h-4v-4M2.5 13.5L7 9",
  left: "M10 4L6 8l4 4",
  more: "M3 8h.5M7.75 8h.5M12.5 8h.5",
  plus: "M8 3v10M3 8h10",
  retry: "M13 8a5 5 0 11-1.5-3.6L13 6M13 2.5V6H9.5",
  right: "M6 4l4 4-4 4",
  shrink: "M13 7H9V3M9 7l4.5-4.5M3 9h4v4M7 9l-4.5 4.5",
  sidebar: "M2 3h12v10H2zM6 3v10",
  spinner: "M8 2a6 6 0 106 6",
  star: "M8 2l1.8 3.9 4.2.5-3.1 2.9.8 4.2L8 11.4l-3.7 2.1.8-4.2L2 6.4l4.2-.5z",
  undo: "M3 8a5 5 0 101.5-3.6L3 6M3 2.5V6h3.5",
  up: "M4 10l4-4 4 4",
  warning: "M8 2.5l6 11H2zM8 6.5v3M8 11.5v.1",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="lw-icon" data-icon={name} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
