package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

const shop = `create table customers (id serial primary key, name text not null unique);
create table orders (id bigint generated always as identity primary key, customer int not null references customers on delete cascade, total numeric(10,2));
insert into customers (name) select 'c' || n from generate_series(1, 50) n;
insert into orders (customer, total) select n % 50 + 1, n from generate_series(1, 500) n`

// The test plays the events that each section is about, and the shell's job control.
func TestTheRunbooksCommandsWork(t *testing.T) {
	t.Parallel()
	b, dir := cdcNewBed(t, shop), t.TempDir()
	read := func(path string) string {
		text, err := os.ReadFile(filepath.Join(rig.Root(), path))
		rig.Check(t, err)
		return string(text)
	}
	config := rig.WriteFile(t, dir, "replica.yaml", read("config/postgres_to_postgres.yaml"))
	rig.Check(t, os.Symlink(rig.Binary(t), filepath.Join(dir, "foz")))
	env := []string{"SOURCE_DSN=" + b.dsn, "PG_DSN=" + b.replica.DSN, "PATH=" + dir + ":" + rig.PostgresProgram(t, "") + ":" + os.Getenv("PATH")}
	shell := func(line string, status int) {
		cmd := exec.Command("bash", "-o", "pipefail", "-c", strings.ReplaceAll(line, "foz_shop", b.slot))
		cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != status {
			t.Fatalf("%s\nexits with %d:\n%s", line, cmd.ProcessState.ExitCode(), out)
		}
	}
	var foz *rig.Process
	events := map[string]func(){
		"Replicate a whole database": func() {},
		"A message is stuck": func() {
			shell(`pg_dump --format custom --file replica.dump "$PG_DSN"`, 0)
			b.replica.Exec(t, "alter table orders add constraint small_orders check (total < 1000)")
			b.source.Exec(t, "insert into orders (customer, total) values (1, 5000), (2, 1)")
			foz.WaitReady(503, "small_orders")
		},
		"A table is damaged": func() {
			b.replica.Exec(t, "update orders set total = 0 where id < 9; delete from orders where id = 20")
		},
		"The replica has been restored": func() {},
		"Cut over": func() {
			b.source.Exec(t, "delete from customers where id = 3; insert into customers (name) values ('last')")
		},
	}
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```")
	sections := strings.Split(read("docs/runbook.md"), "\n## ")[1:]
	for _, section := range sections {
		events[section[:strings.Index(section, "\n")]]()
		for _, block := range blocks.FindAllStringSubmatch(section, -1) {
			for line := range strings.SplitSeq(strings.TrimSpace(block[1]), "\n") {
				switch line {
				case "foz run replica.yaml &":
					foz = rig.RunFile(t, config, env...)
					foz.WaitReady(200)
				case "kill %1":
					b.stop(foz)
				default:
					shell(line, strings.Count(line, "# exits with 1"))
				}
			}
		}
	}
	if b.equal("customers orders"); len(sections) != len(events) {
		t.Errorf("the runbook has %d sections", len(sections))
	}
	rig.Check(t, b.replica.Has("select nextval('customers_id_seq'), nextval('orders_id_seq')", "52|503"))
}
