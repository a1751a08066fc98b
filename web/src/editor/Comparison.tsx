import { unifiedMergeView } from "@codemirror/merge";
import { EditorState } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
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
        unifiedMergeView({ original: choice.before, mergeControls: false, collapseUnchanged: { margin: 6, minSize: 12 } }),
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
      <div class="code" ref={parent} />
    </div>
  );
}
