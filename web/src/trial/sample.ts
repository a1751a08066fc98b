import { useEffect, useState } from "preact/hooks";
import type { Message, Text } from "../api";

export const maxSamples = 50;

/** A message as it is edited. A peek replaces those that the user has not touched. */
export type Sample = { value: Text; key: Text; topic: string; headers: [string, Text][]; untouched?: boolean };

const example: Sample = {
  value: '{"id":1042,"customer":"Ana Silva","email":"Ana@Example.com","status":"paid","items":[{"sku":"A-1"},{"sku":"B-7"}]}',
  key: '{"id":1042}',
  topic: "",
  headers: [["table", "orders"]],
  untouched: true,
};

export const fromMessage = (m: Message): Sample => ({ ...m, headers: Object.entries(m.headers), untouched: true });

export const toMessage = ({ value, key, topic, headers }: Sample): Message => ({
  value,
  key,
  topic,
  headers: Object.fromEntries(headers.filter(([name, text]) => name !== "" || text !== "")),
});

/** Samples outlive a reload but not the tab, as they may be real data. */
export function useSamples(storageKey: string) {
  const [samples, setSamples] = useState<Sample[]>(() => JSON.parse(sessionStorage.getItem(storageKey) ?? "null") ?? [example]);
  useEffect(() => {
    try {
      sessionStorage.setItem(storageKey, JSON.stringify(samples));
    } catch {
      sessionStorage.removeItem(storageKey); // they are too large to keep
    }
  }, [samples]);
  return [samples, setSamples] as const;
}
