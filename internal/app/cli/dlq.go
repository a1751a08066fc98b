package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/app/dlq"
	"github.com/foz-stream/foz/internal/model/redact"
)

func (a app) dlqCommand() *cli.Command {
	flags := func(own ...cli.Flag) []cli.Flag {
		return slices.Concat(own, []cli.Flag{
			&cli.StringFlag{Name: "table", Usage: "only the letters of this `TABLE`"},
			&cli.StringFlag{Name: "cause", Usage: "only the letters whose cause has this `TEXT`"},
			&cli.StringFlag{Name: "since", Usage: "only the letters from this `TIME` on, such as 2031-01-02T03:04:05Z, or 2h for two hours ago"},
			&cli.StringSliceFlag{Name: "from", Usage: "read this file or directory, in place of the config's dead-letter queues"},
			&cli.IntFlag{Name: "max-letters", Usage: "show at most this many single letters", DefaultText: "20, or 1000 in JSON"},
			formatFlag(),
		}, fileFlags())
	}
	return &cli.Command{
		Name:  "dlq",
		Usage: "List a pipeline's dead letters, or replay them",
		Subcommands: []*cli.Command{
			undecided(&cli.Command{
				Name: "list", Usage: "Show the dead letters that are left, by cause, table and time", ArgsUsage: "CONFIG",
				Flags: flags(), Action: a.withQueues(listLetters),
			}),
			undecided(&cli.Command{
				Name: "replay", Usage: "Try each dead letter once, without undoing a later change", ArgsUsage: "CONFIG",
				Description: "The pipeline may be running or stopped. Exits with status 0 if no letter is left, 1 if some are, and 2 if the replay has failed.",
				Flags: flags(
					&cli.BoolFlag{Name: "dry-run", Usage: "say what would be done, and write nothing"},
					&cli.BoolFlag{Name: "force", Usage: "also write the letters that may undo a later change"},
					&cli.BoolFlag{Name: "from-start", Usage: "take each letter's record through all the processors, as after a fix to an earlier function"},
					&cli.StringFlag{Name: "component", Usage: "the `NAME` of the component that refused the letters that don't say"},
				),
				Action: a.withQueues(replayLetters),
			}),
		},
	}
}

func (a app) withQueues(action func(c *cli.Context, q *dlq.Queues, maxLetters int) error) cli.ActionFunc {
	return func(c *cli.Context) (err error) {
		filter := dlq.Filter{Table: c.String("table"), Cause: c.String("cause")}
		if filter.Since, err = parseSince(c.String("since")); err != nil {
			return err
		} else if err := checkUsage(c, 1); err != nil {
			return err
		}
		p, err := a.openPipeline(c, c.Args().First())
		if err != nil {
			return err
		}
		defer func() { err = cmp.Or(p.Close(), err) }()
		q, err := dlq.Open(c.Context, p, c.StringSlice("from"), filter)
		if err != nil {
			return err
		}
		defer q.Close()
		maxLetters := 20
		if c.IsSet("max-letters") {
			maxLetters = c.Int("max-letters")
		} else if wantsJSON(c) {
			maxLetters = 1000
		}
		return action(c, q, maxLetters)
	}
}

func parseSince(text string) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("--since is %q; it must be a time such as 2031-01-02T03:04:05Z, a date, or a duration such as 2h", text)
}

func listLetters(c *cli.Context, q *dlq.Queues, maxLetters int) error {
	s, err := q.List(c.Context, maxLetters)
	if err != nil {
		return err
	} else if wantsJSON(c) {
		return printJSON(s)
	}
	printLine("%d dead letter(s) in %s", s.Count, cmp.Or(strings.Join(s.Queues, ", "), "no topic"))
	printTable("COUNT\tFIRST\tLAST\tCOMPONENT\tTABLE\tCAUSE", s.Groups, func(g *dlq.Group) []string {
		return []string{fmt.Sprint(g.Count), timeText(g.First), timeText(g.Last), g.Component, g.Table, g.Cause}
	})
	printTable("TIME\tTABLE\tKEY\tPOSITION", s.Letters, func(l *dlq.Letter) []string {
		return []string{timeText(l.Time), l.Table, fmt.Sprintf("%.100s", l.Key), cmp.Or(l.Position, "none, at "+l.Place)}
	})
	printRest(s, s.Count)
	return nil
}

func replayLetters(c *cli.Context, q *dlq.Queues, maxLetters int) error {
	update, done := showProgress()
	s, err := q.Replay(c.Context, dlq.Options{
		DryRun: c.Bool("dry-run"), Force: c.Bool("force"), FromStart: c.Bool("from-start"), Component: c.String("component"), MaxLetters: maxLetters,
		Progress: func(letters int64) { update("Replaying", letters, letters) },
	})
	done()
	left := s.Results[dlq.Failed] + s.Results[dlq.Refused]
	if wantsJSON(c) {
		err = errors.Join(err, printJSON(s))
	} else if err == nil || s.Count > 0 {
		printReplay(s, left, c.Bool("dry-run"))
	}
	if err == nil && left > 0 {
		return errReported
	}
	return err
}

func printReplay(s *dlq.Summary, left int, dryRun bool) {
	parts := []string{fmt.Sprintf("%d dead letter(s)", s.Count)}
	for _, result := range dlq.Results {
		if n := s.Results[result]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", result))
		}
	}
	if dryRun {
		fmt.Println("This is a dry run: nothing is written, so a constraint may still refuse a letter.")
	}
	fmt.Println(strings.Join(parts, ", "))
	printTable("COUNT\tRESULT\tCOMPONENT\tTABLE\tREASON", s.Groups, func(g *dlq.Group) []string {
		return []string{fmt.Sprint(g.Count), g.Result, g.Component, g.Table, g.Reason}
	})
	printTable("LEFT\tTABLE\tKEY\tPOSITION", s.Letters, func(l *dlq.Letter) []string {
		return []string{l.Result, l.Table, fmt.Sprintf("%.100s", l.Key), cmp.Or(l.Position, "none, at "+l.Place)}
	})
	printRest(s, left)
	if slices.ContainsFunc(s.Groups, func(g *dlq.Group) bool { return dlq.CanForce(g.Reason) }) {
		fmt.Println("To write the letters that might undo or repeat something all the same, add --force.")
	}
}

func printRest(s *dlq.Summary, listable int) {
	if more := listable - len(s.Letters); more > 0 {
		fmt.Printf("and %d more: see --max-letters\n", more)
	}
	if s.Others > 0 {
		fmt.Printf("%d more letter(s) there are from another input or consumer group.\n", s.Others)
	}
}

func timeText(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Format(time.RFC3339)
}

func printTable[T any](header string, rows []T, cellsOf func(T) []string) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s\n", header)
	for _, row := range rows {
		cells := cellsOf(row)
		for i, cell := range cells {
			cells[i] = cmp.Or(redact.Printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // as for any other line
}
