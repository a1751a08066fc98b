import { useState } from "preact/hooks";
import type { Api, Text } from "../api";
import { useTask } from "../task";
import { count, readable } from "../text";
import { fromMessage, maxSamples, type Sample } from "./sample";

type Props = { api: Api; canPeek: boolean; samples: Sample[]; onChange: (change: (old: Sample[]) => Sample[]) => void };

export function Samples({ api, canPeek, samples, onChange }: Props) {
  const [wanted, choose] = useState(0);
  const [peeked, setPeeked] = useState({ topics: [] as string[], topic: "", note: "" });
  const peeking = useTask();
  const chosen = Math.min(wanted, samples.length - 1);
  const sample = samples[chosen] as Sample;

  const peek = (topic: string) =>
    peeking.start(async (signal) => {
      const found = await api("peek", { topic }, signal);
      const heading = found.samples.length ? `${count(found.samples.length, "message")} from the end of` : "No message in";
      setPeeked({ ...found, note: [`${heading} ${found.topic}.`, ...found.notes].join(" ") });
      if (!found.samples.length) return;
      onChange((old) => [...old.filter((s) => !s.untouched), ...found.samples.map(fromMessage)].slice(0, maxSamples));
      choose(maxSamples);
    });

  function add() {
    onChange((old) => [...old, { ...sample, untouched: false }]);
    choose(samples.length);
  }

  return (
    <section class="samples" aria-label="Samples">
      <div class="row">
        <h2>Samples</h2>
        <div class="chips grow">
          {samples.map((_, i) => (
            <button type="button" key={i} aria-pressed={i === chosen} aria-label={`Sample ${i + 1}`} onClick={() => choose(i)}>
              {i + 1}
            </button>
          ))}
          <button
            type="button"
            aria-label="Add a sample"
            title="Add a copy of this sample"
            disabled={samples.length >= maxSamples}
            onClick={add}
          >
            +
          </button>
        </div>
        {peeked.topics.length > 1 && (
          <select aria-label="Topic to peek at" value={peeked.topic} onChange={(e) => peek(e.currentTarget.value)}>
            {peeked.topics.map((topic) => (
              <option key={topic}>{topic}</option>
            ))}
          </select>
        )}
        {canPeek && (
          <button
            type="button"
            title="Read the newest messages, with no group and no commit"
            disabled={peeking.busy}
            onClick={() => peek(peeked.topic)}
          >
            {peeking.busy ? "Peeking…" : "Peek at Kafka"}
          </button>
        )}
      </div>
      {peeking.error ? <p class="notice error">{peeking.error}</p> : peeked.note && <p class="hint">{peeked.note}</p>}
      <SampleForm
        sample={sample}
        onChange={(change) => onChange((old) => old.map((s, i) => (i === chosen ? { ...s, ...change, untouched: false } : s)))}
        onRemove={samples.length > 1 ? () => onChange((old) => old.filter((_, i) => i !== chosen)) : undefined}
      />
    </section>
  );
}

function SampleForm({
  sample,
  onChange,
  onRemove,
}: {
  sample: Sample;
  onChange: (change: Partial<Sample>) => void;
  onRemove?: () => void;
}) {
  const { headers } = sample;
  const setHeader = (at: number, header: [string, Text]) => onChange({ headers: headers.map((old, i) => (i === at ? header : old)) });
  return (
    <div class="form">
      <span>Value</span>
      <textarea rows={3} {...field("Value", sample.value, "Empty, as a delete's is", (value) => onChange({ value }))} />
      <span>Key</span>
      <div class="row">
        <input {...field("Key", sample.key, "None", (key) => onChange({ key }))} />
        <span>Topic</span>
        <input {...field("Topic", sample.topic, "None", (topic) => onChange({ topic }))} />
      </div>
      <span>Headers</span>
      <div class="stack">
        {headers.map(([name, value], i) => (
          <div class="row" key={i}>
            <input {...field(`Name of header ${i + 1}`, name, "Name", (text) => setHeader(i, [text, value]))} />
            <input {...field(`Value of header ${i + 1}`, value, "Value", (text) => setHeader(i, [name, text]))} />
            <button
              type="button"
              class="quiet"
              aria-label={`Remove header ${i + 1}`}
              onClick={() => onChange({ headers: headers.filter((_, j) => j !== i) })}
            >
              ×
            </button>
          </div>
        ))}
        <div class="row spread">
          <button type="button" class="link" onClick={() => onChange({ headers: [...headers, ["", ""]] })}>
            Add a header
          </button>
          {onRemove && (
            <button type="button" class="link" onClick={onRemove}>
              Remove this sample
            </button>
          )}
        </div>
      </div>
    </div>
  );
}

const field = (label: string, text: Text, placeholder: string, onInput: (text: string) => void) => ({
  "aria-label": label,
  value: readable(text),
  placeholder,
  spellcheck: false,
  readOnly: typeof text !== "string",
  title: typeof text === "string" ? undefined : "These bytes are not text. They are used as they are, and can't be edited.",
  onInput: (event: { currentTarget: { value: string } }) => onInput(event.currentTarget.value),
});
