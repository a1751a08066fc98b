package postgres

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// An interval is months, days and seconds. The server drops what is below a column's
// last field, such as the months of an interval year, and rounds years to months.

// The bits of an interval's fields in the upper half of its typmod.
const (
	monthField, yearField, dayField     = 1 << 1, 1 << 2, 1 << 3
	hourField, minuteField, secondField = 1 << 10, 1 << 11, 1 << 12
)

// unit is a length in one of an interval's three parts.
type unit struct {
	part int
	size *big.Rat
}

const inMonths, inDays, inSeconds = 0, 1, 2

var units = func() map[string]unit {
	byName := map[string]unit{}
	for names, u := range map[string]unit{
		"mil mils millennium millennia": {inMonths, big.NewRat(12000, 1)},
		"c cent century centuries":      {inMonths, big.NewRat(1200, 1)},
		"dec decs decade decades":       {inMonths, big.NewRat(120, 1)},
		"y yr yrs year years":           {inMonths, big.NewRat(12, 1)},
		"mon mons month months":         {inMonths, big.NewRat(1, 1)},
		"w week weeks":                  {inDays, big.NewRat(7, 1)},
		"d day days":                    {inDays, big.NewRat(1, 1)},
		"h hr hrs hour hours":           {inSeconds, big.NewRat(3600, 1)},
		"m min mins minute minutes":     {inSeconds, big.NewRat(60, 1)},
		"s sec secs second seconds":     {inSeconds, big.NewRat(1, 1)},

		"ms msec msecs msecond mseconds millisecond milliseconds": {inSeconds, big.NewRat(1, 1e3)},
		"us usec usecs usecond useconds microsecond microseconds": {inSeconds, big.NewRat(1, 1e6)},
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = u
		}
	}
	return byName
}()

// notations rewrite the forms that have no unit after each number, in this order.
var notations = []struct {
	form *regexp.Regexp
	as   string
}{
	{regexp.MustCompile(`^p(\d+)-(\d+)-(\d+)t(\d+):(\d+):([\d.]+)$`), "${1}y ${2}mon ${3}d ${4}h ${5}m ${6}s"},
	{regexp.MustCompile(`^(p[^t]*[\d.])m`), "${1}mon"},
	{regexp.MustCompile(`^p([^t]*)t?`), "$1 "},
	{regexp.MustCompile(`(^|[\s+-])(\d+)-(\d+)(\s|$)`), " ${2}y ${3}mon "},
	{regexp.MustCompile(`(\d)\s+[+-]?(\d+:)`), "${1}d $2"},
	{regexp.MustCompile(`(\d+):(\d+):([\d.]+)`), "${1}h ${2}m ${3}s "},
	{regexp.MustCompile(`(\d+):(\d+\.\d*)`), "${1}m ${2}s "},
	{regexp.MustCompile(`(\d+):(\d+)`), "${1}h ${2}m "},
}

var (
	intervalTerm   = regexp.MustCompile(`(\d{1,30}\.?\d{0,30}|\.\d{1,30})\s*([a-z]*)`)
	intervalFiller = regexp.MustCompile(`^(?:[\s@,+-]|ago|infinity)*$`)
	hoursOrMinutes = regexp.MustCompile(`(?:^|[^:\d])\d+:\d+(?:$|[^:.\d])`)

	errIntervalUnclear = errors.New("is not clear for this column: give each number its unit, or use ISO 8601")
	errIntervalCut     = errors.New("has a smaller unit than the column keeps")
)

// checkInterval refuses an interval that has a term which the column would not keep
// whole. Signs don't matter to that, and the server checks the syntax.
func checkInterval(value []byte, typmod int32) error {
	fields := typmod >> 16
	toSeconds := fields&secondField != 0
	if fields == minuteField|secondField && hoursOrMinutes.Match(value) {
		return errIntervalUnclear
	} else if toSeconds && (!bytes.Contains(value, []byte(".")) || !bytes.ContainsAny(value, "yYcClL")) {
		return nil // it has no fraction of a year, or of a longer unit
	}
	text := strings.ToLower(strings.TrimSpace(string(value)))
	for _, s := range notations {
		text = s.form.ReplaceAllString(text, s.as)
	}
	if !toSeconds && !intervalFiller.MatchString(intervalTerm.ReplaceAllString(text, "")) {
		return errIntervalUnclear
	}
	for _, term := range intervalTerm.FindAllStringSubmatch(text, -1) {
		n, _ := new(big.Rat).SetString("0" + strings.TrimSuffix(term[1], ".") + "e0") // it is a decimal
		switch u, known := units[term[2]]; {
		case n.Sign() == 0, !known && toSeconds:
		case !known:
			return errIntervalUnclear
		case !u.fits(n, fields):
			return errIntervalCut
		}
	}
	return nil
}

// fits reports whether n of the unit, which is not zero, are kept by a column with those fields.
func (u unit) fits(n *big.Rat, fields int32) bool {
	amount := new(big.Rat).Mul(n, u.size)
	multipleOf := func(step int64) bool { return amount.Quo(amount, big.NewRat(step, 1)).IsInt() }
	// A fraction of a month or a day is handed down in floats, which may fall just short.
	_, exact := n.Float64()
	switch years := u.part == inMonths && u.size.Cmp(big.NewRat(1, 1)) > 0; {
	case years && !amount.IsInt():
		return false
	case fields&secondField != 0:
		return true
	case !exact && u.part != inSeconds:
		return false
	case fields == yearField:
		return u.part == inMonths && multipleOf(12)
	case fields&monthField != 0:
		return u.part == inMonths && multipleOf(1)
	}
	const day = 24 * 60 * 60
	amount.Mul(amount, big.NewRat([...]int64{inMonths: 30 * day, inDays: day, inSeconds: 1}[u.part], 1))
	switch {
	case fields == dayField:
		return u.part != inSeconds && multipleOf(day)
	case fields&minuteField == 0 && fields&hourField != 0:
		return multipleOf(3600)
	}
	return multipleOf(60)
}

var secondsFraction = regexp.MustCompile(`(?i):\d+\.\d+|\d\.\d+(?: ?s|$)`)

// cutSeconds cuts an interval's seconds to its precision; the server would round.
func cutSeconds(text []byte, typmod int32) []byte {
	precision := min(int(typmod&0xffff), 6)
	return secondsFraction.ReplaceAllFunc(text, func(seconds []byte) []byte {
		whole, rest, _ := bytes.Cut(seconds, []byte("."))
		unit := bytes.TrimLeft(rest, "0123456789")
		return fmt.Appendf(nil, "%s.%s0%s", whole, rest[:min(precision, len(rest)-len(unit))], unit)
	})
}
