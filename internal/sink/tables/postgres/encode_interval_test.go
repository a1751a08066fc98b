package postgres

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/foz-stream/foz/tests/rig"
)

var intervalFields = map[string]int32{
	"year": yearField, "month": monthField, "year to month": yearField | monthField, "day": dayField,
	"hour": hourField, "day to hour": dayField | hourField, "minute": minuteField, "day to minute": dayField | hourField | minuteField,
	"day to second": dayField | hourField | minuteField | secondField,
}

// What the server prints, in any style, is taken exactly when the column keeps it.
// Any other spelling is taken only if it does.
func TestIntervalsAreJudgedAsTheServerKeepsThem(t *testing.T) {
	db := rig.NewDatabase(t)
	amount := rapid.SampledFrom([]string{"0", "0", "0", "0", "1", "-2", "12", "60", "1.5", "0.25", "0.7"})
	rapid.Check(t, func(t *rapid.T) {
		var parts []any
		for _, name := range []string{"years", "months", "days", "hours", "minutes", "seconds"} {
			parts = append(parts, amount.Draw(t, name))
		}
		written := fmt.Sprintf(rapid.SampledFrom([]string{"%s years %s mons %s d %s hr %s min %s s", "P%sY%sM%sDT%sH%sM%sS"}).Draw(t, "form"), parts...)
		style := rapid.SampledFrom([]string{"postgres", "postgres_verbose", "sql_standard", "iso_8601"}).Draw(t, "style")
		printed := db.Exec(t, fmt.Sprintf("set intervalstyle = %s; select '%s'::interval", style, written))[0]
		for name, fields := range intervalFields {
			kept := db.Has(fmt.Sprintf("select '%s'::interval::interval %s::text", printed, name), printed) == nil
			if err := checkInterval([]byte(printed), fields<<16|0xffff); (err == nil) != kept {
				t.Errorf("%q as interval %s gives %v", printed, name, err)
			}
			if checkInterval([]byte(written), fields<<16|0xffff) == nil && !kept {
				t.Errorf("%q is taken as interval %s", written, name)
			}
		}
	})
}

func FuzzWhatANarrowerIntervalTakesAWiderOneDoes(f *testing.F) {
	for _, seed := range []string{"1-2 3 4:05:06.7", "P1.5Y2M3WT4M", "@ 1. year .5 mons ago", "P0001-02-03T04:05:06", "010 years"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		taken := false
		for _, fields := range []int32{yearField, monthField, dayField, hourField, minuteField, 0x7fff} {
			err := checkInterval(text, fields<<16|0xffff)
			if taken && err != nil {
				t.Errorf("%q with fields %b gives %v", text, fields, err)
			}
			taken = err == nil
		}
	})
}
