package verify

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/model/redact"
)

// maxShown is how much of a value is printed.
const maxShown = 200

// Print writes the report for a person.
func (r *Report) Print(w io.Writer) {
	for _, repair := range r.Repairs {
		fmt.Fprintln(w, redact.Printable(repair))
	}
	if len(r.Repairs) > 0 {
		fmt.Fprintln(w)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TABLE\tROWS\tMISSING\tEXTRA\tDIFFERENT\tUNDECIDED\tRESULT")
	counts := map[string]int{}
	for _, t := range r.Tables {
		counts[t.Result]++
		fmt.Fprint(table, t.title())
		for _, n := range []int64{t.Rows, t.Missing, t.Extra, t.Different, t.Undecided} {
			fmt.Fprint(table, "\t", humanize.Comma(n))
		}
		fmt.Fprintln(table, "\t"+t.Result)
	}
	_ = table.Flush() // as for any other line
	for _, t := range r.Tables {
		if lines := t.lines(); len(lines) > 0 {
			fmt.Fprintf(w, "\n%s\n", t.title())
			for _, line := range lines {
				fmt.Fprintln(w, " ", redact.Printable(line))
			}
		}
	}
	fmt.Fprintln(w)
	for _, s := range r.Sequences {
		fmt.Fprintf(w, "Sequence %s is behind: it is at %d, and must pass %d before a cut-over. --repair advances it.\n", redact.Printable(s.Sequence), s.Last, s.Needs)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(w, "Note:", redact.Printable(note))
	}
	switch r.Result {
	case Equal:
		fmt.Fprintf(w, "The copy is equal to its source, in %d table(s).\n", len(r.Tables))
	case Different:
		fmt.Fprintf(w, "The copy differs from its source, in %d of %d table(s).\n", counts[Different], len(r.Tables))
	default:
		fmt.Fprintf(w, "Foz can't tell whether the copy is equal to its source, in %d of %d table(s).\n", counts[Undecided], len(r.Tables))
	}
}

func (t *TableReport) title() string {
	if t.Output != "" {
		return redact.Printable(t.Table + " (" + t.Output + ")")
	}
	return redact.Printable(t.Table)
}

func (t *TableReport) lines() (lines []string) {
	if t.TableMissing {
		lines = append(lines, "The target lacks this table.")
	}
	for _, column := range t.MissingColumns {
		lines = append(lines, fmt.Sprintf("The target lacks column %s.", column))
	}
	unlisted := t.Missing + t.Extra + t.Different - int64(len(t.Keys))
	for _, c := range t.Columns {
		line := fmt.Sprintf("Column %s differs in %s row(s)", c.Column, humanize.Comma(c.Rows))
		if c.Everywhere {
			line, unlisted = line+", nearly everywhere. If it is meant to, add --ignore "+host.Argument(c.Column), 0
		}
		lines = append(lines, line)
	}
	for _, row := range t.Keys {
		line := fmt.Sprintf("%-9s  %s", row.Kind, row.Key.text())
		if len(row.Key) == 0 {
			line += "a row with no key"
		}
		if len(row.Columns) > 0 {
			line += "  in " + strings.Join(row.Columns, ", ")
		}
		if row.Cause != "" {
			line += "  which can't be written: " + row.Cause
		}
		lines = append(lines, line)
		if row.Expected != nil {
			lines = append(lines, "           expected "+row.Expected.text())
		}
		if row.Actual != nil {
			lines = append(lines, "           found    "+row.Actual.text())
		}
	}
	if unlisted > 0 && !t.TableMissing && t.target != nil && !t.target.keyless() {
		lines = append(lines, fmt.Sprintf("and %s more: see --max-keys", humanize.Comma(unlisted)))
	}
	if t.Cause != "" {
		lines = append(lines, "Undecided, as "+t.Cause)
	}
	for _, note := range t.Notes {
		lines = append(lines, "Note: "+note)
	}
	return lines
}

func (fs Fields) text() string {
	parts := make([]string, len(fs))
	for i, f := range fs {
		if parts[i] = fmt.Sprintf("%s=%.*s", f.Name, maxShown, f.JSON()); len(parts[i]) <= len(f.Name)+len(f.JSON()) {
			parts[i] += "…"
		}
	}
	return strings.Join(parts, ", ")
}
