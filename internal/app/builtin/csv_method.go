package builtin

import (
	"bytes"
	"errors"
	"io"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
)

// replaceParseCSV has the method read text as the csv scanner does.
func replaceParseCSV() {
	spec := bloblang.NewPluginSpec().Category("Parsing").
		Description("Parses CSV text into an array of objects, or with no header row into an array of arrays. A byte order mark is left out.").
		Example("", `root = this.orders.parse_csv()`, [2]string{`{"orders":"id,v\n1,a"}`, `[{"id":"1","v":"a"}]`}).
		Param(bloblang.NewBoolParam("parse_header_row").Description("Whether the first row names the columns.").Default(true)).
		Param(bloblang.NewStringParam("delimiter").Description("The one character between fields.").Default(",")).
		Param(bloblang.NewBoolParam("lazy_quotes").Description("Whether to take a stray quote for text.").Default(false))
	must(bloblang.RegisterMethodV2("parse_csv", spec, func(args *bloblang.ParsedParams) (bloblang.Method, error) {
		hasHeader, headerErr := args.GetBool("parse_header_row")
		delimiter, delimiterErr := args.GetString("delimiter")
		lazyQuotes, quotesErr := args.GetBool("lazy_quotes")
		return bloblang.BytesMethod(func(text []byte) (any, error) {
			runes := []rune(delimiter)
			if len(runes) != 1 {
				return nil, errors.New("delimiter must be one character")
			}
			return csvFormat{delimiter: runes[0], delimiterField: "delimiter", hasHeader: hasHeader, lazyQuotes: lazyQuotes}.parse(text)
		}), errors.Join(headerErr, delimiterErr, quotesErr)
	}))
}

func (f csvFormat) parse(text []byte) ([]any, error) {
	all := []any{}
	rows, err := f.open(withoutBOM(bytes.NewReader(text)))
	for err == nil {
		var row any
		if row, err = rows.next(); err == nil {
			all = append(all, row)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	} else if rows == nil || len(rows.header)+len(all) == 0 {
		return nil, errors.New("the text has no rows")
	}
	return all, nil
}
