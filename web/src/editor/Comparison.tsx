import { Change, diff, unifiedMergeView } from "@codemirror/merge";
import { EditorState } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { diffLines } from "diff";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Problem } from "../api";
import { reading } from "./setup";

/** Two texts, and what the user can do about the difference. */
export type Choice = {
  title: string;
  detail: string;
  before: string;
  after: string;
  problems?: Problem[];
  actions: { label: string; primary?: boolean; act?: () => void }[];
};

const closely = { scanLimit: 500 };

/** Compares lines first. By characters alone, a few changes far apart mark all between them. */
function byLines(before: string, after: string): readonly Change[] {
  const changes: Change[] = [];
  let [a, b, removed, added] = [0, 0, "", ""];
  const flush = () => {
    changes.push(...diff(removed, added, closely).map((c) => new Change(a + c.fromA, a + c.toA, b + c.fromB, b + c.toB)));
    [a, b, removed, added] = [a + removed.length, b + added.length, "", ""];
  };
  const parts = diffLines(before, after, { timeout: 500 });
  for (const part of parts ?? []) {
    if (part.removed) removed += part.value;
    else if (part.added) added += part.value;
    else {
      flush();
      [a, b] = [a + part.value.length, b + part.value.length];
    }
  }
  flush();
  return parts ? changes : diff(before, after, closely);
}

export function Comparison({ choice, onDone }: { choice: Choice; onDone: () => void }) {
  const parent = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const view = new EditorView({
      parent: parent.current ?? undefined,
      doc: choice.after,
      extensions: [
        reading,
        EditorState.readOnly.of(true),
        EditorView.contentAttributes.of({ "aria-label": choice.title }),
        unifiedMergeView({
          original: choice.before,
          mergeControls: false,
          diffConfig: { override: byLines },
          collapseUnchanged: { margin: 6, minSize: 12 },
        }),
      ],
    });
    parent.current?.parentElement?.scrollIntoView({ block: "nearest" });
    return () => view.destroy();
  }, [choice]);

  return (
    <div class="comparison">
      <div class="banner" role="alert">
        <div class="grow">
          <strong>{choice.title}</strong>
          <p>{choice.detail}</p>
        </div>
        <div class="row">
          {choice.actions.map(({ label, primary, act }) => (
            <button
              type="button"
              key={label}
              class={primary ? "primary" : ""}
              onClick={() => {
                onDone();
                act?.();
              }}
            >
              {label}
            </button>
          ))}
        </div>
      </div>
      <div class="code" ref={parent} />
    </div>
  );
}
