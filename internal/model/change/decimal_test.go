package change

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var (
	numberSyntax = regexp.MustCompile(`^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE]([+-]?\d+))?$`)
	numbers      = []string{
		"0", "-0.00", "+1", ".5", "5.", "007", "100", "1.50", "12e-1", "1E+3", "0.1", "-32768", "32768", "1e19", "9999999999999999999",
		"9223372036854775807", "9223372036854775808", "-9223372036854775808", "9007199254740993", "16777217", "0.30000000000000004",
		"5e-324", "3e-324", "1e-400", "1.7976931348623157e308", "1e309", "3.4028235e38", "1.23456e-42", "1e999999999",
		"", "-", ".", "e5", "e999999999", "1e", "1e99999999999999999999x", "1.2.3", "0x10", "1_0", " 1", "NaN", "Inf",
		"1" + strings.Repeat("0", 900) + "e-900", "1" + strings.Repeat("0", 900) + "e-1220", "0." + strings.Repeat("0", 10000) + "1e100000",
	}
)

func power(n int) *big.Rat {
	r, _ := new(big.Rat).SetString("1e" + strconv.Itoa(n))
	return r
}

// exact is the oracle's reading of text, or the error that it must give.
func exact(text string) (*big.Rat, error) {
	parts := numberSyntax.FindStringSubmatch(text)
	if parts == nil {
		return nil, ErrNotNumber
	}
	if exponent, _ := strconv.ParseFloat(parts[1], 64); math.Abs(exponent) > maxExponent {
		return nil, ErrRange
	}
	r, _ := new(big.Rat).SetString(text)
	return r, nil
}

func FuzzDecimal(f *testing.F) {
	for _, text := range numbers {
		f.Add(text, int8(2), int8(1))
	}
	f.Fuzz(func(t *testing.T, text string, whole, fraction int8) {
		want, wantErr := exact(text)
		d, err := ParseDecimal([]byte("9"), []byte(text))
		if !errors.Is(err, wantErr) {
			t.Fatalf("error %v, want %v", err, wantErr)
		} else if err != nil {
			if _, err := ParseInt([]byte(text), 64); !errors.Is(err, wantErr) {
				t.Fatalf("ParseInt: error %v, want %v", err, wantErr)
			}
			return
		}
		got, _ := new(big.Rat).SetString("0" + string(d.Digits) + "e" + strconv.Itoa(d.Exponent))
		if d.Negative {
			got.Neg(got)
		}
		if got.Cmp(want) != 0 || d.Negative != (want.Sign() < 0) || strings.Trim(string(d.Digits), "0") != string(d.Digits) || d.Scale < -d.Exponent {
			t.Fatalf("got %+v", d)
		}

		switch {
		case new(big.Rat).Abs(want).Cmp(power(int(whole))) >= 0:
			wantErr = ErrRange
		case !new(big.Rat).Mul(want, power(int(fraction))).IsInt():
			wantErr = ErrRounded
		}
		if err := d.Fits(int(whole), int(fraction)); !errors.Is(err, wantErr) {
			t.Errorf("Fits = %v, want %v", err, wantErr)
		}
		for _, bits := range []int{16, 32, 64} {
			high := new(big.Int).Rsh(want.Num(), uint(bits-1))
			fits := want.IsInt() && (high.Sign() == 0 || high.Cmp(big.NewInt(-1)) == 0)
			if n, err := ParseInt([]byte(text), bits); (err == nil) != fits || fits && n != want.Num().Int64() {
				t.Errorf("ParseInt(%d) = %d, %v", bits, n, err)
			}
		}
	})
}

func FuzzParseFloat(f *testing.F) {
	for _, text := range numbers {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, wantErr := exact(text)
		for _, bits := range []int{32, 64} {
			got, err := ParseFloat([]byte(text), bits)
			if wantErr != nil {
				if !errors.Is(err, wantErr) {
					t.Fatalf("error %v, want %v", err, wantErr)
				}
				continue
			}
			nearest, _ := want.Float64()
			if narrow, _ := want.Float32(); bits == 32 {
				nearest = float64(narrow)
			}
			mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
			digits := len(strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "+-0"))
			survives := false
			for _, back := range []string{big.NewFloat(nearest).Text('e', max(0, digits-1)), strconv.FormatFloat(nearest, 'e', -1, bits)} {
				r, ok := new(big.Rat).SetString(back)
				survives = survives || ok && r.Cmp(want) == 0
			}
			if (err == nil) != survives || survives && got != nearest {
				t.Errorf("%d bits: got %v, %v; the nearest is %v", bits, got, err, nearest)
			}
		}
	})
}

func TestScaleCountsWrittenZeros(t *testing.T) {
	for text, want := range map[string]int{"1": 0, "1.50": 2, "0.000": 3, "1.50e1": 1, "1e-3": 3, "1.5e9": 0} {
		if d, _ := ParseDecimal(nil, []byte(text)); d.Scale != want {
			t.Errorf("%s: scale %d, want %d", text, d.Scale, want)
		}
	}
}
