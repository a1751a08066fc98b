import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Assistant, AssistantOff } from "./Assistant";
import type { Answer, Api, Result, Session, Source } from "./api";
import { type Choice, Comparison } from "./editor/Comparison";
import { useDocument } from "./editor/document";
import { Problems } from "./editor/Problems";
import { goTo, replaceCode } from "./editor/setup";
import { useTask } from "./task";
import { count } from "./text";
import { Results } from "./trial/Results";
import { Samples } from "./trial/Samples";
import { type Sample, toMessage, useSamples } from "./trial/sample";

const mod = /Mac/.test(navigator.userAgent) ? "⌘" : "Ctrl";

type Props = {
  api: Api;
  session: Session;
  place: { name: string; path: string };
  opened: Source & { canPeek: boolean };
  active: boolean;
  /** The start of the bar. */
  children: ComponentChildren;
};

/** All that is shown for one function. It stays, hidden, while another is chosen. */
export function Workbench({ api, session, place, opened, active, children }: Props) {
  const [choice, setChoice] = useState<Choice | null>(null);
  const [tab, setTab] = useState("Trial run");
  const [samples, setSamples] = useSamples(`samples of ${place.name} in ${place.path}`);
  const [last, setLast] = useState<{ result: Result; code: string; samples: Sample[] } | null>(null);
  const doc = useDocument(api, opened, session.starters[0]?.code ?? "", setChoice);
  const running = useTask();
  const editor = useRef<HTMLDivElement>(null);
  const results = useRef<HTMLElement>(null);

  function run() {
    const code = doc.view.state.doc.toString();
    setTab("Trial run");
    running.start(async (signal) =>
      setLast({ result: await api("run", { code, samples: samples.map(toMessage) }, signal), code, samples }),
    );
  }

  function offer(title: string, detail: string, code: string, problems?: Answer["problems"]) {
    const accept = {
      label: problems?.length ? "Accept anyway" : "Accept",
      primary: !problems?.length,
      act: () => replaceCode(doc.view, code),
    };
    setChoice({ title, detail, before: doc.view.state.doc.toString(), after: code, problems, actions: [{ label: "Discard" }, accept] });
  }

  function offerAnswer({ code, problems, corrections }: Answer) {
    const verdict = problems.length ? `It still has ${count(problems.length, "error")}` : "It passes the checker";
    offer(
      "The assistant's code",
      `${verdict}${corrections ? ` after ${count(corrections, "correction")}` : ""}. Read it before you run it.`,
      code,
      problems,
    );
  }

  function offerStarter(menu: HTMLSelectElement) {
    const starter = session.starters.find(({ name }) => name === menu.value);
    menu.value = "";
    if (starter) offer(`Starter: ${starter.name}`, "It takes the place of the code in the editor.", starter.code);
  }

  useLayoutEffect(() => editor.current?.append(doc.view.dom), []);
  useEffect(() => {
    if (active && !choice) doc.view.focus();
  }, [active, choice]);
  useEffect(() => {
    if (last) results.current?.firstElementChild?.scrollIntoView({ block: "nearest" });
  }, [last]);
  useLayoutEffect(() => {
    if (!active) return;
    document.title = `${doc.dirty ? "• " : ""}${place.name} · Foz console`;
    function shortcut(event: KeyboardEvent) {
      const withMod: Record<string, () => void> = { enter: run, s: doc.save };
      const formats = event.shiftKey && event.altKey && event.code === "KeyF";
      const action = event.ctrlKey || event.metaKey ? !event.altKey && withMod[event.key.toLowerCase()] : formats && doc.format;
      if (!action) return;
      event.preventDefault();
      event.stopPropagation();
      if (!choice) action();
    }
    addEventListener("keydown", shortcut, true);
    return () => removeEventListener("keydown", shortcut, true);
  });

  return (
    <div class="workbench" hidden={!active}>
      <header class="bar">
        {children}
        <span class="path grow">{place.path !== place.name && place.path}</span>
        <span class={`state ${doc.dirty ? "dirty" : ""}`}>{doc.dirty ? "Not saved" : "Saved"}</span>
        <fieldset class="row" disabled={!!choice}>
          <select aria-label="Starters" onChange={(e) => offerStarter(e.currentTarget)}>
            <option value="">Starters</option>
            {session.starters.map(({ name }) => (
              <option key={name}>{name}</option>
            ))}
          </select>
          <button type="button" title="Lay the code out and tidy its imports (Shift+Alt+F)" onClick={doc.format}>
            Format
          </button>
          <button type="button" title={`${mod}+S`} onClick={doc.save}>
            Save
          </button>
          <button type="button" class="primary run" title={`${mod}+Enter`} onClick={running.busy ? running.stop : run}>
            {running.busy ? "Stop" : "Run"}
          </button>
        </fieldset>
      </header>
      <main>
        <div class="writing">
          {doc.error && (
            <p class="notice error" role="alert">
              {doc.error}
            </p>
          )}
          <div class="code" ref={editor} hidden={!!choice} />
          {choice && <Comparison choice={choice} onDone={() => setChoice(null)} />}
          {choice ? (
            choice.problems && <Problems problems={choice.problems} />
          ) : (
            <Problems problems={doc.problems} onPick={(at) => goTo(doc.view, at)} />
          )}
        </div>
        <aside>
          <div class="tabs" role="tablist">
            {["Trial run", "Assistant"].map((name) => (
              <button type="button" key={name} role="tab" aria-selected={tab === name} onClick={() => setTab(name)}>
                {name}
              </button>
            ))}
          </div>
          <div class="panel" role="tabpanel" hidden={tab !== "Trial run"}>
            <Samples api={api} canPeek={opened.canPeek} samples={samples} onChange={setSamples} />
            <section class="results" aria-label="Result" aria-busy={running.busy} ref={results}>
              {running.busy && <p class="working">Building and running. The first build on a machine can take a minute.</p>}
              {running.error && <p class="notice error">{running.error}</p>}
              {last && !running.error && (
                <Results
                  api={api}
                  name={place.name}
                  result={last.result}
                  stale={last.code !== doc.code || last.samples !== samples}
                  dirty={doc.dirty}
                />
              )}
              {!last && !running.busy && !running.error && (
                <p class="empty">
                  Press <b>Run</b> or <kbd>{mod}</kbd> <kbd>Enter</kbd> to see what the function makes of the samples. No output is written
                  to.
                </p>
              )}
            </section>
          </div>
          <div class="panel" role="tabpanel" hidden={tab !== "Assistant"}>
            {session.assistant ? (
              <Assistant api={api} model={session.assistant} code={doc.code} samples={samples} onOffer={offerAnswer} />
            ) : (
              <AssistantOff file={session.file} />
            )}
          </div>
        </aside>
      </main>
    </div>
  );
}
