import {
  acceptCompletion,
  autocompletion,
  type Completion,
  type CompletionContext,
  type CompletionResult,
  closeCompletion,
  pickedCompletion,
  selectedCompletion,
} from "@codemirror/autocomplete";
import { type Extension, Prec } from "@codemirror/state";
import { type EditorView, keymap } from "@codemirror/view";
import type { Api, Item } from "../api";

const word = /[\p{L}\p{N}_]*$/u;
const longestInList = 48;

export const completion = (api: Api): Extension => [
  Prec.highest(
    keymap.of([
      { key: "Tab", run: acceptCompletion },
      { key: "Enter", run: closeIfTypedOut },
    ]),
  ),
  autocompletion({ override: [(context) => complete(api, context)], activateOnTypingDelay: 30 }),
];

/** After a whole word, Enter means a new line. */
function closeIfTypedOut(view: EditorView) {
  const { head } = view.state.selection.main;
  const typed = view.state.sliceDoc(view.state.doc.lineAt(head).from, head).match(word)?.[0];
  const chosen = selectedCompletion(view.state);
  if (chosen && chosen.label === typed && !chosen.apply) closeCompletion(view);
  return false;
}

async function complete(api: Api, context: CompletionContext) {
  if (!context.explicit && !context.matchBefore(/[\p{L}\p{N}_./]$/u)) return null;
  const found = await api("complete", { code: context.state.doc.toString(), offset: context.pos }).catch(() => null); // the checker says why
  if (!found?.items.length) return null;
  const typed = context.state.sliceDoc(found.from, context.pos).toLowerCase();
  const options = found.items.map((item) => ({ item, option: option(item) }));

  /** Narrows the list as the word grows. Null has the editor ask again. */
  function narrow(from: number, now: CompletionContext): CompletionResult | null {
    const text = now.state.sliceDoc(from, now.pos).toLowerCase();
    if (!text.startsWith(typed) || word.exec(text)?.[0] !== text) return null;
    return offer(from, text);
  }

  function offer(from: number, text: string): CompletionResult {
    // Matched loosely, one of the many packages would fit any word, and Enter would take it.
    const fitting = options.filter(({ item }) => !item.import || item.kind !== "package" || item.label.startsWith(text));
    return { from, options: fitting.map(({ option }) => option), update: (_, start, _end, now) => narrow(start, now) };
  }

  return offer(found.from, typed);
}

function option(item: Item): Completion {
  const insert = item.kind === "key" ? `${item.label}: ` : item.label;
  const notes = [item.detail.length > longestInList && item.detail, item.import && "Adds the import."].filter(Boolean);

  function apply(view: EditorView, picked: Completion, from: number, to: number) {
    const changes = view.state.changes([item.import ?? [], { from, to, insert }]);
    const selection = { anchor: changes.mapPos(to, 1) };
    view.dispatch({ changes, selection, scrollIntoView: true, userEvent: "input.complete", annotations: pickedCompletion.of(picked) });
  }

  return {
    label: item.label,
    type: item.kind,
    detail: item.detail,
    boost: item.rank * 10,
    info: notes.join("\n") || undefined,
    apply: item.import || insert !== item.label ? apply : undefined,
  };
}
