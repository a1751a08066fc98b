// This function drops test orders, and dead-letters those with no customer.
package main

import (
	"github.com/tidwall/gjson"
	"go.uber.org/zap"
)

func process(value, key string, headers map[string]string, log *zap.Logger) ([]ProcessResult, error) {
	switch {
	case value == "": // a delete: pass it on
	case gjson.Get(value, "test").Bool():
		return nil, nil
	case gjson.Get(value, "customer_id").Type == gjson.Null:
		log.Warn("An order has no customer", zap.String("key", key))
		return nil, sendDlq(value, key, headers)
	}
	return []ProcessResult{{Value: value, Key: key}}, nil
}
