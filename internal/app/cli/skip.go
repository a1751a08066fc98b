package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/delivery/letter"
	"github.com/foz-stream/foz/internal/delivery/operator"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/redact"
)

const (
	// maxShownValue is how much of a stuck message's value is printed.
	maxShownValue = 2000
	// stagedPatience is how long a large transaction is given to get as far as its bad row.
	stagedPatience = time.Minute
)

func skipCommand() *cli.Command {
	return &cli.Command{
		Name:      "skip",
		Usage:     "Show the message that blocks a running pipeline, and send just that one to the dead letters",
		ArgsUsage: "CONFIG",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "don't ask"},
			&cli.StringFlag{Name: "position", Usage: "the message's `POSITION`, as foz status shows it, if several are stuck"},
			&cli.StringFlag{Name: "save", Usage: "append the dead letter to this `FILE`, in place of the pipeline's dead-letter queue"},
			formatFlag(), pidFlag(),
		},
		Action: skip,
	}
}

// blocker is a stuck message, and the process that has it.
type blocker struct {
	failure.Blocker
	process operator.Process
}

type skipResult struct {
	health.Record
	Message json.RawMessage `json:"message,omitempty"`
	Skipped bool            `json:"skipped"`
}

func skip(c *cli.Context) error {
	if err := checkUsage(c, 1); err != nil {
		return err
	}
	var talk io.Writer = os.Stdout
	if wantsJSON(c) {
		talk = os.Stderr
	}
	answers := bufio.NewReader(os.Stdin)
	confirm := func(question string) error {
		if c.Bool("yes") {
			return nil
		}
		fmt.Fprint(talk, question, " [y/N] ")
		answer, _ := answers.ReadString('\n') // no answer is no
		if fmt.Fprintln(talk); slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
			return nil
		}
		return errors.New("nothing was skipped: answer y, or add --yes")
	}
	b, err := findBlocker(c)
	if err == nil && b.Line == nil {
		b, err = breakUp(c, talk, b, confirm)
	}
	if err != nil {
		return err
	}
	showBlocker(talk, b.Blocker)
	save, place := c.String("save"), cmp.Or(c.String("save"), "the dead-letter queue")
	if b.Nowhere && save == "" {
		err = fmt.Errorf("nothing was skipped, as %s has no dead-letter queue: add --save FILE to keep the message there", b.Component)
	} else {
		err = confirm("Send it to " + place + ", and go on?")
	}
	var size int64
	if err == nil && save != "" {
		size, err = appendLine(save, b.Line)
	}
	if err == nil {
		err = operator.Skip.Call(c.Context, b.process, operator.SkipRequest{ID: b.ID, Saved: save != ""}, nil)
	}
	if err != nil && save != "" && strings.Contains(err.Error(), failure.ErrMovedOn.Error()) { // after any other error, it may be the only copy
		err = errors.Join(err, os.Truncate(save, size))
	}
	if wantsJSON(c) {
		return errors.Join(err, printJSON(skipResult{b.Record, b.Line, err == nil}))
	} else if err == nil {
		if save != "" {
			save = "--from " + host.Argument(save) + " "
		}
		fmt.Printf("It is in %s. Once the cause is fixed, run: foz dlq replay %s%s\n", place, save, host.Argument(c.Args().First()))
	}
	return err
}

// findBlocker returns the oldest, or the one at the position that is asked for.
func findBlocker(c *cli.Context) (found blocker, err error) {
	processes, err := operator.Find(c.Context, c.Args().First(), c.Int("pid"))
	var other []health.Record
	for i := 0; i < len(processes) && err == nil; i++ {
		err = errors.Join(
			operator.Blockers.Call(c.Context, processes[i], struct{}{}, func(b failure.Blocker) {
				if (!c.IsSet("position") || b.Position == c.String("position")) && (found.ID == "" || b.Since.Before(found.Since)) {
					found = blocker{b, processes[i]}
				}
			}),
			operator.Status.Call(c.Context, processes[i], struct{}{}, func(s operator.ProcessStatus) { other = append(other, s.Stuck...) }))
	}
	switch {
	case err != nil || found.ID != "":
		return found, err
	case c.IsSet("position"):
		return found, fmt.Errorf("no bad message is stuck at %s", c.String("position"))
	case len(other) > 0:
		return found, fmt.Errorf("no message is to blame, so skipping one would not help: %s is stuck, as %s", other[0].Component, redact.Printable(other[0].Cause))
	}
	return found, errors.New("nothing is stuck")
}

// breakUp has a staged transaction applied up to its bad message, and returns that.
func breakUp(c *cli.Context, talk io.Writer, b blocker, confirm func(string) error) (blocker, error) {
	fmt.Fprintf(talk, "A large transaction is stuck in %s: %s\n", redact.Printable(b.Component), redact.Printable(b.Cause))
	if err := confirm("To find its bad message, apply it in parts, which the target's readers will see?"); err != nil {
		return b, err
	} else if err := operator.Skip.Call(c.Context, b.process, operator.SkipRequest{ID: b.ID}, nil); err != nil {
		return b, err
	}
	for start := time.Now(); time.Since(start) < stagedPatience; {
		if next, err := findBlocker(c); err == nil && next.Line != nil && next.Component == b.Component && next.process == b.process {
			return next, nil
		} else if err := retry.Sleep(c.Context, rateInterval/4); err != nil {
			return b, err
		}
	}
	return b, errors.New("the transaction is being applied: once it is stuck at its bad message, run this command again")
}

func showBlocker(w io.Writer, b failure.Blocker) {
	parts := letter.ParseLine(b.Line)
	show := func(name, text string) { fmt.Fprintf(w, "%-10s %s\n", name+":", redact.Printable(text)) }
	show("Component", b.Component)
	show("Position", cmp.Or(b.Position, "none"))
	show("Cause", b.Cause)
	show("Key", string(parts.Key))
	for _, h := range parts.Headers {
		if !slices.Contains(letter.Headers, h.Name) {
			show("Header", h.Name+"="+redact.Text(h.Value))
		}
	}
	if len(parts.Value) > maxShownValue {
		parts.Value = fmt.Appendf(nil, "%s… (%d bytes)", parts.Value[:maxShownValue], len(parts.Value))
	}
	show("Value", string(parts.Value))
}

// appendLine returns the size that the file had, once the line is on disk.
func appendLine(path string, line []byte) (size int64, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	if size, err = file.Seek(0, io.SeekEnd); err == nil {
		_, err = file.Write(append(line, '\n'))
	}
	return size, errors.Join(err, file.Sync(), file.Close())
}
