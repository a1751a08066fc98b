package main

import (
	"github.com/tidwall/sjson"
	"go.uber.org/zap"
)

func process(value, key string, _ map[string]string, _ *zap.Logger) ([]ProcessResult, error) {
	value, err := sjson.Set(value, "source", "erp")
	return []ProcessResult{{Value: value, Key: key}}, err
}
