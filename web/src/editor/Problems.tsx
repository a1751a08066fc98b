import type { Problem } from "../api";

const mostListed = 100;

/** problems is null until the first check. */
export function Problems({ problems, onPick }: { problems: Problem[] | null; onPick?: (offset: number) => void }) {
  return (
    <div class="problems" aria-live="polite">
      {!problems?.length && <p class={problems ? "clean" : ""}>{problems ? "No problems" : "Checking…"}</p>}
      {problems?.slice(0, mostListed).map((p) => (
        <button type="button" key={p} class={p.warning ? "warning" : "error"} onClick={() => p.line > 0 && onPick?.(p.from)}>
          {p.line > 0 && <span class="line">Line {p.line}</span>}
          <span>{p.text}</span>
        </button>
      ))}
    </div>
  );
}
