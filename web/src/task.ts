import { useRef, useState } from "preact/hooks";
import { messageOf } from "./api";

/** Tracks a request that the user waits for, and may stop. A new one stops the one before. */
export function useTask() {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState("");
  const current = useRef<AbortController | null>(null);

  async function start(work: (signal: AbortSignal) => Promise<void>) {
    current.current?.abort();
    const mine = new AbortController();
    current.current = mine;
    setBusy(true);
    setError("");
    try {
      await work(mine.signal);
    } catch (failure) {
      if (!mine.signal.aborted) setError(messageOf(failure));
    }
    if (current.current === mine) setBusy(false);
  }

  return { busy, error, start, stop: () => current.current?.abort() };
}
