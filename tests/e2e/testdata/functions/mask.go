package main

import (
	"encoding/json"

	"go.uber.org/zap"
)

// process masks an account's name, drops the accounts past 290, and sends a row for each of the others to a second table.
func process(value, key string, headers map[string]string, _ *zap.Logger) ([]ProcessResult, error) {
	second := map[string]string{"op": headers["op"], "table": "names"}
	if value == "" {
		return []ProcessResult{{Key: key, Headers: headers}, {Key: key, Headers: second}}, nil
	}
	var row map[string]any
	if err := json.Unmarshal([]byte(value), &row); err != nil || row["id"].(float64) > 290 {
		return nil, err
	}
	name, _ := json.Marshal(map[string]any{"id": row["id"], "length": len(row["name"].(string))})
	row["name"] = "***"
	masked, _ := json.Marshal(row)
	return []ProcessResult{{Value: string(masked), Key: key, Headers: headers}, {Value: string(name), Key: key, Headers: second}}, nil
}
