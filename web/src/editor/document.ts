import { EditorView } from "@codemirror/view";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Api, messageOf, type Problem, Refusal, type Source } from "../api";
import type { Choice } from "./Comparison";
import { editing, replaceCode } from "./setup";

/** A function's text in the editor, and its dealings with the disk. A new function starts as blank. */
export function useDocument(api: Api, opened: Source, blank: string, offer: (choice: Choice) => void) {
  const [code, setCode] = useState(opened.version ? opened.code : blank);
  const [saved, setSaved] = useState<Source>(opened);
  const [problems, setProblems] = useState<Problem[] | null>(null);
  const [error, setError] = useState("");
  const saving = useRef(false);
  const view = useMemo(() => new EditorView({ doc: code, extensions: editing(api, setCode, setProblems) }), []);
  const dirty = code !== saved.code;

  useEffect(() => {
    const warn = (event: Event) => dirty && event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [dirty]);
  useEffect(() => setError(""), [code]);

  async function save(version = saved.version) {
    if (saving.current) return; // it would clash with the one under way
    saving.current = true;
    const mine = view.state.doc.toString();
    try {
      setSaved({ code: mine, version: (await api("save", { code: mine, version })).version });
      setError("");
    } catch (failure) {
      if (failure instanceof Refusal && failure.disk) clash(failure.disk, mine);
      else setError(`Not saved: ${messageOf(failure)}`);
    }
    saving.current = false;
  }

  function clash(disk: Source, mine: string) {
    const takeTheirs = () => {
      replaceCode(view, disk.code);
      setSaved(disk);
    };
    offer({
      title: `Not saved: the function was ${disk.version ? "changed" : "removed"} on disk meanwhile`,
      detail: "Red lines are only on disk, and green ones only here.",
      before: disk.code,
      after: mine,
      actions: [
        { label: "Cancel" },
        ...(disk.version ? [{ label: "Load the disk's", act: takeTheirs }] : []),
        { label: "Overwrite it", act: () => save(disk.version) },
      ],
    });
  }

  async function format() {
    const { doc } = view.state;
    try {
      const formatted = await api("format", { code: doc.toString() });
      if (view.state.doc === doc) replaceCode(view, formatted.code);
    } catch (failure) {
      setError(`Not formatted: ${messageOf(failure)}`);
    }
  }

  return { view, code, dirty, problems, error, save: () => save(), format };
}
