package debezium

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/model/change"
)

// sample is a value as a connector would send it, and whether an output would read the same value from what comes out.
type sample struct {
	sent string
	same func(change.Value) bool
}

// modelType is a column's schema, the family of its type and a source of its values.
type modelType struct {
	schema string
	family change.Family
	draw   func(*rapid.T) sample
}

func quote(v any) string {
	text, _ := json.Marshal(v) // strings and bytes always can be
	return string(text)
}

func spelled(sent, want string) sample {
	return sample{sent, func(v change.Value) bool { return string(v.Text) == want }}
}

func drawDecimal(t *rapid.T, scale int) sample {
	n, _ := new(big.Int).SetString(rapid.StringMatching(`-?[0-9]{1,45}`).Draw(t, "unscaled"), 10)
	data := make([]byte, n.BitLen()/8+1)
	new(big.Int).Mod(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data)))).FillBytes(data)
	exact, _ := new(big.Rat).SetString(fmt.Sprintf("%ve%d", n, -scale))
	return spelled(quote(data), exact.FloatString(max(scale, 0)))
}

// drawMoment counts in units from 1970, and lets the count overflow as Java does.
func drawMoment(firstYear, lastYear int, step, unit time.Duration) func(*rapid.T) sample {
	return func(t *rapid.T) sample {
		at := time.Date(rapid.IntRange(firstYear, lastYear).Draw(t, "year"), 1, rapid.IntRange(1, 365).Draw(t, "day"), 0, 0, 0, 0, time.UTC)
		days, nanos := at.Unix()/secondsPerDay, rapid.Int64Range(0, int64(24*time.Hour/step)-1).Draw(t, "steps")*int64(step)
		return sample{strconv.FormatInt(days*int64(24*time.Hour/unit)+nanos/int64(unit), 10), func(v change.Value) bool {
			m, err := change.ParseMoment(v.Text)
			return err == nil && m.HasDate && !m.HasZone && m.Days == days && m.Nanos == nanos
		}}
	}
}

func drawClock(unit time.Duration) func(*rapid.T) sample {
	return func(t *rapid.T) sample {
		n := rapid.Int64Range(0, int64(24*time.Hour/unit)-1).Draw(t, "time")
		return spelled(fmt.Sprint(n), time.Time{}.Add(time.Duration(n)*unit).Format("15:04:05.999999999"))
	}
}

func drawType(t *rapid.T) modelType {
	scale, width := rapid.IntRange(-5, 50).Draw(t, "scale"), rapid.IntRange(2, 70).Draw(t, "width")
	return rapid.SampledFrom([]modelType{
		{`"type":"int64"`, change.Int64, func(t *rapid.T) sample { n := fmt.Sprint(rapid.Int64().Draw(t, "n")); return spelled(n, n) }},
		{stringType, change.Text, func(t *rapid.T) sample { s := rapid.String().Draw(t, "s"); return spelled(quote(s), s) }},
		{decimalType(scale), change.Numeric, func(t *rapid.T) sample { return drawDecimal(t, scale) }},
		{dataType("struct", "VariableScaleDecimal"), change.Numeric, func(t *rapid.T) sample {
			s := drawDecimal(t, scale)
			return sample{fmt.Sprintf(`{"scale":%d,"value":%s}`, scale, s.sent), s.same}
		}},
		{timeType("int32", "Date"), change.Date, drawMoment(-4712, 5_000_000, 24*time.Hour, 24*time.Hour)},
		{timeType("int64", "Timestamp"), change.Timestamp, drawMoment(-4712, 290_000, time.Millisecond, time.Millisecond)},
		{timeType("int64", "MicroTimestamp"), change.Timestamp, drawMoment(-4712, 290_000, time.Microsecond, time.Microsecond)},
		{timeType("int64", "NanoTimestamp"), change.Timestamp, drawMoment(1, 9999, 100, time.Nanosecond)},
		{timeType("int32", "Time"), change.TimeOfDay, drawClock(time.Millisecond)},
		{timeType("int64", "NanoTime"), change.TimeOfDay, drawClock(time.Nanosecond)},
		{dataType("bytes", "Bits") + fmt.Sprintf(`,"parameters":{"length":"%d"}`, width), change.Other, func(t *rapid.T) sample {
			bits, data := rapid.StringOfN(rapid.RuneFrom([]rune("01")), width, width, -1).Draw(t, "bits"), make([]byte, (width+7)/8)
			for i := range width {
				data[i/8] |= (bits[width-1-i] - '0') << (i % 8)
			}
			return spelled(`"`+base64.StdEncoding.EncodeToString(data)+`"`, bits)
		}},
	}).Draw(t, "type")
}

func drawArray(t *rapid.T, of modelType) sample {
	items := rapid.SliceOfN(rapid.Custom(of.draw), 0, 3).Draw(t, "items")
	sent := make([]string, len(items))
	for i, item := range items {
		sent[i] = item.sent
	}
	return sample{"[" + strings.Join(sent, ",") + "]", func(v change.Value) bool {
		got, err := new(change.Objects).Items(v.Text)
		return err == nil && slices.EqualFunc(items, got, func(s sample, f change.Field) bool { return s.same(f.Value) })
	}}
}

func TestRowsSurviveTheirEncoding(t *testing.T) {
	d := newDecoder(t, "") // one for all, as tables of one name change their columns
	rapid.Check(t, func(t *rapid.T) {
		var fields, cells []string
		var want []sample
		var families []change.Type
		for i := range rapid.IntRange(1, 8).Draw(t, "columns") {
			name, typ := fmt.Sprint("c", i), drawType(t)
			s, isArray := typ.draw(t), rapid.Bool().Draw(t, "array")
			if isArray {
				typ.schema, s = arrayOf(typ.schema), drawArray(t, typ)
			}
			switch state := rapid.IntRange(0, 7).Draw(t, "state"); {
			case i > 0 && state == 6:
				s = sample{"null", func(v change.Value) bool { return v.Kind == change.Null }}
			case i > 0 && state == 7:
				s = sample{sent: quote(DefaultPlaceholder)}
			}
			fields, cells = append(fields, field(name, typ.schema)), append(cells, quote(name)+":"+s.sent)
			want, families = append(want, s), append(families, change.Type{Family: typ.family, Array: isArray})
		}
		key := "{" + cells[0] + "}"
		if rapid.Bool().Draw(t, "wrapped key") {
			key = wrap(fields[0], key)
		}
		value := wrapEnvelope("sqlserver", strings.Join(fields, ","), payload("u", "null", "{"+strings.Join(cells, ",")+"}"))
		if rapid.Bool().Draw(t, "indented") {
			key, value = asOnWindows(key), asOnWindows(value)
		}

		e, err := decodeJSON(d, []byte(key), []byte(value))
		gotKey, errKey := new(change.Objects).Parse(e.Key)
		gotRow, errRow := new(change.Objects).Parse(e.Value)
		types, errTypes := new(change.TypesCache).Parse(e.Types)
		if err != nil || errKey != nil || errRow != nil || errTypes != nil || len(gotKey) != 1 || !want[0].same(gotKey[0].Value) {
			t.Fatalf("%s gives %s", cells, show(e, err))
		}
		for i, s := range want {
			got, present := find(gotRow, fmt.Sprint("c", i))
			typ := types.Columns[i].Type
			if present != (s.same != nil) || present && !s.same(got) || typ.Family != families[i].Family || typ.Array != families[i].Array {
				t.Fatalf("%s of %s gives %s", cells[i], fields[i], show(e, nil))
			}
		}
	})
}
