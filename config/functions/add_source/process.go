// This function adds the name of its source table to each row.
package main

import (
	"errors"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"go.uber.org/zap"
)

func process(value, key string, headers map[string]string, _ *zap.Logger) ([]ProcessResult, error) {
	if value == "" { // a delete: pass it on
		return []ProcessResult{{Key: key}}, nil
	}
	if !gjson.Valid(value) || !gjson.Parse(value).IsObject() {
		return nil, errors.New("the value is not a JSON object")
	}
	// sjson leaves the rest of the text alone. Decoding into a map would round big integers.
	value, err := sjson.Set(value, "source_table", headers["schema"]+"."+headers["table"])
	return []ProcessResult{{Value: value, Key: key}}, err
}
