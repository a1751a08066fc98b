package postgres

import (
	"fmt"
	"math"
	"strconv"
	"testing"

	"github.com/foz-stream/foz/internal/model/change"
)

func TestEveryHalfIsKeptAndNothingBetween(t *testing.T) {
	for bits := range 0x7c00 {
		fraction, exponent := float64(bits&0x3ff), bits>>10
		if exponent > 0 {
			fraction += 0x400
		}
		for _, past := range []float64{0, 0.5} {
			text := strconv.FormatFloat(math.Ldexp(fraction+past, max(exponent, 1)-25), 'g', -1, 32)
			if err := checkFloats([]byte("["+text+"]"), 16); (err == nil) != (past == 0) {
				t.Fatalf("%s gets %v", text, err)
			}
		}
	}
}

// A number is judged in a list as it is alone.
func FuzzCheckFloats(f *testing.F) {
	f.Add("0.1")
	f.Add("16777217")
	f.Add("1:/")
	f.Fuzz(func(t *testing.T, word string) {
		_, notNumber := change.ParseDecimal(nil, []byte(word))
		_, alone := change.ParseFloat([]byte(word), 32)
		for _, list := range []string{"[%s]", "[1, %s ,2]", "{16777217:%s}/16777219", "(1),(%s)"} {
			if err := checkFloats(fmt.Appendf(nil, list, word), 32); notNumber == nil && (err == nil) != (alone == nil) {
				t.Errorf("%q gets %v in %s, and %v alone", word, err, list, alone)
			}
		}
	})
}
