package cli

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/foz-stream/foz/internal/model/redact"
)

// progressInterval is the least time between two plain lines of progress.
const progressInterval = 2 * time.Second

// showProgress draws a bar on standard error until done is called, or prints lines there if that is no terminal.
func showProgress() (update func(doing string, rows, total int64), done func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		printed := time.Now()
		return func(doing string, rows, total int64) {
			if time.Since(printed) > progressInterval {
				printed = time.Now()
				fmt.Fprintf(os.Stderr, "%s: %d of about %d rows\n", redact.Printable(doing), rows, total)
			}
		}, func() {}
	}
	var label atomic.Pointer[string]
	label.Store(new(""))
	bars := mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(30))
	bar := bars.AddBar(0, mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string {
		return fmt.Sprintf("%s of about %s rows  %s", humanize.Comma(s.Current), humanize.Comma(s.Total), *label.Load())
	})))
	update = func(doing string, rows, total int64) {
		label.Store(new(redact.Printable(doing)))
		bar.SetTotal(total, false)
		bar.SetCurrent(rows)
	}
	return update, func() {
		bar.Abort(true)
		bars.Wait()
	}
}
