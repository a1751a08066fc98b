package debezium

import (
	"cmp"
	"strings"
	"testing"
)

func TestAValueThatDebeziumMayHaveChangedIsRefusedUnlessAccepted(t *testing.T) {
	const (
		nullable, required = `"type":"int32","optional":true,"default":7`, `"type":"int32","optional":false,"default":7`
		replacing, keeping = `"false"`, "null" // source.snapshot, as each converter writes it in a stream
	)
	interval := timeType("int64", "MicroDuration")
	for _, c := range []struct {
		schema, in, snapshot, op string
		want                     Loss
	}{
		{schema: nullable, in: "7", snapshot: replacing, want: NullAsDefault},
		{schema: nullable, in: "8", snapshot: replacing},
		{schema: nullable, in: "7", snapshot: replacing, op: "d"},
		{schema: nullable, in: "7", snapshot: keeping},
		{schema: nullable, in: "7", snapshot: `"true"`, op: "r"},
		{schema: required, in: "7", snapshot: replacing},
		{schema: stringType + `,"optional":true,"default":"\u00e9"`, in: `"é"`, snapshot: replacing, want: NullAsDefault},
		{schema: stringType + `,"optional":true,"default":""`, in: `""`, snapshot: replacing, want: NullAsDefault},
		{schema: stringType + `,"optional":true,"default":null`, in: "null", snapshot: replacing},
		{schema: stringType + `,"optional":true`, in: `""`, snapshot: replacing},
		{schema: decimalType(2) + `,"optional":true,"default":"AJY="`, in: `"AJY="`, snapshot: replacing, want: NullAsDefault},

		{schema: interval, in: "2629800000000", want: IntervalMonths},
		{schema: interval, in: "-2629800000000", want: IntervalMonths},
		{schema: interval, in: "2629799999999"},

		{schema: dataType("bytes", "Bits") + `,"parameters":{"length":"2147483647"}`, in: `"BQ=="`, want: LeadingZeroBits},
		{schema: dataType("bytes", "Bits") + fromSource("VARBIT"), in: `"/w=="`, want: LeadingZeroBits},
		{schema: dataType("bytes", "Bits") + fromSource("VARBIT"), in: `"AAE="`}, // all nine bits
		{schema: dataType("bytes", "Bits") + fromSource("VARBIT"), in: "null"},
		{schema: dataType("bytes", "Bits") + fromSource("BIT"), in: `"BQ=="`},

		{schema: arrayOf(stringType), in: "[null,null]", want: ArrayDimensions},
		{in: "[null,null,null]", want: ArrayDimensions},
		{schema: arrayOf(stringType), in: `["[Ljava.lang.String;@79bc5503"]`, want: ArrayDimensions},
		{in: `["[[Ljava.util.UUID;@47b","[[Ljava.util.UUID;@47c"]`, want: ArrayDimensions},
		{schema: arrayOf(stringType), in: `["at [Ljava.lang.String;@79bc5503"]`},
		{schema: stringType, in: `"[Ljava.lang.String;@79bc5503"`},
		{schema: arrayOf(stringType), in: "[null]"},
		{schema: arrayOf(stringType), in: "[]"},
		{schema: arrayOf(stringType), in: `[null,"null"]`},
		{schema: dataType("string", "Json"), in: `"[null,null]"`},
	} {
		image := `{"c":` + c.in + `}`
		value := strings.Replace(payload(cmp.Or(c.op, "u"), image, image), `"table":"t"`, `"table":"t","snapshot":`+cmp.Or(c.snapshot, keeping), 1)
		if c.schema != "" {
			value = strings.Replace(wrapEnvelope("postgresql", field("c", c.schema), value),
				`.Source"`, `.Source","fields":[`+field("snapshot", stringType+`,"optional":true,"default":"false"`)+"]", 1)
		}
		for _, form := range []string{value, asOnWindows(value)} {
			for accepted := range Losses {
				_, err := decodeJSON(newDecoder(t, "", accepted), nil, []byte(form))
				if c.want == "" || c.want == accepted {
					if err != nil {
						t.Errorf("%+v, accepting %s: %v", c, accepted, err)
					}
				} else if err == nil || !strings.HasSuffix(err.Error(), `column "c" `+c.want.refusal().Error()) {
					t.Errorf("%+v, accepting %s: got %v", c, accepted, err)
				}
			}
		}
	}
}
