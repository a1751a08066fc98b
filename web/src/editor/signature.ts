import { type Extension, StateEffect, StateField } from "@codemirror/state";
import { EditorView, keymap, showTooltip, type Tooltip } from "@codemirror/view";
import type { Api, Signature } from "../api";

const show = StateEffect.define<Tooltip | null>();

const shown = StateField.define<Tooltip | null>({
  create: () => null,
  update(tooltip, change) {
    const effect = change.effects.find((e) => e.is(show));
    if (effect) return effect.value;
    return tooltip && change.isUserEvent("input")
      ? { ...tooltip, pos: change.changes.mapPos(tooltip.pos) }
      : change.selection || change.docChanged
        ? null
        : tooltip;
  },
  provide: (field) => showTooltip.from(field),
});

function tooltipOf({ before, active, after }: Signature, pos: number): Tooltip {
  const dom = document.createElement("div");
  dom.className = "signature";
  dom.append(before, Object.assign(document.createElement("b"), { textContent: active }), after);
  return { pos, above: true, create: () => ({ dom }) };
}

function hide(view: EditorView) {
  view.dispatch({ effects: show.of(null) });
  return false;
}

/** Shows the parameters of a call while its arguments are typed. */
export function signatureHelp(api: Api): Extension {
  let timer = 0;

  async function ask(view: EditorView) {
    const { doc, selection } = view.state;
    const offset = selection.main.head;
    const signature = await api("signature", { code: doc.toString(), offset }).catch(() => null); // the checker says why
    if (view.state.doc === doc && view.state.selection.main.head === offset && view.hasFocus) {
      view.dispatch({ effects: show.of(signature?.active ? tooltipOf(signature, offset) : null) });
    }
  }

  return [
    shown,
    keymap.of([{ key: "Escape", run: hide }]),
    EditorView.focusChangeEffect.of(() => show.of(null)),
    EditorView.updateListener.of((update) => {
      if (update.transactions.some((change) => change.isUserEvent("input.type") || change.isUserEvent("delete"))) {
        clearTimeout(timer);
        timer = setTimeout(() => ask(update.view), 120);
      }
    }),
  ];
}
