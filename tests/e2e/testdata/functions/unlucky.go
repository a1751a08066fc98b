package main

import (
	"errors"
	"os"
	"strings"

	"go.uber.org/zap"
)

// process refuses a balance of 13, until the file that header fixed names exists.
func process(value, key string, headers map[string]string, _ *zap.Logger) ([]ProcessResult, error) {
	if _, err := os.Stat(headers["fixed"]); err != nil && strings.Contains(strings.ReplaceAll(value, "}", ","), `"balance":13,`) {
		return nil, errors.New("it is unlucky")
	}
	return []ProcessResult{{Value: value, Key: key, Headers: headers}}, nil
}
