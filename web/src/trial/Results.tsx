import { useState } from "preact/hooks";
import type { Api, Result } from "../api";
import { useTask } from "../task";
import { duration } from "../text";
import { fateOf, OutcomeCard } from "./Outcome";

function summary({ samples }: Result) {
  const fates = samples.map((outcome) => fateOf(outcome)[0]);
  return [...new Set(fates)].map((fate) => `${fates.filter((f) => f === fate).length} ${fate}`).join(", ");
}

type Props = { api: Api; name: string; result: Result; stale: boolean; dirty: boolean };

export function Results({ api, name, result, stale, dirty }: Props) {
  const { start, samples } = result;
  const whole = !start.error && [start, ...samples].every((outcome) => !outcome.stopped && !outcome.omitted);
  return (
    <>
      <div class="row">
        <h2>Result</h2>
        <span class="summary grow">{summary(result)}</span>
        <span class="time">{result.engine === "compiled" ? `built in ${duration(result.buildMs)}` : "interpreted"}</span>
      </div>
      {stale && <p class="hint">The code or the samples have changed since this run.</p>}
      {result.noToolchain && (
        <p class="notice">
          There is no Go toolchain here, so the interpreter stood in. For <code>foz run</code> and <code>foz test</code>, install Go or set{" "}
          <code>engine: interpreted</code>.
        </p>
      )}
      {(start.error || start.logs.length > 0 || start.deadLetters.length > 0) && <OutcomeCard outcome={start} />}
      {samples.map((outcome, i) => (
        <OutcomeCard key={outcome} outcome={outcome} number={i + 1} />
      ))}
      {whole && <SaveTest key={result.id} api={api} run={result.id} suggested={`${name}: ${summary(result)}`} dirty={dirty} />}
    </>
  );
}

function SaveTest({ api, run, suggested, dirty }: { api: Api; run: string; suggested: string; dirty: boolean }) {
  const [name, setName] = useState(suggested);
  const [saved, setSaved] = useState<{ path: string; config: string } | null>(null);
  const saving = useTask();

  function save(event: Event) {
    event.preventDefault();
    saving.start(async () => setSaved(await api("test", { run, name })));
  }

  if (saved) {
    return (
      <p class="keep notice good" role="status">
        Added to <code>{saved.path}</code>. {dirty ? "Save the function too, then check" : "Check"} it with{" "}
        <code>foz test {/\s/.test(saved.config) ? `"${saved.config}"` : saved.config}</code>
      </p>
    );
  }
  return (
    <form class="keep stack" onSubmit={save}>
      <div class="row">
        <input aria-label="Name of the test" value={name} onInput={(e) => setName(e.currentTarget.value)} />
        <button type="submit" disabled={saving.busy}>
          Save as test
        </button>
      </div>
      {saving.error && <p class="notice error">{saving.error}</p>}
    </form>
  );
}
