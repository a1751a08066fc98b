// This function checks the two digits that end a Brazilian tax number, a CPF.
package main

import (
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"go.uber.org/zap"
)

func checkDigit(digits []int) int {
	sum := 0
	for i, digit := range digits {
		sum += digit * (len(digits) + 1 - i)
	}
	return sum * 10 % 11 % 10
}

func process(value, key string, _ map[string]string, _ *zap.Logger) ([]ProcessResult, error) {
	var digits []int
	for _, c := range gjson.Get(value, "cpf").String() {
		if c != '.' && c != '-' {
			digits = append(digits, int(c-'0'))
		}
	}
	value, err := sjson.Set(value, "valid", len(digits) == 11 && checkDigit(digits[:9]) == digits[9] && checkDigit(digits[:10]) == digits[10])
	return []ProcessResult{{Value: value, Key: key}}, err
}
