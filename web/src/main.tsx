import { type ComponentChildren, render } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { apiOf, getSession, messageOf, type Session, type Source, takeToken } from "./api";
import { Workbench } from "./Workbench";

const Brand = () => (
  <h1>
    <img src="icon.svg" alt="" />
    Foz <span>console</span>
  </h1>
);

function Failure({ error, children }: { error: string; children: ComponentChildren }) {
  return (
    <div class="workbench">
      <header class="bar">{children}</header>
      <p class="notice error alone" role="alert">
        {error}
      </p>
    </div>
  );
}

function Console({ session }: { session: Session }) {
  const [chosen, choose] = useState(0);
  const { functions } = session;
  return functions.map((_, index) => (
    <Opening key={index} session={session} index={index} active={index === chosen}>
      <Brand />
      {functions.length > 1 ? (
        <select aria-label="Function" class="name" value={chosen} onChange={(e) => choose(e.currentTarget.selectedIndex)}>
          {functions.map(({ name }, i) => (
            <option key={i} value={i}>
              {name}
            </option>
          ))}
        </select>
      ) : (
        <span class="name">{functions[0]?.name}</span>
      )}
    </Opening>
  ));
}

/** Reads a function when it is first chosen. */
function Opening({ session, index, active, children }: { session: Session; index: number; active: boolean; children: ComponentChildren }) {
  const api = useMemo(() => apiOf(index), []);
  const [opened, setOpened] = useState<(Source & { canPeek: boolean }) | null>(null);
  const [error, setError] = useState("");
  useEffect(() => {
    if (active && !opened) api("open", {}).then(setOpened, (failure) => setError(messageOf(failure)));
  }, [active]);

  const place = session.functions[index];
  if (!opened || !place) return active && error ? <Failure error={error}>{children}</Failure> : null;
  return (
    <Workbench api={api} session={session} place={place} opened={opened} active={active}>
      {children}
    </Workbench>
  );
}

let started = false;

async function start() {
  takeToken();
  if (started) return; // a restarted console has a new token, and the page keeps what is not saved
  try {
    render(<Console session={await getSession()} />, document.body);
    started = true;
  } catch (failure) {
    render(
      <Failure error={messageOf(failure)}>
        <Brand />
      </Failure>,
      document.body,
    );
  }
}

addEventListener("hashchange", start);
start();
