import { useState } from "preact/hooks";
import type { Answer, Api } from "./api";
import { useTask } from "./task";
import { count } from "./text";
import { type Sample, toMessage } from "./trial/sample";

export function AssistantOff({ file }: { file: string }) {
  return (
    <section class="assistant">
      <h2>The assistant is off</h2>
      <p>
        It writes and reviews functions with a model of your choice, through any OpenAI-compatible API. Nothing is sent anywhere until you
        start the console with one. For a local model under Ollama:
      </p>
      <pre>{`foz console \\\n  --assistant-url http://localhost:11434/v1 \\\n  --assistant-model MODEL \\\n  ${file}`}</pre>
      <p>
        If the API needs a key, set <code>FOZ_ASSISTANT_KEY</code>. It never reaches this page.
      </p>
    </section>
  );
}

type Props = { api: Api; model: string; code: string; samples: Sample[]; onOffer: (answer: Answer) => void };

export function Assistant({ api, model, code, samples, onOffer }: Props) {
  const [prompt, setPrompt] = useState("");
  const [sendSamples, setSendSamples] = useState(false);
  const [answer, setAnswer] = useState<Answer | null>(null);
  const asking = useTask();

  const ask = (task: string) =>
    asking.start(async (signal) => {
      setAnswer(null);
      const given = await api("assist", { code, task, prompt, sendSamples, samples: sendSamples ? samples.map(toMessage) : [] }, signal);
      setAnswer(given);
      if (given.code) onOffer(given);
    });

  return (
    <section class="assistant">
      <h2>What should the function do?</h2>
      <textarea
        rows={4}
        class="prose"
        aria-label="What to ask"
        placeholder="Drop cancelled orders, and replace each email address with its SHA-256."
        value={prompt}
        onInput={(e) => setPrompt(e.currentTarget.value)}
      />
      <label class="row">
        <input type="checkbox" checked={sendSamples} onChange={(e) => setSendSamples(e.currentTarget.checked)} />
        Send my {count(samples.length, "sample message")} too
      </label>
      <div class="row">
        <button type="button" class="primary" disabled={asking.busy || !prompt.trim()} onClick={() => ask("write")}>
          Write this
        </button>
        <button type="button" disabled={asking.busy} onClick={() => ask("review")}>
          Review this
        </button>
        {asking.busy && (
          <>
            <span class="working grow">Waiting for the model…</span>
            <button type="button" onClick={asking.stop}>
              Stop
            </button>
          </>
        )}
      </div>
      <p class="hint">Your code and its errors go to {model}.</p>
      {asking.error && <p class="notice error">{asking.error}</p>}
      {answer && (
        <article class="answer" aria-live="polite">
          {answer.text && <p>{answer.text}</p>}
          {answer.code ? (
            <button type="button" class="link" onClick={() => onOffer(answer)}>
              Show its code
            </button>
          ) : (
            <p class="hint">It offered no code.</p>
          )}
        </article>
      )}
    </section>
  );
}
