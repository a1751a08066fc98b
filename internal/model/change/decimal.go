package change

import (
	"bytes"
	"errors"
	"math"
	"strconv"
)

// maxExponent is past any database's range, and keeps 1e999999999 from costing memory.
const maxExponent = 200_000

// Errors of values that a column can't hold.
var (
	ErrNotNumber = errors.New("is not a number")
	ErrRounded   = errors.New("would be rounded")
	ErrRange     = errors.New("is out of range")
)

// Decimal is an exact number: Digits × 10^Exponent.
type Decimal struct {
	Negative bool
	// Digits are ASCII, with no zero at either end. Zero has none.
	Digits   []byte
	Exponent int
	// Scale is how many fraction digits were written, zeros too.
	Scale int
}

// ParseDecimal reads a JSON number, or one written as people do: "+1", ".5",
// "007". Digits uses the spare capacity of buf.
func ParseDecimal(buf, text []byte) (Decimal, error) {
	d := Decimal{Digits: buf[len(buf):]}
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		d.Negative, text = text[0] == '-', text[1:]
	}
	digits, point := 0, false
	for i, c := range text {
		switch {
		case c >= '0' && c <= '9':
			if digits++; point {
				d.Exponent--
			}
			if c != '0' || len(d.Digits) > 0 {
				d.Digits = append(d.Digits, c)
			}
			continue
		case c == '.' && !point:
			point = true
			continue
		case c != 'e' && c != 'E':
			return d, ErrNotNumber
		}
		exponent, err := strconv.Atoi(string(text[i+1:]))
		// Atoi reports an overflow without reading to the end.
		if digits == 0 || errors.Is(err, strconv.ErrSyntax) || err != nil && len(bytes.Trim(text[i+2:], "0123456789")) > 0 {
			return d, ErrNotNumber
		} else if exponent > maxExponent || exponent < -maxExponent {
			return d, ErrRange
		}
		d.Exponent += exponent
		break
	}
	if digits == 0 {
		return d, ErrNotNumber
	}
	d.Scale = max(0, -d.Exponent)
	for n := len(d.Digits); n > 0 && d.Digits[n-1] == '0'; n-- {
		d.Digits, d.Exponent = d.Digits[:n-1], d.Exponent+1
	}
	if len(d.Digits) == 0 {
		d.Negative, d.Exponent = false, 0
	}
	return d, nil
}

// Fits checks d against a column with that many digits before and after the point.
func (d Decimal) Fits(whole, fraction int) error {
	switch {
	case len(d.Digits) == 0:
		return nil
	case len(d.Digits)+d.Exponent > whole:
		return ErrRange
	case -d.Exponent > fraction:
		return ErrRounded
	}
	return nil
}

// Int is d as an integer of that many bits.
func (d Decimal) Int(bits int) (int64, error) {
	if err := d.Fits(19, 0); err != nil {
		return 0, err
	}
	var n uint64
	for _, c := range d.Digits {
		n = n*10 + uint64(c-'0')
	}
	for range d.Exponent {
		n *= 10
	}
	if limit := uint64(1) << (bits - 1); n > limit || n == limit && !d.Negative {
		return 0, ErrRange
	}
	if d.Negative {
		n = -n
	}
	return int64(n), nil
}

// ParseInt reads an integer of that many bits, in any notation of [ParseDecimal].
func ParseInt(text []byte, bits int) (int64, error) {
	if n, scale, ok := short(text); ok && scale == 0 && n>>(bits-1) == 0 {
		return n, nil
	}
	var buf [24]byte
	d, err := ParseDecimal(buf[:0], text)
	if err != nil {
		return 0, err
	}
	return d.Int(bits)
}

// short reads the commonest numbers, of at most 15 digits with no sign or
// exponent, as n / 10^scale.
func short(text []byte) (n int64, scale int, ok bool) {
	if len(text) == 0 || len(text) > 15 {
		return 0, 0, false
	}
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			n = n*10 + int64(c-'0')
		case c == '.' && scale == 0 && i < len(text)-1:
			scale = len(text) - 1 - i
		default:
			return 0, 0, false
		}
	}
	return n, scale, true
}

// ParseFloat reads a float of that many bits, if it gives back every digit that
// was written: 0.1 does, 9007199254740993 doesn't.
func ParseFloat(text []byte, bits int) (float64, error) {
	if n, scale, ok := short(text); ok && bits == 64 {
		return float64(n) / math.Pow10(scale), nil // both are exact, so this rounds once
	}
	var buf, again [40]byte
	d, err := ParseDecimal(buf[:0], text)
	if err != nil {
		return 0, err
	}
	if len(text) > 100 && len(d.Digits) > 0 { // strconv misreads long runs of zeros that an exponent offsets
		sign := ""
		if d.Negative {
			sign = "-"
		}
		text = []byte(sign + "0." + string(d.Digits) + "e" + strconv.Itoa(d.Exponent+len(d.Digits)))
	}
	f, err := strconv.ParseFloat(string(text), bits)
	if err != nil || f == 0 && len(d.Digits) > 0 {
		return 0, ErrRange
	}
	exactDigits := 15 // so many digits survive in any normal float64
	if bits == 32 {
		exactDigits = 6
	}
	if len(d.Digits) == 0 || len(d.Digits) <= exactDigits && math.Abs(f) > 1e-37 {
		return f, nil
	}
	// The shortest notation is not always the nearest one of its length.
	for _, precision := range [...]int{len(d.Digits) - 1, -1} {
		back, _ := ParseDecimal(again[:0], strconv.AppendFloat(nil, f, 'e', precision, bits))
		if bytes.Equal(back.Digits, d.Digits) && back.Exponent == d.Exponent {
			return f, nil
		}
	}
	return 0, ErrRounded
}
