package main

import "go.uber.org/zap"

func process(value, key string, _ map[string]string, _ *zap.Logger) ([]ProcessResult, error) {
	return []ProcessResult{{Value: value, Key: key}}, nil
}
